//! Secret values: where they come from, and keeping them out of sight.

mod backup;
mod generated;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plan::{Failure, Fault};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use tokio::sync::OnceCell;
use topology::apps::{Content, SecretSource};
use topology::{Lab, Login};

use generated::Store;
pub use source::identities as age_identities;

/// What stands in a message or a plan for a secret value.
pub(crate) const HIDDEN: &str = "(secret)";

/// Reads one lab's secret sources, each of them once.
#[derive(Clone)]
pub struct Secrets(Arc<Shared>);

struct Shared {
    store: Store,
    read: Mutex<BTreeMap<SecretSource, Arc<OnceCell<SecretSlice<u8>>>>>,
    /// Generated values that the store has lost and the cluster still has.
    recovered: Mutex<BTreeMap<String, SecretString>>,
    /// Every value that was handed out.
    seen: Mutex<BTreeSet<String>>,
}

impl Secrets {
    pub fn new(lab_data_dir: PathBuf) -> Self {
        let store = Store::new(lab_data_dir);
        Self(Arc::new(Shared { store, read: Mutex::default(), recovered: Mutex::default(), seen: Mutex::default() }))
    }

    /// The value. One that is to be generated is made and saved now, if it does not exist yet.
    pub async fn resolve(&self, source: &SecretSource) -> Result<SecretSlice<u8>> {
        if let SecretSource::Generate { key, length } = source {
            let recovered = lock(&self.0.recovered).get(key).cloned();
            self.0.store.insert_if_new(key, || recovered.unwrap_or_else(|| generated::random(*length)))?;
        }
        self.peek(source).await?.context("a generated secret is gone from its file")
    }

    pub async fn login(&self, login: &Login) -> Result<artifacts::Credentials> {
        let password = self.resolve(&login.password).await?;
        let password = as_text(&password).with_context(|| format!("the password of {}", login.username))?;
        Ok(artifacts::Credentials { username: login.username.clone(), password: password.into() })
    }

    /// The value, without writing anything: `None` if it has yet to be generated.
    pub(crate) async fn peek(&self, source: &SecretSource) -> Result<Option<SecretSlice<u8>>> {
        let value = match source {
            SecretSource::Generate { key, .. } => {
                let value = self.0.store.get(key)?.or_else(|| lock(&self.0.recovered).get(key).cloned());
                value.map(|text| text.expose_secret().as_bytes().to_vec().into())
            }
            SecretSource::Env(name) => Some(self.once(source, async { source::env(name) }).await?),
            SecretSource::File(path) => Some(self.once(source, async { source::file(path) }).await?),
            SecretSource::Age(path) => Some(self.once(source, async { source::age(path) }).await?),
            SecretSource::Command { line, folder } => Some(self.once(source, source::command(line, folder)).await?),
        };
        if let Some(value) = &value {
            let bytes = value.expose_secret();
            let text = String::from_utf8_lossy(bytes).into_owned();
            // As a message quotes it, or a URL holds it.
            let quoted = serde_json::to_string(&text)?.trim_matches('"').to_owned();
            let in_url = url::form_urlencoded::byte_serialize(bytes).collect();
            lock(&self.0.seen).extend([text, quoted, in_url, BASE64_STANDARD.encode(bytes)]);
        }
        Ok(value)
    }

    async fn once(
        &self,
        source: &SecretSource,
        read: impl Future<Output = Result<Vec<u8>>>,
    ) -> Result<SecretSlice<u8>> {
        let cell = lock(&self.0.read).entry(source.clone()).or_default().clone();
        cell.get_or_try_init(|| async { read.await.map(SecretSlice::from) }).await.cloned()
    }

    pub(crate) fn is_saved(&self, key: &str) -> Result<bool> {
        Ok(self.0.store.get(key)?.is_some())
    }

    /// Makes `value` stand for a generated secret that was never saved or is lost. `resolve` saves it.
    pub(crate) fn recover(&self, key: &str, value: SecretString) {
        lock(&self.0.recovered).insert(key.to_owned(), value);
    }

    /// For text from helm, the API server or a pod, any of which may quote its input.
    pub(crate) fn redact(&self, text: &str) -> String {
        // Hiding anything shorter would garble the message, and give the value away by where the gaps are.
        const SHORTEST: usize = 4;
        let seen = lock(&self.0.seen);
        let mut parts: Vec<_> = seen.iter().flat_map(|value| value.lines()).map(str::trim).collect();
        parts.retain(|part| part.len() >= SHORTEST);
        parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
        parts.into_iter().fold(text.to_owned(), |text, part| text.replace(part, HIDDEN))
    }

    pub(crate) fn redact_error(&self, error: &anyhow::Error) -> anyhow::Error {
        let Failure { message, output, hint } = Failure::from(error);
        let fault = Fault::new(self.redact(&message)).output(&self.redact(&output.join("\n")));
        hint.into_iter().fold(fault, Fault::hint).into()
    }
}

/// The value under `key`, which is `BLOCK.FIELD`, such as `secret.db.password`.
pub async fn show(lab: &Lab, secrets: &Secrets, key: &str) -> Result<SecretSlice<u8>> {
    let value = match find(lab, key) {
        Ok(source) => secrets.peek(source).await?,
        // A generated value outlives its block, as the data that it opens may.
        Err(unknown) => {
            let source = SecretSource::Generate { key: key.trim().to_owned(), length: 0 };
            Some(secrets.peek(&source).await?.ok_or(unknown)?)
        }
    };
    let missing = Fault::new(format!("{key} has no value on this machine yet"));
    Ok(value.ok_or_else(|| missing.hint(format!("run `homelab up {}`", lab.name)))?)
}

/// Replaces a generated value. The cluster gets it at the next `up`.
pub fn rotate(lab: &Lab, secrets: &Secrets, key: &str) -> Result<()> {
    let SecretSource::Generate { key, length } = find(lab, key)? else {
        let fault = Fault::new(format!("{key} is not generated, so it cannot be rotated here"));
        return Err(fault.hint(format!("change it at its source, then run `homelab up {}`", lab.name)).into());
    };
    secrets.0.store.replace(key, generated::random(*length))
}

/// Every secret value that the lab's apps use, by `BLOCK.FIELD`.
pub(crate) fn declared(lab: &Lab) -> impl Iterator<Item = (String, &SecretSource)> {
    lab.apps.blocks.iter().flat_map(|(id, block)| {
        let fields: Vec<_> = match &block.content {
            Content::Objects(_) => Vec::new(),
            Content::Secret(secret) => secret.sources.iter().map(|(field, source)| (field.clone(), source)).collect(),
            Content::Release(release) => {
                release.secret_values.iter().map(|(path, source)| (path.join("."), source)).collect()
            }
        };
        fields.into_iter().map(move |(field, source)| match source {
            SecretSource::Generate { key, .. } => (key.clone(), source),
            _ => (format!("{id}.{field}"), source),
        })
    })
}

fn find<'a>(lab: &'a Lab, key: &str) -> Result<&'a SecretSource> {
    let known: BTreeMap<_, _> = declared(lab).collect();
    let key = key.trim();
    let found = known.get(key).or_else(|| known.get(&format!("secret.{key}")));
    found.copied().ok_or_else(|| {
        let names: Vec<_> = known.keys().map(String::as_str).collect();
        let hint = if names.is_empty() { "it declares none".into() } else { format!("it has {}", names.join(", ")) };
        Fault::new(format!("lab {} has no secret {key:?}", lab.name)).hint(hint).into()
    })
}

pub(crate) fn as_text(value: &SecretSlice<u8>) -> Result<&str> {
    std::str::from_utf8(value.expose_secret()).context("the value is not UTF-8 text")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
