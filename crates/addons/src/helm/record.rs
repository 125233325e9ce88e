//! Helm's own release records: one Secret for each revision.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use topology::apps::Release;

use super::revision::Revision;
use crate::api::{Api, Kind};
use crate::mark;
use crate::object::{Fields, Object};
use crate::session::Session;

/// Label: the id of the lab that has the release. Helm copies it to the revisions that it makes itself.
const OWNER: &str = "homelab.internal/release-of";
/// Annotation: a [`Receipt`]. Helm does not copy it, which is how a `helm upgrade` by hand shows.
const RECEIPT: &str = "homelab.internal/receipt";
/// As many as `helm upgrade` keeps.
const REVISIONS_KEPT: i64 = 10;
const LARGEST_RECORD: u64 = 64 << 20;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct ReleaseId {
    pub namespace: String,
    pub name: String,
}

impl ReleaseId {
    pub fn of(release: &Release) -> Self {
        Self { namespace: release.namespace.to_string(), name: release.name.to_string() }
    }

    pub fn holds(&self, live: &Object) -> bool {
        live.annotation(mark::RELEASE_NAME) == Some(&self.name)
            && live.annotation(mark::RELEASE_NAMESPACE) == Some(&self.namespace)
    }

    fn selector(&self) -> String {
        format!("owner=helm,name={}", self.name)
    }
}

impl std::fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What the lab knew when it made a revision, and needs again to skip or to remove it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub block: String,
    /// The releases that it needs, as `NAMESPACE/NAME`.
    pub needs: Vec<String>,
    /// A salted digest of the chart and the values.
    pub inputs: String,
    /// The names of the chart's `crds/`.
    pub crds: Vec<String>,
    pub hooks: bool,
    pub secret_values: bool,
}

pub(crate) struct Record {
    pub revision: Revision,
    pub receipt: Option<Receipt>,
}

/// A release's last deployed revision and the attempts since, oldest first.
#[derive(Default)]
pub(crate) struct History(pub Vec<Record>);

impl History {
    pub async fn of(api: &Api, id: &ReleaseId) -> Result<Self> {
        let selector = format!("{},status!=superseded", id.selector());
        Self::decode(api.list(&Kind::SECRET, &id.namespace, &[("labelSelector", &selector)]).await?.objects)
    }

    /// Of the releases that the lab has or wants.
    pub async fn all(api: &Api, owner: &str, wanted: &[ReleaseId]) -> Result<BTreeMap<ReleaseId, Self>> {
        let mut secrets: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for secret in api.list(&Kind::SECRET, "", &[("labelSelector", "owner=helm,status!=superseded")]).await?.objects
        {
            let name = secret.label("name").unwrap_or_default().to_owned();
            secrets.entry(ReleaseId { namespace: secret.id.namespace.clone(), name }).or_default().push(secret);
        }
        let is_ours =
            |secret: &Object| secret.label(OWNER) == Some(owner) && secret.label("status") != Some("uninstalled");
        secrets
            .retain(|id, secrets| secrets.iter().max_by_key(|s| number(s)).is_some_and(is_ours) || wanted.contains(id));
        secrets.into_iter().map(|(id, secrets)| Ok((id, Self::decode(secrets)?))).collect()
    }

    fn decode(mut secrets: Vec<Object>) -> Result<Self> {
        secrets.sort_by_key(number);
        let settled = |secret: &Object| matches!(secret.label("status"), Some("deployed" | "uninstalled"));
        let since = secrets.iter().rposition(settled).unwrap_or_default();
        let records = secrets.iter().skip(since).map(|secret| {
            let revision = decode(secret).with_context(|| format!("{} is not a readable Helm release", secret.id))?;
            let receipt = secret.annotation(RECEIPT).and_then(|text| serde_json::from_str(text).ok());
            Ok(Record { revision, receipt })
        });
        records.collect::<Result<_>>().map(Self)
    }

    pub fn last(&self) -> Option<&Record> {
        self.0.last()
    }

    /// What an upgrade would start from. Without one, the next revision is an install.
    pub fn deployed(&self) -> Option<&Record> {
        self.0.first().filter(|record| record.revision.status() == "deployed")
    }

    /// The deployed revision, if nothing was tried after it.
    pub fn settled(&self) -> Option<&Record> {
        self.deployed().filter(|_| self.0.len() == 1)
    }

    /// Helm refuses to render on top of such a revision.
    pub fn is_pending(&self) -> bool {
        self.last().is_some_and(|record| record.revision.status().starts_with("pending"))
    }

    /// Newest first.
    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.0.iter().rev().map(|record| &record.revision)
    }
}

fn number(secret: &Object) -> i64 {
    secret.label("version").and_then(|number| number.parse().ok()).unwrap_or_default()
}

fn decode(secret: &Object) -> Result<Revision> {
    let packed = BASE64_STANDARD.decode(secret.secret_value("release").context("it has no data")?)?;
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice()).take(LARGEST_RECORD).read_to_end(&mut json)?;
    Revision::parse(serde_json::from_slice(&json)?)
}

fn encode(id: &ReleaseId, record: &Record, owner: &str) -> Result<Object> {
    let revision = &record.revision;
    let mut packed = Vec::new();
    GzEncoder::new(serde_json::to_vec(&revision.json)?.as_slice(), Compression::default()).read_to_end(&mut packed)?;
    let name = format!("sh.helm.release.v1.{}.v{}", id.name, revision.number());
    let mut secret = Object::named("v1", "Secret", &id.namespace, &name);
    let labels = json!({
        "name": id.name,
        "owner": "helm",
        "status": revision.status(),
        "version": revision.number().to_string(),
        OWNER: owner,
    });
    secret.body.set(&["metadata", "labels"], labels);
    if let Some(receipt) = &record.receipt {
        secret.body.set(&["metadata", "annotations", RECEIPT], serde_json::to_string(receipt)?);
    }
    secret.body.set(&["type"], "helm.sh/release.v1");
    secret.body.set(&["data", "release"], BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed)));
    Ok(secret)
}

impl Session<'_> {
    /// Fails if somebody else has just made a revision of that number.
    pub(super) async fn create_record(&self, id: &ReleaseId, record: &Record) -> Result<()> {
        self.api.create(&encode(id, record, self.owner())?, mark::HELM_MANAGER).await.map(drop)
    }

    pub(super) async fn update_record(&self, id: &ReleaseId, record: &Record) -> Result<()> {
        let secret = encode(id, record, self.owner())?;
        self.api.patch(&secret, &secret.body).await.map(drop)
    }

    pub(super) async fn trim_records(&self, id: &ReleaseId, newest: i64) -> Result<()> {
        if newest <= REVISIONS_KEPT {
            return Ok(());
        }
        let selector = format!("{},version<{}", id.selector(), newest - REVISIONS_KEPT + 1);
        self.api.delete_labelled(&Kind::SECRET, &id.namespace, &selector).await
    }

    pub(super) async fn delete_records(&self, id: &ReleaseId) -> Result<()> {
        self.api.delete_labelled(&Kind::SECRET, &id.namespace, &id.selector()).await
    }
}
