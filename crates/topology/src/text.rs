//! Text that must have a certain shape, because it ends up in another program's configuration.

use std::net::IpAddr;
use std::num::NonZeroU16;

use serde_json::{Value, json};
use url::Url;

use crate::label::is_dns_name;
use crate::read::{Field, Item, Raw, Report, text_field};

macro_rules! shaped_text {
    ($name:ident, $title:literal, $pattern:literal, $expected:literal, $tidy:path, $is_valid:expr) => {
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub String);

        impl std::str::FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, &'static str> {
                let text = $tidy(text);
                let is_valid: fn(&str) -> bool = $is_valid;
                is_valid(&text).then_some(Self(text)).ok_or($expected)
            }
        }

        text_field!($name, { "title": $title, "pattern": $pattern });
    };
}

shaped_text! {
    Word, "word", "^[A-Za-z0-9][A-Za-z0-9._-]*$",
    "it takes letters, digits, '.', '_' and '-', and starts with a letter or digit", str::to_owned,
    |text| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    }
}

shaped_text! {
    Username, "string", r"^[^:\s]+$", "a user name has no colon or space", str::to_owned,
    |text| !text.is_empty() && !text.contains(|c: char| c == ':' || c.is_whitespace() || c.is_control())
}

shaped_text! {
    Sha256, "SHA-256", "^[0-9A-Fa-f]{64}$", "a SHA-256 is 64 hexadecimal digits", str::to_ascii_lowercase,
    |text| text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit())
}

shaped_text! {
    LibvirtUri, "URI", r"^[a-z0-9+]+://\S*$",
    "a libvirt URI looks like qemu:///system or qemu+ssh://user@host/system", str::to_owned,
    |text| {
        !text.contains(|c: char| c.is_whitespace() || c.is_control())
            && Url::parse(text).is_ok_and(|uri| uri.has_authority())
    }
}

shaped_text! {
    RegistryHost, "host[:port]", "^[A-Za-z0-9.-]+(:[0-9]+)?$",
    "a registry is a host with an optional port and no scheme or path, such as docker.io", str::to_ascii_lowercase,
    |text| match text.split_once(':') {
        Some((host, port)) => is_dns_name(host) && !port.starts_with('+') && port.parse::<NonZeroU16>().is_ok(),
        None => is_dns_name(text),
    }
}

shaped_text! {
    CertName, "DNS name or address", "^[A-Za-z0-9*:.-]+$", "it is a DNS name or an IP address", str::to_ascii_lowercase,
    |text| text.parse::<IpAddr>().is_ok() || is_dns_name(text.strip_prefix("*.").unwrap_or(text))
}

/// The value of a command-line flag, which people write with or without quotes.
#[derive(Debug, Clone)]
pub struct FlagValue(pub String);

impl Field for FlagValue {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match &item.raw {
            Raw::Text(text) => Some(Self(text.clone())),
            Raw::Number(_) | Raw::Bool(_) => Some(Self(item.to_json().to_string())),
            Raw::List(_) | Raw::Table(_) => report.refuse(&item.place, "expects text, a number, true or false"),
        }
    }

    fn schema() -> Value {
        json!({ "type": ["string", "number", "boolean"], "title": "value" })
    }
}
