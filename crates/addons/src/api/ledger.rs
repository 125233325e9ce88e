//! One Secret in the cluster, for what marks on single objects cannot say.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::{Api, Kind, Refusal};
use crate::mark;
use crate::object::{Fields, Object};

const FORMAT: u32 = 1;

/// Holds the format of the marks, the salt of their digests, the kinds in use, and the Jobs that ran and are gone.
#[derive(Clone)]
pub(crate) struct Ledger(BTreeMap<String, String>);

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ledger")
    }
}

fn place() -> Object {
    Object::named("v1", "Secret", "kube-system", "homelab-apps")
}

impl Ledger {
    pub fn fresh() -> Self {
        let salt = hex::encode(rand::random::<[u8; 32]>());
        Self([("format".to_owned(), FORMAT.to_string()), ("salt".to_owned(), salt)].into())
    }

    pub async fn read(api: &Api) -> Result<Option<Self>> {
        let Some(secret) = api.get(&place()).await? else { return Ok(None) };
        let text = |key: &String| Some((key.clone(), String::from_utf8(secret.secret_value(key)?).ok()?));
        let entries: BTreeMap<_, _> = secret.body.entries("/data").filter_map(|(key, _)| text(key)).collect();
        let format = entries.get("format").and_then(|format| format.parse::<u32>().ok());
        ensure!(format.is_some() && entries.contains_key("salt"), "{} is damaged; delete it", secret.id);
        ensure!(format <= Some(FORMAT), "this cluster's apps were applied by a newer homelab");
        Ok(Some(Self(entries)))
    }

    pub async fn read_or_create(api: &Api) -> Result<Self> {
        loop {
            if let Some(ledger) = Self::read(api).await? {
                return Ok(ledger);
            }
            let (ledger, mut secret) = (Self::fresh(), place());
            secret.body.set(&["stringData"], json!(ledger.0));
            match api.create(&secret, mark::LAB_MANAGER).await {
                Err(error) if Refusal::has_code(&error, 409) => {}
                other => return other.map(|_| ledger),
            }
        }
    }

    /// Tells whether a value has changed, and nothing about it to someone who cannot read Secrets.
    pub fn digest(&self, value: &impl Serialize) -> String {
        plan::digest(&(self.0.get("salt"), value)).chars().take(32).collect()
    }

    /// The API version and name of each kind in use, beyond the typed ones.
    pub fn kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        let keys = self.0.iter().filter_map(|(key, version)| Some((key.strip_prefix("kind.")?, version)));
        keys.filter_map(|(key, version)| Some((version.as_str(), key.split('.').next()?)))
    }

    /// Comes before the objects are applied, so that none can exist unfound.
    pub async fn note_kinds(&self, api: &Api, objects: &[&Object]) -> Result<()> {
        let others = objects.iter().filter(|object| Kind::typed(object.api_version(), &object.id.kind).is_none());
        let entries =
            others.map(|object| (format!("kind.{}.{}", object.id.kind, object.id.group), object.api_version()));
        self.note(api, entries.collect()).await
    }

    /// Whether this Job was applied as it is declared now, and has since cleaned itself up.
    pub fn has_run(&self, job: &Object) -> bool {
        passing_job(job).is_some_and(|(key, digest)| self.0.get(&key).is_some_and(|noted| noted == digest))
    }

    pub async fn note_jobs(&self, api: &Api, objects: &[Object]) -> Result<()> {
        self.note(api, objects.iter().filter_map(passing_job).collect()).await
    }

    async fn note(&self, api: &Api, mut entries: BTreeMap<String, &str>) -> Result<()> {
        entries.retain(|key, value| self.0.get(key).is_none_or(|noted| noted != value));
        if !entries.is_empty() {
            api.patch(&place(), &json!({ "stringData": entries })).await?;
        }
        Ok(())
    }
}

fn passing_job(job: &Object) -> Option<(String, &str)> {
    job.body.at("/spec/ttlSecondsAfterFinished").as_i64().filter(|_| job.id.is("Job"))?;
    Some((format!("job.{}.{}", job.id.namespace, job.id.name), job.annotation(mark::DIGEST)?))
}
