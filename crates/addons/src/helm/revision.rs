//! One revision of a release, in the JSON form that Helm prints and stores.

use anyhow::{Context as _, Result};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::object::Fields;

pub(crate) struct Revision {
    pub json: Value,
    /// The objects of its manifest.
    pub bodies: Vec<Value>,
    /// The objects of each of its hooks.
    pub hook_bodies: Vec<Vec<Value>>,
}

impl Revision {
    pub fn parse(json: Value) -> Result<Self> {
        let bodies = objects_in(json.text("/manifest"))?;
        let hook_bodies = json.items("/hooks").iter().map(|hook| objects_in(hook.text("/manifest")));
        Ok(Self { bodies, hook_bodies: hook_bodies.collect::<Result<_>>()?, json })
    }

    pub fn number(&self) -> i64 {
        self.json.number("/version")
    }

    pub fn status(&self) -> &str {
        self.json.text("/info/status")
    }

    pub fn set_status(&mut self, status: &str, description: &str) {
        self.json.set(&["info", "status"], status);
        self.json.set(&["info", "description"], description);
    }

    pub fn chart(&self) -> String {
        format!("{} {}", self.json.text("/chart/metadata/name"), self.json.text("/chart/metadata/version"))
    }

    pub fn has_values_of(&self, other: &Self) -> bool {
        self.json.entries("/config").count() == other.json.entries("/config").count()
            && self.json.entries("/config").all(|(key, value)| other.json.at("/config").get(key) == Some(value))
    }

    /// Whether deploying it over `other` would change nothing.
    pub fn repeats(&self, other: &Self) -> bool {
        self.bodies == other.bodies
            && self.hook_bodies == other.hook_bodies
            && self.has_values_of(other)
            && self.chart() == other.chart()
    }

    /// The places in `hooks` of those that run at `event`, in the order that they run.
    pub fn hooks_at(&self, event: &str) -> Vec<(usize, &Value)> {
        let hooks = self.json.items("/hooks").iter().enumerate();
        let mut hooks: Vec<_> = hooks.filter(|(_, hook)| hook.items("/events").iter().any(|at| at == event)).collect();
        hooks.sort_by_key(|(_, hook)| (hook.number("/weight"), hook.text("/name")));
        hooks
    }

    /// Such as `pre-upgrade hook Job migrate`.
    pub fn describe_hooks(&self, events: [&str; 2]) -> Vec<String> {
        let hooks =
            events.into_iter().flat_map(|event| self.hooks_at(event).into_iter().map(move |(_, hook)| (event, hook)));
        hooks.map(|(event, hook)| format!("{event} hook {} {}", hook.text("/kind"), hook.text("/name"))).collect()
    }

    /// Brings the manifests in `json` in line with edited bodies.
    pub fn rewrite_manifests(&mut self) -> Result<()> {
        self.json.set(&["manifest"], manifest_of(&self.bodies)?);
        let hooks = self.json.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten();
        for (hook, bodies) in hooks.zip(&self.hook_bodies) {
            hook.set(&["manifest"], manifest_of(bodies)?);
        }
        Ok(())
    }
}

/// Reads YAML as Helm's Go parser does.
pub(crate) fn objects_in(manifest: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_depth: 128,
            max_events: 20_000_000,
            max_nodes: 10_000_000,
        },
    };
    let documents: Vec<Value> =
        serde_saphyr::from_str_multiple_with_options(manifest, options).context("the chart's YAML cannot be read")?;
    let objects = documents.into_iter().flat_map(|document| match document.get("items") {
        Some(items) if document.text("/kind").ends_with("List") => items.items("").to_vec(),
        _ => vec![document],
    });
    Ok(objects.filter(|object| object.entries("").next().is_some()).collect())
}

fn manifest_of(bodies: &[Value]) -> Result<String> {
    bodies.iter().map(|body| Ok(format!("---\n{}", serde_saphyr::to_string(body)?))).collect()
}
