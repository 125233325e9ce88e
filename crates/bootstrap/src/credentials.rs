use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use plan::Fault;
use rcgen::{KeyPair, PKCS_RSA_SHA256, RsaKeySize};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use topology::{Lab, Owner};

use crate::pki::{self, Certified, expose};

const FORMAT: u32 = 1;

/// Everything that makes a cluster this cluster. Control planes hold a copy of all but the SSH key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub owner: Owner,
    pub ca: Certified,
    pub front_proxy_ca: Certified,
    pub etcd_ca: Certified,
    #[serde(serialize_with = "expose")]
    pub service_account_key: SecretString,
    /// Encrypts Secrets in etcd: 32 bytes, in base64.
    #[serde(serialize_with = "expose")]
    pub encryption_key: SecretString,
    /// Logs in to the lab's VMs.
    #[serde(serialize_with = "expose")]
    pub ssh_key: SecretString,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    credentials: T,
}

impl Credentials {
    pub fn generate(lab: &Lab) -> Result<Self> {
        let id = pki::random_word(12).parse()?;
        // RSA, since some consumers of service account tokens accept nothing else.
        let service_account_key = KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048)?;
        Ok(Self {
            owner: Owner { lab: lab.name.clone(), id, file: lab.path.clone() },
            ca: Certified::authority("kubernetes")?,
            front_proxy_ca: Certified::authority("front-proxy-ca")?,
            etcd_ca: Certified::authority("etcd-ca")?,
            service_account_key: service_account_key.serialize_pem().into(),
            encryption_key: pki::base64(rand::random::<[u8; 32]>()).into(),
            ssh_key: provision::ssh::generate_key()?,
        })
    }

    pub fn load(file: &Path) -> Result<Option<Self>> {
        let text = match std::fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", file.display()))?,
        };
        // The parser's own message could quote a key.
        let damaged = |_| {
            Fault::new(format!("{} is damaged", file.display()))
                .hint("move it away; `homelab up` then recovers it from a control plane")
        };
        let stored: Stored<serde_json::Value> = serde_json::from_slice(&text).map_err(damaged)?;
        if stored.format > FORMAT {
            bail!(Fault::new(format!("a newer homelab wrote {}", file.display())).hint("upgrade homelab"));
        }
        Ok(Some(serde_json::from_value(stored.credentials).map_err(damaged)?))
    }

    /// Credentials that were in the file are kept beside it: they may be another cluster's only copy.
    pub fn save(&self, file: &Path) -> Result<()> {
        if let Some(old) = Self::load(file)?.filter(|old| old.ca.certificate != self.ca.certificate) {
            old.write(&file.with_extension(format!("{:.12}.json", plan::digest(&old.ca.certificate))))?;
        }
        self.write(file)
    }

    fn write(&self, file: &Path) -> Result<()> {
        provision::private::write(file, &serde_json::to_vec_pretty(&Stored { format: FORMAT, credentials: self })?)
    }
}
