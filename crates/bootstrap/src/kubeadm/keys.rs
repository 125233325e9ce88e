//! The cluster's keys, to and from a control plane.

use anyhow::{Context, Result, bail};
use provision::ssh::{Connection, Script};
use rcgen::KeyPair;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use topology::Owner;

use crate::Credentials;
use crate::pki::Certified;

/// In the folder that the API server's pod mounts already.
pub const ENCRYPTION_FILE: &str = "/etc/kubernetes/pki/encryption.json";

/// Sets the variables that `write_keys` reads.
pub fn give(script: Script, credentials: &Credentials) -> Result<Script> {
    let Credentials { ca, front_proxy_ca, etcd_ca, service_account_key, encryption_key, .. } = credentials;
    let encryption = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{
            "resources": ["secrets"],
            "providers": [{"secretbox": {"keys": [{"name": "homelab", "secret": encryption_key.expose_secret()}]}}],
        }],
    });
    Ok(script
        .with("ca_crt", &ca.certificate)
        .with("ca_key", ca.key.expose_secret())
        .with("front_proxy_ca_crt", &front_proxy_ca.certificate)
        .with("front_proxy_ca_key", front_proxy_ca.key.expose_secret())
        .with("etcd_ca_crt", &etcd_ca.certificate)
        .with("etcd_ca_key", etcd_ca.key.expose_secret())
        .with("sa_key", service_account_key.expose_secret())
        .with("sa_pub", KeyPair::from_pem(service_account_key.expose_secret())?.public_key_pem())
        .with("encryption", encryption))
}

pub async fn take(host: &Connection, owner: Owner) -> Result<Credentials> {
    let output = host.run(super::script!("read the cluster's keys", "read-keys.sh")).await?;
    let files: Vec<_> = output.split_terminator('\0').collect();
    let [ca_crt, ca_key, proxy_crt, proxy_key, etcd_crt, etcd_key, sa_key, encryption] = files[..] else {
        bail!("{} lacks some of the cluster's keys", host.destination.host)
    };
    let encryption = serde_json::from_str::<Value>(encryption).unwrap_or_default();
    let encryption_key = encryption.pointer("/resources/0/providers/0/secretbox/keys/0/secret").and_then(Value::as_str);
    let pair = |certificate: &str, key: &str| Certified { certificate: certificate.into(), key: key.into() };
    Ok(Credentials {
        owner,
        ca: pair(ca_crt, ca_key),
        front_proxy_ca: pair(proxy_crt, proxy_key),
        etcd_ca: pair(etcd_crt, etcd_key),
        service_account_key: sa_key.into(),
        encryption_key: encryption_key.with_context(|| format!("{ENCRYPTION_FILE} holds no key"))?.into(),
        ssh_key: provision::ssh::generate_key()?,
    })
}
