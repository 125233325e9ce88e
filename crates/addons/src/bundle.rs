//! Objects that are applied together, and the marks that they get on the way.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use topology::apps::{BlockId, Content, Identity, Release};

use crate::mark;
use crate::object::{Fields, Object, identity_in};
use crate::session::{Session, spelled_out};

pub(crate) struct Bundle<'a> {
    pub block: &'a BlockId,
    pub origin: Origin<'a>,
    pub bodies: Vec<Value>,
    namespace: &'a str,
    /// The place in `bodies` of each Secret and ConfigMap.
    configs: BTreeMap<Identity, usize>,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Lab,
    Templates(&'a Release),
    /// A chart's `crds/`, which Helm does not count as part of the release.
    Crds,
}

impl<'a> Bundle<'a> {
    pub fn new(block: &'a BlockId, origin: Origin<'a>, namespace: &'a str, mut bodies: Vec<Value>) -> Self {
        let mut configs = BTreeMap::new();
        for (place, body) in bodies.iter_mut().enumerate() {
            normalize(body);
            let id = identity_in(body, namespace);
            if id.is("Secret") || id.is("ConfigMap") {
                configs.insert(id, place);
            }
        }
        Self { block, origin, bodies, namespace, configs }
    }

    pub fn of_templates(block: &'a BlockId, release: &'a Release, bodies: Vec<Value>) -> Self {
        Self::new(block, Origin::Templates(release), release.namespace.as_str(), bodies)
    }

    /// The objects that the block spells out. For a release, those are its custom resources.
    pub async fn of_block(session: &Session<'_>, block: &'a BlockId, content: &'a Content) -> Result<Self> {
        let (bodies, namespace) = spelled_out(content);
        let mut filled = Vec::new();
        for body in bodies {
            filled.push(with_secrets(session, content, body).await?);
        }
        Ok(Self::new(block, Origin::Lab, namespace, filled))
    }

    pub fn manager(&self) -> &'static str {
        match self.origin {
            Origin::Lab => mark::LAB_MANAGER,
            Origin::Templates(_) | Origin::Crds => mark::HELM_MANAGER,
        }
    }

    /// One of `bodies`, as it is to be applied.
    pub async fn stamp(&self, session: &Session<'_>, body: &Value) -> Result<Object> {
        let mut object = session.api.locate(body.clone(), self.namespace).await?;
        if let Origin::Templates(release) = self.origin {
            object.body.set(&["metadata", "labels", "app.kubernetes.io/managed-by"], "Helm");
            object.body.set(&["metadata", "annotations", mark::RELEASE_NAME], release.name.as_str());
            object.body.set(&["metadata", "annotations", mark::RELEASE_NAMESPACE], release.namespace.as_str());
            // The chart adds its fields to a namespace that has a block, and the marks of that block stand.
            if object.id.is("Namespace") && session.index.declared.contains(&object.id) {
                return Ok(object);
            }
        }
        if let Some(digest) = self.config_digest(session, &object).await? {
            object.body.set(&["metadata", "annotations", mark::CONFIG], digest);
        }
        object.body.set(&["metadata", "labels", mark::OWNER], session.owner());
        object.body.set(&["metadata", "annotations", mark::BLOCK], self.block.as_str());
        let digest = session.ledger.digest(&object.body);
        object.body.set(&["metadata", "annotations", mark::DIGEST], digest);
        Ok(object)
    }

    pub async fn stamp_all(&self, session: &Session<'_>) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for body in &self.bodies {
            objects.push(self.stamp(session, body).await?);
        }
        Ok(objects)
    }

    async fn config_digest(&self, session: &Session<'_>, workload: &Object) -> Result<Option<String>> {
        let mut contents = Vec::new();
        for id in configs_used(workload) {
            let body = match (self.configs.get(&id), session.index.configs.get(&id)) {
                (Some(place), _) => self.bodies.get(*place).cloned(),
                (None, Some((block, place))) => {
                    let content = &session.lab.apps.blocks.get(block).context("a block is gone")?.content;
                    let body = spelled_out(content).0.get(*place).context("an object is gone")?;
                    Some(with_secrets(session, content, body).await?)
                }
                (None, None) => None,
            };
            contents.extend(body.map(|mut body| {
                normalize(&mut body);
                json!([id.to_string(), body.at("/data"), body.at("/binaryData")])
            }));
        }
        Ok((!contents.is_empty()).then(|| session.ledger.digest(&contents)))
    }
}

async fn with_secrets(session: &Session<'_>, content: &Content, body: &Value) -> Result<Value> {
    let mut body = body.clone();
    if let Content::Secret(secret) = content {
        for (key, source) in &secret.sources {
            let value = session.secret(source).await?;
            let encoded = value.map(|value| BASE64_STANDARD.encode(value.expose_secret()));
            body.set(&["data", key], encoded.unwrap_or_default());
        }
    }
    Ok(body)
}

/// Leaves the body in the form that the API server gives back, without what only the server may set.
fn normalize(body: &mut Value) {
    body.unset(&["status"]);
    for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
        body.unset(&["metadata", field]);
    }
    if Identity::of(body).is("Secret") && body.entries("/stringData").all(|(_, value)| value.is_string()) {
        for (key, value) in body.unset(&["stringData"]).unwrap_or_default().entries("") {
            body.set(&["data", key], BASE64_STANDARD.encode(value.text("")));
        }
    }
}

/// The Secrets and ConfigMaps that a workload's pods read when they start.
pub(crate) fn configs_used(workload: &Object) -> BTreeSet<Identity> {
    const REFERENCES: [(&str, &str); 7] = [
        ("Secret", "/secret/secretName"),
        ("Secret", "/secret/name"),
        ("Secret", "/secretRef/name"),
        ("Secret", "/valueFrom/secretKeyRef/name"),
        ("ConfigMap", "/configMap/name"),
        ("ConfigMap", "/configMapRef/name"),
        ("ConfigMap", "/valueFrom/configMapKeyRef/name"),
    ];
    if !workload.rolls() {
        return BTreeSet::new();
    }
    let pod = workload.pod_spec();
    let volumes = pod.items("/volumes");
    let projected = volumes.iter().flat_map(|volume| volume.items("/projected/sources"));
    let containers = pod.items("/initContainers").iter().chain(pod.items("/containers"));
    let env = containers.flat_map(|container| container.items("/env").iter().chain(container.items("/envFrom")));
    let named = volumes
        .iter()
        .chain(projected)
        .chain(env)
        .flat_map(|user| REFERENCES.iter().filter_map(|(kind, pointer)| Some((*kind, user.at(pointer).as_str()?))));
    named.map(|(kind, name)| Identity::builtin(kind, &workload.id.namespace, name)).collect()
}
