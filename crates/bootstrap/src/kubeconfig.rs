//! Kubeconfigs, and the one function that builds a client.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use topology::Name;

use crate::pki::{self, Certified};
use crate::{API_PORT, Credentials, Distribution, api_name};

/// The URL of the API server at a host name or an address.
pub fn server_at(host: &str) -> String {
    if host.contains(':') { format!("https://[{host}]:{API_PORT}") } else { format!("https://{host}:{API_PORT}") }
}

/// For the user: valid for a year.
pub fn for_user(
    lab: &Name,
    server: &str,
    credentials: &Credentials,
    distribution: &dyn Distribution,
) -> Result<SecretString> {
    write(lab, server, credentials, &credentials.ca.client("homelab-admin", distribution.admin_group(), 365)?)
}

/// For one run of ours. It works before the cluster has any role binding.
pub fn for_run(lab: &Name, server: &str, credentials: &Credentials) -> Result<SecretString> {
    write(lab, server, credentials, &credentials.ca.client("homelab", "system:masters", 1)?)
}

fn write(lab: &Name, server: &str, credentials: &Credentials, user: &Certified) -> Result<SecretString> {
    let name = format!("homelab-{lab}");
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {
            "server": server,
            // Only the nodes can resolve it, and it is in the certificate however the server is reached.
            "tls-server-name": api_name(lab),
            "certificate-authority-data": pki::base64(&credentials.ca.certificate),
        }}],
        "users": [{"name": name, "user": {
            "client-certificate-data": pki::base64(&user.certificate),
            "client-key-data": pki::base64(user.key.expose_secret()),
        }}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    });
    Ok(serde_saphyr::to_string(&config)?.into())
}

/// Reads nothing from the environment: not `KUBECONFIG`, and not the proxy that downloads use.
pub async fn client(kubeconfig: &SecretString) -> Result<kube::Client> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig.expose_secret())?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    config.connect_timeout = Some(Duration::from_secs(5));
    // A disruption budget says no with 429, which must reach the caller.
    config.default_retry = false;
    Ok(config.try_into()?)
}

/// What matters of a kubeconfig that `for_user` wrote.
#[derive(Debug, Clone)]
pub struct Summary {
    pub server: String,
    pub ca: String,
    pub expires: Timestamp,
}

impl Summary {
    pub fn of(text: &str) -> Option<Self> {
        let config: Value = serde_saphyr::from_str(text).ok()?;
        let decoded = |pointer| BASE64_STANDARD.decode(config.pointer(pointer)?.as_str()?).ok();
        Some(Self {
            server: config.pointer("/clusters/0/cluster/server")?.as_str()?.to_owned(),
            ca: String::from_utf8(decoded("/clusters/0/cluster/certificate-authority-data")?).ok()?,
            expires: pki::expiry(&pki::der(&decoded("/users/0/user/client-certificate-data")?).ok()?).ok()?,
        })
    }
}

/// `theirs` with our cluster, user and context in it. Their current context stays, if they have one.
pub fn merge(theirs: &str, ours: &SecretString) -> Result<SecretString> {
    let ours: Value = serde_saphyr::from_str(ours.expose_secret())?;
    // The parser's own message would quote the file, keys and all.
    let theirs: Option<Value> = serde_saphyr::from_str(theirs).ok().context("it is not valid YAML")?;
    let mut merged = theirs.unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "Config"}));
    let fields = merged.as_object_mut().context("it is not a kubeconfig")?;
    for list in ["clusters", "users", "contexts"] {
        let entry = &ours[list][0];
        let mut entries = match fields.remove(list) {
            Some(Value::Array(entries)) => entries,
            None | Some(Value::Null) => Vec::new(),
            Some(_) => anyhow::bail!("its `{list}` is not a list"),
        };
        entries.retain(|other| other["name"] != entry["name"]);
        entries.push(entry.clone());
        fields.insert(list.to_owned(), entries.into());
    }
    if fields.get("current-context").and_then(Value::as_str).is_none_or(str::is_empty) {
        fields.insert("current-context".to_owned(), ours["current-context"].clone());
    }
    Ok(serde_saphyr::to_string(&merged)?.into())
}
