//! Kubernetes objects, held as plain values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Map, Value, json};
use topology::apps::Identity;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Object {
    #[serde(skip)]
    pub id: Identity,
    pub body: Value,
}

impl Object {
    /// For a body whose namespace is settled: it has none only if its kind is cluster-wide.
    pub fn new(body: Value) -> Self {
        let id = Identity { namespace: body.text("/metadata/namespace").to_owned(), ..Identity::of(&body) };
        Self { id, body }
    }

    /// Enough to find an object by.
    pub fn named(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let mut body = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } });
        if !namespace.is_empty() {
            body.set(&["metadata", "namespace"], namespace);
        }
        Self::new(body)
    }

    pub fn api_version(&self) -> &str {
        self.body.text("/apiVersion")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.body.at("/metadata/labels").get(key)?.as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.body.at("/metadata/annotations").get(key)?.as_str()
    }

    pub fn uid(&self) -> &str {
        self.body.text("/metadata/uid")
    }

    pub fn is_terminating(&self) -> bool {
        !self.body.at("/metadata/deletionTimestamp").is_null()
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        self.body.items("/status/conditions").iter().find(|condition| condition.text("/type") == kind)
    }

    pub fn has_condition(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.text("/status") == "True")
    }

    /// One value of a Secret.
    pub fn secret_value(&self, key: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.body.at("/data").get(key)?.as_str()?).ok()
    }

    /// Whether a change to its pod template replaces its pods.
    pub fn rolls(&self) -> bool {
        ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| self.id.is(kind))
    }

    pub fn pod_spec(&self) -> &Value {
        let places = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
        let places = if self.id.is("Pod") { &["/spec"][..] } else { &places };
        places.iter().find_map(|place| self.body.pointer(place)).unwrap_or(&Value::Null)
    }

    /// The claims that its pods mount by name.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        let volumes = self.pod_spec().items("/volumes").iter();
        volumes.filter_map(|volume| volume.at("/persistentVolumeClaim/claimName").as_str())
    }
}

/// The body's identity if it lands in `namespace` for want of its own. A custom kind is taken to be namespaced.
pub(crate) fn identity_in(body: &Value, namespace: &str) -> Identity {
    let id = Identity::of(body);
    match body.text("/metadata/namespace") {
        "" => Identity::new(&id.group, &id.kind, namespace, &id.name),
        _ => id,
    }
}

pub(crate) fn is_custom(id: &Identity) -> bool {
    id.group.contains('.') && !id.group.ends_with(".k8s.io")
}

/// Reading and writing by path, where a missing or misshapen part is no error.
pub(crate) trait Fields {
    fn at(&self, pointer: &str) -> &Value;
    fn set(&mut self, path: &[impl AsRef<str>], value: impl Into<Value>);
    fn unset(&mut self, path: &[impl AsRef<str>]) -> Option<Value>;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> i64 {
        self.at(pointer).as_i64().unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self, pointer: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(pointer).as_object().into_iter().flatten()
    }
}

impl Fields for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn set(&mut self, path: &[impl AsRef<str>], value: impl Into<Value>) {
        let place = path.iter().fold(self, |place, key| {
            if !place.is_object() {
                *place = Map::new().into();
            }
            &mut place[key.as_ref()]
        });
        *place = value.into();
    }

    fn unset(&mut self, path: &[impl AsRef<str>]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(self, |place, key| match place {
            Value::Array(items) => items.get_mut(key.as_ref().parse::<usize>().ok()?),
            other => other.get_mut(key.as_ref()),
        })?;
        parent.as_object_mut()?.remove(last.as_ref())
    }
}

/// Tables merge; anything else, null included, replaces what was there.
pub(crate) fn merge(target: &mut Value, layer: &Value) {
    match (target, layer) {
        (Value::Object(target), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, layer) => *target = layer.clone(),
    }
}
