use std::fmt;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use plan::Fault;
use russh::keys::PublicKey;
use secrecy::SecretString;
use tokio::process::Command;
use topology::SshTarget;

use super::auth::{Identities, default_key_files};
use super::known_hosts::Trust;

/// Where to connect, whom to expect there, and how to log in.
#[derive(Clone)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub(super) identities: Identities,
    pub(super) trust: Trust,
}

impl Destination {
    /// A machine of the user's, reached as their own `ssh` would. New host keys are recorded in `known_hosts`.
    pub async fn of_host(target: &SshTarget, identity_file: Option<&Path>, known_hosts: &Path) -> Result<Self> {
        let config = UserConfig::read(target).await?;
        if let Some(proxy) = ["proxyjump", "proxycommand"].into_iter().find(|key| config.get(key).is_some()) {
            let message = format!("your SSH config reaches {} through {proxy}, which is not supported", target.host);
            bail!(Fault::new(message).hint("run homelab on a machine that reaches the node directly"));
        }
        let host = config.get("hostname").unwrap_or(&target.host).to_owned();
        let port = config.get("port").unwrap_or("22").parse().context("`ssh -G` printed a bad port")?;
        let user = config.get("user").context("`ssh -G` printed no user")?.to_owned();

        let expand = |path: &str| {
            let home = std::env::home_dir().unwrap_or_default();
            let path = path.replace("%h", &host).replace("%r", &user).replace("%d", &home.to_string_lossy());
            path.strip_prefix("~/").map_or_else(|| PathBuf::from(&path), |rest| home.join(rest))
        };
        let files = config.all("identityfile").map(expand).filter(|file| file.exists());
        let identities = Identities {
            lab_key: None,
            files: identity_file.map(Path::to_owned).into_iter().chain(files).collect(),
            any_agent_key: config.get("identitiesonly") != Some("yes"),
        };

        let name = match config.get("hostkeyalias") {
            Some(alias) => alias.to_owned(),
            None if port == 22 => host.clone(),
            None => format!("[{host}]:{port}"),
        };
        let lists = config.all("userknownhostsfile").chain(config.all("globalknownhostsfile"));
        let user_files: Vec<_> = lists.flat_map(str::split_whitespace).map(expand).collect();
        let strict = matches!(config.get("stricthostkeychecking"), Some("true" | "yes"));
        let trust = Trust::from_files(&name, known_hosts, &user_files, strict)?;
        Ok(Self { host, port, user, identities, trust })
    }

    /// A VM of the lab's. The user's own keys serve when the lab's is lost.
    pub fn of_vm(
        address: Ipv4Addr,
        host_key: &str,
        lab_key: Option<SecretString>,
        identity_file: Option<&Path>,
    ) -> Result<Self> {
        let host_key = PublicKey::from_openssh(host_key).context("the VM's mark holds a bad host key")?;
        let files = identity_file.map(Path::to_owned).into_iter().chain(default_key_files()).collect();
        Ok(Self {
            host: address.to_string(),
            port: 22,
            user: "root".to_owned(),
            identities: Identities { lab_key, files, any_agent_key: true },
            trust: Trust::only(&address.to_string(), host_key),
        })
    }

    /// For a host that was reinstalled: whatever key it shows is new.
    pub fn accept_new_key(&mut self) {
        self.trust.forget();
    }

    /// The keys that the host may show, as a `known_hosts` file.
    pub fn known_hosts(&self) -> String {
        self.trust.as_known_hosts()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.user, self.host)
    }
}

/// What `ssh -G` makes of the user's config for one target: a lower-case keyword and a value on each line.
struct UserConfig(String);

impl UserConfig {
    async fn read(target: &SshTarget) -> Result<Self> {
        let mut command = Command::new("ssh");
        command.arg("-G").stdin(Stdio::null());
        if let Some(user) = &target.user {
            command.args(["-l", user]);
        }
        if let Some(port) = target.port {
            command.args(["-p", &port.to_string()]);
        }
        let missing = Fault::new("cannot run `ssh -G`").hint("install the OpenSSH client: apt install openssh-client");
        let output = command.args(["--", &target.host]).output().await.context(missing)?;
        if !output.status.success() {
            bail!("your SSH config is not valid: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(Self(String::from_utf8_lossy(&output.stdout).into_owned()))
    }

    fn all<'a>(&'a self, keyword: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(keyword)?.strip_prefix(' '))
    }

    fn get<'a>(&'a self, keyword: &'a str) -> Option<&'a str> {
        self.all(keyword).next()
    }
}
