//! What observing a cluster and running a step on it both work with.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use plan::Context;
use secrecy::SecretSlice;
use tokio::time::Instant;
use topology::Lab;
use topology::apps::{BlockId, Content, Identity, SecretSource};

use crate::api::{Api, Ledger};
use crate::object::identity_in;
use crate::{Cluster, Workspace};

pub(crate) struct Session<'a> {
    pub lab: &'a Lab,
    pub workspace: &'a Workspace,
    pub cluster: &'a Cluster,
    pub context: &'a Context,
    pub index: &'a Index,
    pub api: Api,
    pub ledger: Arc<Ledger>,
    pub purpose: Purpose,
    pub started: Instant,
    /// How long after the start every wait gives up.
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Observe,
    Apply,
}

impl Session<'_> {
    /// `None` while observing, for a value that has yet to be generated.
    pub async fn secret(&self, source: &SecretSource) -> Result<Option<SecretSlice<u8>>> {
        match self.purpose {
            Purpose::Observe => self.workspace.secrets.peek(source).await,
            Purpose::Apply => self.workspace.secrets.resolve(source).await.map(Some),
        }
    }

    pub fn status(&self, text: &str) {
        self.context.status(self.workspace.secrets.redact(text));
    }

    pub fn owner(&self) -> &str {
        self.cluster.owner.id.as_str()
    }
}

/// The objects that the lab spells out, as against those that charts render.
#[derive(Debug, Default)]
pub(crate) struct Index {
    pub declared: Declared,
    /// Each Secret and ConfigMap, by its block and its place among the block's objects.
    pub configs: HashMap<Identity, (BlockId, usize)>,
}

impl Index {
    pub fn of(lab: &Lab) -> Self {
        let mut index = Self::default();
        for (block_id, block) in &lab.apps.blocks {
            let (bodies, namespace) = spelled_out(&block.content);
            for (place, body) in bodies.iter().enumerate() {
                let id = identity_in(body, namespace);
                if id.is("Secret") || id.is("ConfigMap") {
                    index.configs.insert(id.clone(), (block_id.clone(), place));
                }
                index.declared.insert(id);
            }
        }
        index
    }
}

/// A block's own objects, and the namespace of those that name none. A `[secret]` lacks its data here.
pub(crate) fn spelled_out(content: &Content) -> (&[serde_json::Value], &str) {
    match content {
        Content::Objects(objects) => (objects, "default"),
        Content::Secret(secret) => (std::slice::from_ref(&secret.object), "default"),
        Content::Release(release) => (release.resources.as_deref().unwrap_or_default(), release.namespace.as_str()),
    }
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Declared(HashSet<Identity>);

impl Declared {
    /// Only the cluster knows whether a custom kind has namespaces, so both readings count.
    pub fn insert(&mut self, id: Identity) {
        self.0.insert(Identity { namespace: String::new(), ..id.clone() });
        self.0.insert(id);
    }

    pub fn contains(&self, id: &Identity) -> bool {
        self.0.contains(id)
    }
}
