//! The cluster's keys, to and from the scripts of a control plane.

use anyhow::{Context, Result, bail};
use provision::ssh::{Connection, Script};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use topology::Owner;

use crate::Credentials;
use crate::pki::Certified;

/// Sets the variables that a distribution's `write_keys` reads. `providers` are those that encrypt Secrets.
pub fn give(script: Script, credentials: &Credentials, providers: Value) -> Script {
    let Credentials { ca, front_proxy_ca, etcd_ca, service_account_key, .. } = credentials;
    let encryption = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": providers}],
    });
    script
        .with("ca_crt", &ca.certificate)
        .with("ca_key", ca.key.expose_secret())
        .with("front_proxy_ca_crt", &front_proxy_ca.certificate)
        .with("front_proxy_ca_key", front_proxy_ca.key.expose_secret())
        .with("etcd_ca_crt", &etcd_ca.certificate)
        .with("etcd_ca_key", etcd_ca.key.expose_secret())
        .with("sa_key", service_account_key.expose_secret())
        .with("encryption", encryption)
}

/// `reader` prints the files that `give` fills, in that order, each followed by a NUL.
pub async fn take(host: &Connection, reader: Script, owner: Owner) -> Result<Credentials> {
    let output = host.run(reader).await?;
    let files: Vec<_> = output.split_terminator('\0').collect();
    let [ca_crt, ca_key, proxy_crt, proxy_key, etcd_crt, etcd_key, sa_key, encryption] = files[..] else {
        bail!("{} lacks some of the cluster's keys", host.destination.host)
    };
    let encryption = serde_json::from_str::<Value>(encryption).unwrap_or_default();
    let provider = encryption.pointer("/resources/0/providers/0").and_then(|it| it.as_object()?.values().next());
    let encryption_key = provider.and_then(|provider| provider.pointer("/keys/0/secret")?.as_str());
    let pair = |certificate: &str, key: &str| Certified { certificate: certificate.into(), key: key.into() };
    Ok(Credentials {
        owner,
        ca: pair(ca_crt, ca_key),
        front_proxy_ca: pair(proxy_crt, proxy_key),
        etcd_ca: pair(etcd_crt, etcd_key),
        service_account_key: sa_key.into(),
        encryption_key: encryption_key.context("the cluster's encryption settings hold no key")?.into(),
        ssh_key: provision::ssh::generate_key()?,
    })
}
