//! The built-in addons, which are the data files in `catalog/`.
//!
//! In an entry, `"${name}"` stands for a variable: a setting of `[addon.NAME]`, or a fact about the lab.
//! `[with.name]` applies where that variable is set and not false, and `[without.name]` where it is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::HostNeed;
use super::draft::{Feature, Role};
use crate::Passthrough;

macro_rules! files {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("../../catalog/", $name)))),+] };
}

const FILES: &[(&str, &str)] = files![
    "argo-cd.toml",
    "calico-crds.toml",
    "calico.toml",
    "cert-manager.toml",
    "cilium.toml",
    "cloudnative-pg.toml",
    "csi-driver-nfs.toml",
    "flannel.toml",
    "kube-network-policies.toml",
    "kube-network-policies.yaml",
    "kube-prometheus-stack.toml",
    "local-path.toml",
    "longhorn.toml",
    "metallb.toml",
    "metrics-server.toml",
    "traefik.toml",
];

#[allow(clippy::expect_used, reason = "the files are part of the program, and a test reads each")]
pub static ENTRIES: LazyLock<BTreeMap<&str, Entry>> = LazyLock::new(|| {
    let entries = FILES.iter().filter_map(|(file, text)| Some((file.strip_suffix(".toml")?, text)));
    entries.map(|(name, text)| (name, toml::from_str(text).expect("a catalog entry is valid"))).collect()
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub namespace: crate::Name,
    pub repo: Option<Url>,
    #[serde(default)]
    pub chart: String,
    pub version: String,
    /// A file of objects, in place of a chart.
    objects: Option<String>,
    /// The entry that brings this one along, and comes after it.
    pub part_of: Option<String>,
    #[serde(default)]
    pub provides: Vec<Role>,
    /// It comes after whatever provides these.
    #[serde(default)]
    pub uses: Vec<Role>,
    #[serde(default)]
    api_groups: Vec<String>,
    storage_class: Option<String>,
    ingress_class: Option<String>,
    #[serde(default)]
    pub host_needs: Vec<HostNeed>,
    pub timeout_seconds: Option<u64>,
    /// The keys of `[addon.NAME]` that are this entry's own, and their defaults.
    #[serde(default)]
    pub settings: Vec<String>,
    #[serde(default)]
    pub defaults: Passthrough,
    #[serde(default)]
    values: Passthrough,
    #[serde(default)]
    with: BTreeMap<String, Part>,
    #[serde(default)]
    without: BTreeMap<String, Part>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    storage_class: Option<String>,
    #[serde(default)]
    values: Passthrough,
    #[serde(default)]
    resources: Vec<Value>,
}

impl Entry {
    fn parts<'a>(&'a self, variables: &'a Passthrough) -> impl Iterator<Item = &'a Part> {
        let is_set = |name: &String| variables.get(name).is_some_and(|value| !value.is_null() && value != false);
        let with = self.with.iter().filter(move |(name, _)| is_set(name));
        with.chain(self.without.iter().filter(move |(name, _)| !is_set(name))).map(|(_, part)| part)
    }

    pub fn objects_text(&self) -> Option<&'static str> {
        FILES.iter().find(|(file, _)| Some(*file) == self.objects.as_deref()).map(|(_, text)| *text)
    }

    pub fn values(&self, variables: &Passthrough) -> Vec<Passthrough> {
        let layers = std::iter::once(&self.values).chain(self.parts(variables).map(|part| &part.values));
        layers.filter(|layer| !layer.is_empty()).map(|layer| fill_table(layer, variables)).collect()
    }

    pub fn resources(&self, variables: &Passthrough) -> Vec<Value> {
        self.parts(variables).flat_map(|part| &part.resources).map(|object| fill(object, variables)).collect()
    }

    pub fn storage_class(&self, variables: &Passthrough) -> Option<String> {
        self.storage_class.clone().or_else(|| self.parts(variables).find_map(|part| part.storage_class.clone()))
    }

    /// What its chart provides, whatever the values.
    pub fn features(&self) -> BTreeSet<Feature> {
        let groups = self.api_groups.iter().cloned().map(Feature::ApiGroup);
        let classes =
            self.ingress_class.iter().flat_map(|class| [Some(class.clone()), None].map(Feature::IngressClass));
        let storage = self.storage_class.iter().map(|class| Feature::StorageClass(Some(class.clone())));
        let balancer = self.provides.iter().filter(|role| **role == Role::LoadBalancer).copied().map(Feature::Role);
        groups.chain(classes).chain(storage).chain(balancer).collect()
    }
}

/// A `[helm]` block that installs a chart of the catalog provides what the entry would.
pub fn features_of_chart(name: &str) -> BTreeSet<Feature> {
    let entry = ENTRIES.values().find(|entry| !name.is_empty() && entry.chart.rsplit('/').next() == Some(name));
    entry.map(Entry::features).unwrap_or_default()
}

pub fn fill_table(table: &Passthrough, variables: &Passthrough) -> Passthrough {
    table.iter().map(|(key, value)| (key.clone(), fill(value, variables))).collect()
}

pub fn fill(value: &Value, variables: &Passthrough) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| fill(item, variables)).collect(),
        Value::Object(table) => fill_table(table, variables).into(),
        Value::String(text) => {
            let variable = text.strip_suffix('}').and_then(|text| text.split_once("${"));
            match variable.and_then(|(before, name)| Some((before, variables.get(name)?))) {
                Some(("", value)) => value.clone(),
                Some((before, value)) => format!("{before}{}", super::object::plain(value)).into(),
                None => value.clone(),
            }
        }
        other => other.clone(),
    }
}
