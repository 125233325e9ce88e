use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU16;
use std::str::FromStr;

use crate::SshTarget;
use crate::read::text_field;

#[derive(Debug, thiserror::Error)]
pub enum InvalidSshTarget {
    #[error("an SSH target is [user@]host[:port], with an IPv6 address in [ ]")]
    Form,
    #[error("a port is a number from 1 to 65535")]
    Port,
    #[error("the host is not an IPv4 address: four numbers up to 255, with no leading zeros")]
    Address,
}

/// Nothing that `ssh` could take for an option, or a ProxyCommand's shell for syntax.
fn is_word(text: &str, extra: &str) -> bool {
    let allowed = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c) || extra.contains(c));
    allowed && (1..=253).contains(&text.len()) && !text.starts_with('-')
}

impl FromStr for SshTarget {
    type Err = InvalidSshTarget;

    fn from_str(text: &str) -> Result<Self, InvalidSshTarget> {
        let (user, rest) = text.rsplit_once('@').map_or((None, text), |(user, rest)| (Some(user), rest));
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, Some(port)),
            _ => (rest, None),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<Ipv6Addr>().map_err(|_| InvalidSshTarget::Form)?.to_string(),
            None if is_word(host, "") => host.to_owned(),
            None => return Err(InvalidSshTarget::Form),
        };
        if user.is_some_and(|user| !is_word(user, "@")) {
            return Err(InvalidSshTarget::Form);
        }
        if host.chars().all(|c| c.is_ascii_digit() || c == '.') && host.parse::<Ipv4Addr>().is_err() {
            return Err(InvalidSshTarget::Address);
        }
        let port = port.map(str::parse::<NonZeroU16>).transpose().map_err(|_| InvalidSshTarget::Port)?;
        Ok(Self { user: user.map(str::to_owned), host, port: port.map(NonZeroU16::get) })
    }
}

impl fmt::Display for SshTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        f.pad(&format!("{user}{host}{port}"))
    }
}

text_field!(SshTarget, { "title": "[user@]host[:port]", "pattern": r"^[^\s-]\S*$" });
