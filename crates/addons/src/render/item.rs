//! What there is to render, in the order in which it applies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};
use serde_json::Value;
use topology::apps::{Apps, Content, Identity, Release};

#[derive(Default)]
pub struct Contents<'a> {
    pub objects: Vec<Object<'a>>,
    pub secrets: Vec<Secret<'a>>,
    pub releases: Vec<Chart<'a>>,
}

pub struct Object<'a> {
    pub identity: Identity,
    pub object: &'a Value,
    /// Whatever it needs, but for a volume, has a lower wave.
    pub wave: usize,
}

/// A Secret without its values.
pub struct Secret<'a> {
    pub identity: Identity,
    pub keys: Vec<&'a str>,
    pub object: Value,
}

pub struct Chart<'a> {
    pub release: &'a Release,
    pub wave: usize,
}

impl<'a> Contents<'a> {
    pub fn of(apps: &'a Apps) -> Self {
        let mut contents = Self::default();
        let blocks = apps.in_order();
        let mut first_users = BTreeMap::new();
        for (depth, _, block) in blocks.iter().rev() {
            first_users.extend(block.needs.iter().map(|need| (need, *depth)));
        }
        let last = blocks.last().map_or(0, |(depth, ..)| *depth);
        for (depth, id, block) in blocks {
            // A claim may not bind before its first pod is there, so a wave of its own would never end.
            let depth = if id.kind() == "volume" { first_users.get(id).copied().unwrap_or(last) } else { depth };
            // The odd waves are for operators' resources.
            let wave = depth * 2;
            match &block.content {
                Content::Objects(objects) => contents.add(objects, wave),
                Content::Secret(secret) => contents.secrets.push(Secret {
                    identity: Identity::of(&secret.object),
                    keys: secret.sources.keys().map(String::as_str).collect(),
                    object: secret.object.clone(),
                }),
                Content::Release(release) => {
                    contents.releases.push(Chart { release, wave });
                    contents.add(release.resources.as_deref().unwrap_or_default(), wave + 1);
                }
            }
        }
        contents
    }

    fn add(&mut self, objects: &'a [Value], wave: usize) {
        const VALUES: [&str; 2] = ["data", "stringData"];
        for object in objects {
            let identity = Identity::of(object);
            let tables = VALUES.iter().filter_map(|field| object.get(field)?.as_object());
            let keys: Vec<_> = tables.flat_map(|table| table.keys().map(String::as_str)).collect();
            if identity.is("Secret") && !keys.is_empty() {
                let mut object = object.clone();
                if let Some(fields) = object.as_object_mut() {
                    fields.retain(|field, _| !VALUES.contains(&field.as_str()));
                }
                // An exported Secret repeats its values here.
                if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
                    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
                }
                self.secrets.push(Secret { identity, keys, object });
            } else {
                self.objects.push(Object { identity, object, wave });
            }
        }
    }
}

/// Gives out `kind-name.yaml`, with the namespace and then a number added where that is taken.
#[derive(Default)]
pub struct FileNames {
    taken: BTreeSet<String>,
    clashes: BTreeMap<String, usize>,
}

impl FileNames {
    pub fn of(&mut self, identity: &Identity) -> String {
        // A name can be 253 characters long, and a file's name hardly more.
        const LONGEST: usize = 160;
        let safe = |text: &str| -> String {
            let safe = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
            text.chars().take(LONGEST).map(safe).collect()
        };
        let short = safe(&format!("{}-{}", identity.kind, identity.name));
        let long = format!("{short}.{}", safe(&identity.namespace));
        let mut stem = if self.taken.contains(&short) { long.clone() } else { short };
        while !self.taken.insert(stem.clone()) {
            let clashes = self.clashes.entry(long.clone()).or_insert(1);
            *clashes += 1;
            stem = format!("{long}.{clashes}");
        }
        format!("{stem}.yaml")
    }
}

/// Puts the fields that say what an object is first, where people look for them.
struct Readable<'a>(&'a Value);

impl Serialize for Readable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Value::Object(fields) = self.0 else { return self.0.serialize(serializer) };
        let mut fields: Vec<_> = fields.iter().collect();
        fields.sort_by_key(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
        serializer.collect_map(fields)
    }
}

pub fn yaml(value: &Value) -> Result<String> {
    // A folded line is harder to search and to compare.
    let options = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(&Readable(value), options).context("cannot write an object as YAML")
}

/// Each note as one line of comment, whatever it holds.
pub fn comment(notes: &[String]) -> String {
    let breaks_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    notes.iter().map(|note| format!("# {}\n", note.replace(breaks_line, " "))).collect()
}
