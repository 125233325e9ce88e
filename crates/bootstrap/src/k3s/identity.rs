//! What makes a node a part of this cluster: tokens and keys. None of it is known to a plan.
//!
//! Passwords are one-way digests of the CA's key, so whatever keeps or recovers the keys has them too, and a rebuilt
//! or restored node has the password that the cluster remembers for its name.

use provision::ssh::Script;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use topology::Role;

use crate::{Blueprint, Credentials, Member, Site, keys};

#[derive(Clone, Copy)]
pub enum Entrance {
    Found,
    Join,
}

/// Sets the variables that `write_identity` reads, and for a founder those of `write_keys`.
pub fn give(script: Script, site: Site<'_>, entrance: Entrance) -> Script {
    let Site { blueprint, member, credentials, .. } = site;
    let script = script
        .with("node_password", password(credentials, &format!("node {}", member.name)))
        .with("cluster", format!("{:#}\n", cluster_config(blueprint, member, credentials, entrance)));
    // As k3s would write it, so that `k3s secrets-encrypt` works.
    let key = json!({"name": "aescbckey", "secret": credentials.encryption_key.expose_secret()});
    match entrance {
        Entrance::Found => keys::give(script, credentials, json!([{"aescbc": {"keys": [key]}}, {"identity": {}}])),
        Entrance::Join => script,
    }
}

pub fn cluster_config(blueprint: &Blueprint, member: &Member, credentials: &Credentials, entrance: Entrance) -> Value {
    let agents = password(credentials, "agents");
    let mut config = match member.role {
        Role::ControlPlane => {
            json!({"token": token(credentials, "server", &password(credentials, "servers")), "agent-token": agents})
        }
        Role::Worker => json!({"token": token(credentials, "node", &agents)}),
    };
    match entrance {
        Entrance::Found => config["cluster-init"] = true.into(),
        Entrance::Join => config["server"] = format!("https://{}", blueprint.api_endpoint()).into(),
    }
    // The founder makes its own Node, which must have its taints before any pod sees it.
    if matches!(entrance, Entrance::Found) && !member.taints.is_empty() {
        let taints = member.taints.iter().map(crate::api::taint);
        config["node-taint"] =
            taints.map(|it| format!("{}={}:{}", it.key, it.value.unwrap_or_default(), it.effect)).collect();
    }
    config
}

fn password(credentials: &Credentials, purpose: &str) -> String {
    plan::digest(&("k3s password", purpose, credentials.ca.key.expose_secret().trim()))
}

/// The secure form, with which a node checks the cluster's CA before it sends the password.
fn token(credentials: &Credentials, user: &str, password: &str) -> String {
    format!("K10{}::{user}:{password}", hex::encode(Sha256::digest(&credentials.ca.certificate)))
}
