//! Where the API server keeps each kind.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;
use tokio::sync::Mutex;
use topology::apps::Identity;

use super::Api;
use crate::object::{Fields, Object, identity_in};

#[derive(Debug, Clone)]
pub(crate) struct Kind {
    pub api_version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    namespaced: bool,
}

/// What typed blocks make. These need no discovery, and are always searched for the lab's objects.
pub(crate) static TYPED_KINDS: [Kind; 15] = [
    Kind::NAMESPACE,
    Kind::VOLUME,
    Kind::CLAIM,
    Kind::SECRET,
    Kind::core("ConfigMap", "configmaps"),
    Kind::core("ResourceQuota", "resourcequotas"),
    Kind::core("Service", "services"),
    Kind::core("ServiceAccount", "serviceaccounts"),
    Kind::known("apps/v1", "DaemonSet", "daemonsets", true),
    Kind::known("apps/v1", "Deployment", "deployments", true),
    Kind::known("apps/v1", "StatefulSet", "statefulsets", true),
    Kind::known("batch/v1", "CronJob", "cronjobs", true),
    Kind::known("batch/v1", "Job", "jobs", true),
    Kind::known("networking.k8s.io/v1", "Ingress", "ingresses", true),
    Kind::known("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", true),
];

impl Kind {
    pub const NAMESPACE: Self = Self::known("v1", "Namespace", "namespaces", false);
    pub const VOLUME: Self = Self::known("v1", "PersistentVolume", "persistentvolumes", false);
    pub const DEFINITION: Self =
        Self::known("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false);
    pub const CLAIM: Self = Self::core("PersistentVolumeClaim", "persistentvolumeclaims");
    pub const SECRET: Self = Self::core("Secret", "secrets");

    pub const fn core(name: &'static str, plural: &'static str) -> Self {
        Self::known("v1", name, plural, true)
    }

    pub const fn known(api_version: &'static str, name: &'static str, plural: &'static str, namespaced: bool) -> Self {
        let (api_version, name, plural) = (Cow::Borrowed(api_version), Cow::Borrowed(name), Cow::Borrowed(plural));
        Self { api_version, name, plural, namespaced }
    }

    pub(super) fn typed(api_version: &str, name: &str) -> Option<&'static Self> {
        TYPED_KINDS.iter().find(|kind| kind.name == name && kind.api_version == api_version)
    }

    pub(super) fn url(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", root(&self.api_version), self.plural),
            _ => format!("{}/namespaces/{}/{}", root(&self.api_version), segment(namespace), self.plural),
        }
    }

    pub(super) fn url_of(&self, id: &Identity) -> String {
        format!("{}/{}", self.url(&id.namespace), segment(&id.name))
    }
}

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

fn segment(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// The kinds of each API version that has been asked about.
#[derive(Default)]
pub(super) struct Discovered(Mutex<HashMap<String, Vec<Kind>>>);

impl Api {
    /// `None` if the cluster does not serve it.
    pub async fn kind(&self, api_version: &str, name: &str) -> Result<Option<Kind>> {
        if let Some(kind) = Kind::typed(api_version, name) {
            return Ok(Some(kind.clone()));
        }
        let mut discovered = self.discovered.0.lock().await;
        if !discovered.contains_key(api_version) {
            let list = self.read(&root(api_version)).await.with_context(|| format!("cannot discover {api_version}"))?;
            let list = list.unwrap_or_default();
            let resources = list.items("/resources").iter().filter(|resource| !resource.text("/name").contains('/'));
            let kinds = resources.map(|resource| Kind {
                api_version: api_version.to_owned().into(),
                name: resource.text("/kind").to_owned().into(),
                plural: resource.text("/name").to_owned().into(),
                namespaced: resource.at("/namespaced") == true,
            });
            discovered.insert(api_version.to_owned(), kinds.collect());
        }
        Ok(discovered.get(api_version).into_iter().flatten().find(|kind| kind.name == name).cloned())
    }

    pub async fn kind_of(&self, object: &Object) -> Result<Option<Kind>> {
        self.kind(object.api_version(), &object.id.kind).await
    }

    pub(super) async fn served(&self, object: &Object) -> Result<Kind> {
        let missing = || format!("the cluster has no kind {} in {}", object.id.kind, object.api_version());
        self.kind_of(object).await?.with_context(missing)
    }

    /// For when a CRD may have arrived.
    pub async fn forget_kinds(&self) {
        self.discovered.0.lock().await.clear();
    }

    /// Settles the namespace: its own, `fallback`, or none for a cluster-wide kind.
    pub async fn locate(&self, mut body: Value, fallback: &str) -> Result<Object> {
        let id = identity_in(&body, fallback);
        let whole = ["/apiVersion", "/kind", "/metadata/name"].iter().all(|field| !body.text(field).is_empty());
        ensure!(whole, "every object needs an apiVersion, a kind and a metadata.name; one has only \"{id}\"");
        let kind = self.kind(body.text("/apiVersion"), &id.kind).await?;
        if !kind.map_or(!id.namespace.is_empty(), |kind| kind.namespaced) {
            body.unset(&["metadata", "namespace"]);
        } else if body.text("/metadata/namespace").is_empty() {
            body.set(&["metadata", "namespace"], fallback);
        }
        Ok(Object::new(body))
    }
}
