//! Resolved apps: references filled in, catalog entries expanded, typed blocks turned into Kubernetes objects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::AddressRange;
use crate::{Login, Name, Passthrough};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Apps {
    pub blocks: BTreeMap<BlockId, Block>,
    /// What the nodes need installed for these apps.
    pub host_needs: BTreeSet<HostNeed>,
    /// What a plan should say about them, such as the traffic that default deny blocks.
    pub notes: Vec<String>,
    /// If not, the lab declares no NetworkPolicy, and one that a chart brings would be ignored.
    pub enforces_policies: bool,
    /// The components of k3s that the lab turns off, or replaces with its own.
    pub bundled_off: BTreeSet<String>,
    /// The addresses that MetalLB gives out.
    pub pool: Vec<AddressRange>,
}

/// `kind.key`, such as `workload.web`, `helm.traefik` or `addon.metallb`: what `needs` and `--only` name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct BlockId(String);

impl BlockId {
    pub fn new(kind: &str, key: impl fmt::Display) -> Self {
        Self(format!("{kind}.{key}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn kind(&self) -> &str {
        self.0.split_once('.').map_or("", |(kind, _)| kind)
    }

    pub fn key(&self) -> &str {
        self.0.split_once('.').map_or("", |(_, key)| key)
    }
}

impl fmt::Display for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Block {
    /// Declared and implied needs. They all exist, and form no cycle.
    pub needs: BTreeSet<BlockId>,
    pub stage: Stage,
    /// Whether applying waits until the block is ready.
    pub wait: bool,
    pub timeout_seconds: u64,
    pub content: Content,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Stage {
    /// The pod network, which nodes need before they are Ready.
    Network,
    /// Everything else, which needs Ready nodes and DNS.
    Apps,
}

#[derive(Debug, Clone, Serialize)]
pub enum Content {
    /// Whole objects, from a typed block or a manifest. One with no namespace is cluster-wide or goes in `default`.
    Objects(Vec<Value>),
    Secret(Secret),
    Release(Box<Release>),
}

#[derive(Debug, Clone, Serialize)]
pub struct Secret {
    /// The whole object but for its `data`.
    pub object: Value,
    pub sources: BTreeMap<String, SecretSource>,
}

/// Where a secret value comes from. Never the value itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    Age(PathBuf),
    /// A shell command, and the folder to run it in.
    Command {
        line: String,
        folder: PathBuf,
    },
    /// Made once and kept under `key`, which is `BLOCK.FIELD`, such as `secret.db.password`.
    Generate {
        key: String,
        length: usize,
    },
}

#[derive(Debug, Clone, Serialize)]
pub struct Release {
    pub name: Name,
    pub namespace: Name,
    pub chart: Chart,
    pub login: Option<Login>,
    /// Lowest first: a catalog entry's defaults, the values file, inline values.
    pub values: Vec<Passthrough>,
    /// Chart values that are secret, by their path in the values.
    pub secret_values: Vec<(Vec<String>, SecretSource)>,
    /// Whether the chart's hooks run.
    pub hooks: bool,
    /// `Some` for an operator: its custom resources, applied once its CRDs and webhooks answer.
    pub resources: Option<Vec<Value>>,
}

#[derive(Debug, Clone, Serialize)]
pub enum Chart {
    Repository {
        url: Url,
        name: String,
        version: String,
    },
    /// `reference` is `HOST/PATH`, with no scheme or tag.
    Oci {
        reference: String,
        version: String,
    },
    /// A folder or a `.tgz`.
    Local(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum HostNeed {
    NfsClient,
    Iscsi,
}

/// Where local-path storage keeps its volumes on a node. `down` leaves it unless told to destroy data.
pub const VOLUME_FOLDER: &str = "/var/lib/homelab-volumes";
