//! The user's own ways in: a kubeconfig, and a shell on a node.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use bootstrap::{Credentials, kubeconfig};
use plan::Fault;
use provision::private;
use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;

use crate::facts::Facts;
use crate::hosts::Reach;
use crate::{Request, Session, ownership};

/// The arguments for the user's `ssh`, and the private files that they name.
pub struct SshLogin {
    pub arguments: Vec<OsString>,
    _files: TempDir,
}

impl Session {
    /// Contacts nothing.
    pub fn kubeconfig(&self) -> Result<SecretString> {
        self.stored_facts().and_then(|facts| ownership::check(&self.lab, &facts, false))?;
        let missing = Fault::new(format!("this machine has no kubeconfig for {}", self.lab.name))
            .hint("`homelab up` writes it, also for a lab that exists already");
        Ok(std::fs::read_to_string(self.folders.kubeconfig(&self.lab.name)).context(missing)?.into())
    }

    /// Adds the lab's context to the user's own file, and changes nothing else in it.
    pub fn merge_kubeconfig(&self, into: &Path) -> Result<()> {
        let merge = || {
            let file = if into.exists() { into.canonicalize()? } else { into.to_owned() };
            let theirs = if file.exists() { std::fs::read_to_string(&file)? } else { String::new() };
            private::write(&file, kubeconfig::merge(&theirs, &self.kubeconfig()?)?.expose_secret().as_bytes())
        };
        merge().with_context(|| format!("cannot merge into {}", into.display()))
    }

    pub async fn ssh_login(&self, node: &str) -> Result<SshLogin> {
        let Some(node) = self.lab.nodes.get(node) else {
            let names: Vec<_> = self.lab.nodes.keys().map(|name| name.as_str()).collect();
            bail!(
                Fault::new(format!("{} has no node {node}", self.lab.name))
                    .hint(format!("it has: {}", names.join(", ")))
            );
        };
        let (reach, facts) = (Reach::of(node), self.observe_hypervisor().await?);
        let destination = self.destination(&reach, &facts, &Request::default()).await?;
        let files = tempfile::tempdir()?;
        let mut arguments: Vec<OsString> = Vec::new();
        // With no key on record, ssh asks the user as it always does.
        if let known_hosts = destination.known_hosts()
            && !known_hosts.is_empty()
        {
            let file = files.path().join("known_hosts");
            private::write(&file, known_hosts.as_bytes())?;
            let file = format!("UserKnownHostsFile=\"{}\"", file.display());
            arguments
                .extend(["-o", &file, "-o", "StrictHostKeyChecking=yes", "-o", "UpdateHostKeys=no"].map(Into::into));
        }
        if let (Reach::Vm(_), Some(credentials)) = (&reach, facts.keys.credentials()) {
            let file = files.path().join("key");
            private::write(&file, credentials.ssh_key.expose_secret().as_bytes())?;
            arguments.extend(["-i".into(), file.into()]);
        }
        if let Some(file) = &self.lab.ssh.identity_file {
            arguments.extend(["-i".into(), file.into()]);
        }
        let host = reach.ssh().map_or(&destination.host, |target| &target.host);
        arguments.extend(["-l", &destination.user, "-p", &destination.port.to_string(), "--", host].map(Into::into));
        Ok(SshLogin { arguments, _files: files })
    }

    /// What this machine keeps of the lab.
    pub(crate) fn stored_facts(&self) -> Result<Facts> {
        let mut facts = Facts::offline(&self.lab);
        if let Some(credentials) = Credentials::load(&self.folders.credentials(&self.lab.name))? {
            facts.keys = crate::facts::Keys::Stored(credentials.into());
        }
        let kubeconfig = std::fs::read_to_string(self.folders.kubeconfig(&self.lab.name)).ok();
        facts.kubeconfig = kubeconfig.as_deref().and_then(kubeconfig::Summary::of);
        Ok(facts)
    }
}
