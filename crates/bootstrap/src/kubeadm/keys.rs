//! The cluster's keys, as kubeadm takes them.

use anyhow::Result;
use provision::ssh::Script;
use rcgen::KeyPair;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::Credentials;

/// In the folder that the API server's pod mounts already.
pub const ENCRYPTION_FILE: &str = "/etc/kubernetes/pki/encryption.json";

/// Sets the variables that `write_keys` reads.
pub fn give(script: Script, credentials: &Credentials) -> Result<Script> {
    let key = json!({"name": "homelab", "secret": credentials.encryption_key.expose_secret()});
    let public_key = KeyPair::from_pem(credentials.service_account_key.expose_secret())?.public_key_pem();
    Ok(crate::keys::give(script, credentials, json!([{"secretbox": {"keys": [key]}}])).with("sa_pub", public_key))
}
