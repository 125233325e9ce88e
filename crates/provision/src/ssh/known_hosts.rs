use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aws_lc_rs::hmac;
use plan::Fault;
use russh::keys::ssh_key::known_hosts::HostPatterns;
use russh::keys::{Algorithm, HashAlg, PublicKey, parse_public_key_base64};
use serde::Serialize;
use wildmatch::WildMatch;

/// The keys that one host is known by.
#[derive(Clone)]
pub(super) struct Trust {
    /// The host as `known_hosts` names it.
    name: String,
    known: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
    /// The user's config forbids trusting a host on first sight.
    strict: bool,
}

/// A key seen for the first time. Connecting does not record it.
#[derive(Debug, Clone, Serialize)]
pub struct NewHostKey {
    name: String,
    key: String,
    pub fingerprint: String,
}

impl Trust {
    pub fn only(name: &str, key: PublicKey) -> Self {
        Self { name: name.to_owned(), known: vec![key], revoked: Vec::new(), strict: true }
    }

    /// Our record wins over the user's, so that accepting a reinstalled host never edits their files.
    pub fn from_files(name: &str, ours: &Path, users: &[PathBuf], strict: bool) -> Result<Self> {
        let mut trust = Self { name: name.to_lowercase(), known: Vec::new(), revoked: Vec::new(), strict };
        for file in users {
            trust.add(&read(file)?);
        }
        let from_users = std::mem::take(&mut trust.known);
        trust.add(&read(ours)?);
        if trust.known.is_empty() {
            trust.known = from_users;
        }
        Ok(trust)
    }

    fn add(&mut self, known_hosts: &str) {
        for line in known_hosts.lines() {
            let (list, patterns, key) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["@revoked", patterns, _, key, ..] => (&mut self.revoked, patterns, key),
                [patterns, _, key, ..] if !patterns.starts_with(['#', '@']) => (&mut self.known, patterns, key),
                _ => continue,
            };
            if names(patterns, &self.name) {
                list.extend(parse_public_key_base64(key));
            }
        }
    }

    pub fn forget(&mut self) {
        self.known.clear();
        self.strict = false;
    }

    pub fn pin(&mut self, key: PublicKey) {
        self.known = vec![key];
    }

    /// Asking for a type that is not on record would look like a changed key.
    pub fn knows(&self, algorithm: &Algorithm) -> bool {
        let is_rsa = |algorithm: &Algorithm| matches!(algorithm, Algorithm::Rsa { .. });
        self.known
            .iter()
            .map(PublicKey::algorithm)
            .any(|known| known == *algorithm || is_rsa(&known) && is_rsa(algorithm))
    }

    pub fn check(&self, key: &PublicKey) -> Result<Option<NewHostKey>> {
        let among = |keys: &[PublicKey]| keys.iter().any(|other| other.key_data() == key.key_data());
        let (name, fingerprint) = (self.name.clone(), key.fingerprint(HashAlg::Sha256).to_string());
        let refusal = if among(&self.revoked) {
            Fault::new(format!("the host key of {name} is revoked ({fingerprint})"))
        } else if among(&self.known) {
            return Ok(None);
        } else if !self.known.is_empty() {
            Fault::new(format!("the host key of {name} has changed (now {fingerprint})"))
                .hint("if you reinstalled it, `homelab up --replace NODE` accepts the new key and rebuilds the node")
        } else if self.strict {
            Fault::new(format!("{name} is a new host ({fingerprint}), and your SSH config forbids trusting it"))
                .hint("add its key to your known_hosts file")
        } else {
            return Ok(Some(NewHostKey { name, key: key.to_openssh()?, fingerprint }));
        };
        Err(refusal.into())
    }

    pub fn as_known_hosts(&self) -> String {
        let keys = self.known.iter().filter_map(|key| key.to_openssh().ok());
        keys.map(|key| format!("{} {key}\n", self.name)).collect()
    }
}

impl NewHostKey {
    pub fn is_recorded(&self, file: &Path) -> Result<bool> {
        Ok(read(file)?.lines().any(|line| line.split_once(' ') == Some((&self.name, &self.key))))
    }

    /// Replaces what our `known_hosts` file had for this host.
    pub fn record(&self, file: &Path) -> Result<()> {
        let _others_wait = crate::private::lock(&file.with_extension("lock"))?;
        let old = read(file)?;
        let kept = old.lines().filter(|line| line.split(' ').next() != Some(&self.name));
        let text: String =
            kept.map(|line| format!("{line}\n")).chain([format!("{} {}\n", self.name, self.key)]).collect();
        crate::private::write(file, text.as_bytes())
    }
}

fn read(file: &Path) -> Result<String> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes.with_context(|| format!("cannot read {}", file.display()))?).into()),
    }
}

fn names(patterns: &str, host: &str) -> bool {
    match patterns.parse() {
        Ok(HostPatterns::HashedName { salt, hash }) => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), host.as_bytes(), &hash).is_ok()
        }
        Ok(HostPatterns::Patterns(patterns)) => {
            let matches = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(host);
            patterns.iter().any(|pattern| matches(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
        }
        Err(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ssh::{generate_key, public_key_of};

    fn key() -> (String, PublicKey) {
        let line = public_key_of(&generate_key().unwrap()).unwrap();
        (line.clone(), line.parse().unwrap())
    }

    fn trust(folder: &Path, users: &str) -> Trust {
        fs::write(folder.join("users"), users).unwrap();
        Trust::from_files("nuc.lan", &folder.join("ours"), &[folder.join("users")], false).unwrap()
    }

    #[test]
    fn reads_the_forms_that_openssh_writes() {
        let folder = tempfile::tempdir().unwrap();
        let (line, key) = key();
        let file = folder.path().join("hashed");
        fs::write(&file, format!("nuc.lan {line}\n")).unwrap();
        assert!(std::process::Command::new("ssh-keygen").arg("-Hf").arg(&file).output().unwrap().status.success());
        let known = [fs::read_to_string(file).unwrap(), format!("a,NUC.lan\t{line}\r\n"), format!("*.l?n {line}")];
        for text in known {
            assert!(trust(folder.path(), &text).check(&key).unwrap().is_none(), "{text}");
        }
        for text in [format!("*.lan,!nuc.* {line}"), format!("#nuc.lan {line}"), "nuc.lan garbage".to_owned()] {
            assert!(trust(folder.path(), &text).check(&key).unwrap().is_some(), "{text}");
        }
        let revoked = trust(folder.path(), &format!("nuc.lan {line}\n@revoked * {line}")).check(&key);
        assert!(revoked.unwrap_err().to_string().contains("revoked"));
    }

    #[test]
    fn a_changed_key_is_refused_until_it_is_accepted_and_recorded() {
        let folder = tempfile::tempdir().unwrap();
        let ((old_line, old), (_, new)) = (key(), key());
        let users = format!("nuc.lan {old_line}");
        let mut before = trust(folder.path(), &users);
        assert!(before.check(&new).unwrap_err().to_string().contains("has changed"));

        before.forget();
        before.check(&new).unwrap().unwrap().record(&folder.path().join("ours")).unwrap();
        let after = trust(folder.path(), &users);
        assert!(after.check(&new).unwrap().is_none());
        assert!(after.check(&old).is_err());
    }
}
