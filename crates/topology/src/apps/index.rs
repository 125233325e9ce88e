//! Finds the lab's objects by name and by label, and the blocks that provide things.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde_json::Value;

use super::BlockId;
use super::draft::{Body, Draft, Feature, Object, Warning};
use super::object::{Identity, Labels, labels, pod_template, text};
use crate::read::Report;

/// An object and its block.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub draft: &'a Draft,
    pub object: &'a Object,
}

impl<'a> Found<'a> {
    pub fn namespace(&self) -> &'a str {
        &self.object.identity.namespace
    }

    pub fn name(&self) -> &'a str {
        &self.object.identity.name
    }

    pub fn is_external(&self) -> bool {
        matches!(self.draft.body, Body::External)
    }

    pub fn pod_template(&self) -> Option<&'a Value> {
        pod_template(&self.object.identity, &self.object.value)
    }

    /// `at` is some keys of the block, and the value to point at under them.
    pub fn error(&self, at: (&[&str], &str), cause: impl fmt::Display, report: &mut Report) {
        let (place, message) = self.draft.locate(self.object, at, cause);
        report.error(&place, message);
    }
}

pub struct Index<'a> {
    pub drafts: BTreeMap<&'a BlockId, &'a Draft>,
    objects: HashMap<&'a Identity, Found<'a>>,
    /// What runs pods, and their labels, under each namespace, label key and value.
    pods: HashMap<(&'a str, String, String), Vec<Found<'a>>>,
    providers: BTreeMap<Feature, &'a Draft>,
}

impl<'a> Index<'a> {
    /// Of two objects with one identity, it keeps the first.
    pub fn new(drafts: &'a [Draft]) -> Self {
        let by_id = drafts.iter().map(|draft| (&draft.id, draft)).collect();
        let mut index =
            Self { drafts: by_id, objects: HashMap::new(), pods: HashMap::new(), providers: BTreeMap::new() };
        for found in all(drafts) {
            index.objects.entry(&found.object.identity).or_insert(found);
            for (key, value) in found.pod_template().map(|pod| labels(pod, "/metadata/labels")).unwrap_or_default() {
                index.pods.entry((found.namespace(), key, value)).or_default().push(found);
            }
        }
        for draft in drafts {
            for feature in features(draft) {
                index.providers.entry(feature).or_insert(draft);
            }
        }
        index
    }

    pub fn get(&self, identity: &Identity) -> Option<Found<'a>> {
        self.objects.get(identity).copied()
    }

    pub fn builtin(&self, kind: &str, namespace: &str, name: &str) -> Option<Found<'a>> {
        self.get(&Identity::builtin(kind, namespace, name))
    }

    pub fn provider(&self, feature: &Feature) -> Option<&'a Draft> {
        self.providers.get(feature).copied()
    }

    pub fn storage_providers(&self) -> impl Iterator<Item = &'a Draft> {
        let classes = self.providers.range(Feature::StorageClass(None)..Feature::IngressClass(None));
        classes.map(|(_, draft)| *draft)
    }

    /// What runs the pods of a namespace that have all these labels.
    pub fn selected(&self, namespace: &'a str, selector: &Labels) -> impl Iterator<Item = Found<'a>> {
        let with = |(key, value): (&String, &String)| self.pods.get(&(namespace, key.clone(), value.clone()));
        let fewest = selector.iter().map(with).min_by_key(|found| found.map_or(0, Vec::len)).flatten();
        fewest
            .into_iter()
            .flatten()
            .copied()
            .filter(|found| found.pod_template().is_some_and(|pod| has_labels(pod, selector)))
    }

    /// Whether a `[namespace]` block closes this namespace.
    pub fn denies(&self, namespace: &str) -> bool {
        self.builtin("NetworkPolicy", namespace, "default-deny").is_some_and(|it| it.draft.id.kind() == "namespace")
    }

    /// Warns, unless the block or its namespace allows it.
    pub fn warn(
        &self,
        found: Found<'_>,
        warning: Warning,
        at: (&[&str], &str),
        cause: impl fmt::Display,
        report: &mut Report,
    ) {
        let namespace = self.builtin("Namespace", "", found.namespace()).filter(|it| it.draft.id.kind() == "namespace");
        if !found.draft.allow.contains(&warning) && !namespace.is_some_and(|it| it.draft.allow.contains(&warning)) {
            let (place, message) = found.draft.locate(found.object, at, cause);
            report.warn(&place, warning.as_str(), message);
        }
    }
}

pub fn has_labels(pod: &Value, selector: &Labels) -> bool {
    let labels = labels(pod, "/metadata/labels");
    selector.iter().all(|(key, value)| labels.get(key) == Some(value))
}

pub fn objects(draft: &Draft) -> impl Iterator<Item = Found<'_>> {
    draft.objects.iter().map(move |object| Found { draft, object })
}

pub fn all(drafts: &[Draft]) -> impl Iterator<Item = Found<'_>> {
    drafts.iter().flat_map(objects)
}

/// What a block says that it provides, and what its objects do.
pub fn features(draft: &Draft) -> BTreeSet<Feature> {
    let mut features = draft.provides.clone();
    for Object { identity, value, .. } in &draft.objects {
        let names = |annotation: &str| {
            let is_default = text(value, &format!("/metadata/annotations/{annotation}~1is-default-class")) == "true";
            [Some(identity.name.clone())].into_iter().chain(is_default.then_some(None))
        };
        if identity.is("StorageClass") {
            features.extend(names("storageclass.kubernetes.io").map(Feature::StorageClass));
        } else if identity.is("IngressClass") {
            features.extend(names("ingressclass.kubernetes.io").map(Feature::IngressClass));
        } else if identity.is("CustomResourceDefinition") {
            features.insert(Feature::ApiGroup(text(value, "/spec/group").to_owned()));
        }
    }
    features
}
