use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, DeleteParams, PostParams};
use secrecy::SecretString;
use serde_json::json;

use super::{SYSTEM, unless_gone};
use crate::pki::random_word;

const LIFETIME: SignedDuration = SignedDuration::from_mins(15);

/// A bootstrap token for one join.
pub struct JoinToken {
    name: String,
    pub secret: SecretString,
}

impl JoinToken {
    pub async fn create(client: &kube::Client, group: &str) -> Result<Self> {
        let (id, secret) = (random_word(6), random_word(16));
        let name = format!("bootstrap-token-{id}");
        let object: Secret = serde_json::from_value(json!({
            "metadata": {"name": name},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "token-id": id,
                "token-secret": secret,
                "expiration": format!("{:.0}", Timestamp::now() + LIFETIME),
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": group,
            },
        }))?;
        Api::namespaced(client.clone(), SYSTEM).create(&PostParams::default(), &object).await?;
        Ok(Self { name, secret: format!("{id}.{secret}").into() })
    }

    pub async fn revoke(self, client: &kube::Client) -> Result<()> {
        let secrets = Api::<Secret>::namespaced(client.clone(), SYSTEM);
        Ok(unless_gone(secrets.delete(&self.name, &DeleteParams::default()).await)?)
    }
}
