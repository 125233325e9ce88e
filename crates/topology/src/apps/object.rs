//! Reading Kubernetes objects that are held as plain values.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

pub type Labels = BTreeMap<String, String>;

/// The built-in kinds, and those of the catalog, that have no namespace.
const CLUSTER_WIDE: &[&str] = &[
    "APIService",
    "CSIDriver",
    "ClusterIssuer",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

/// What makes two objects the same one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-wide kind.
    pub namespace: String,
    pub name: String,
}

impl Identity {
    pub fn of(object: &Value) -> Self {
        let group = text(object, "/apiVersion").rsplit_once('/').map_or("", |(group, _)| group);
        Self::new(group, text(object, "/kind"), text(object, "/metadata/namespace"), text(object, "/metadata/name"))
    }

    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let namespace = match namespace {
            _ if CLUSTER_WIDE.contains(&kind) => "",
            "" => "default",
            named => named,
        };
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// An object of a built-in kind.
    pub fn builtin(kind: &str, namespace: &str, name: &str) -> Self {
        Self::new(group_of(kind), kind, namespace, name)
    }

    pub fn is_custom(&self) -> bool {
        self.group.contains('.') && !self.group.ends_with(".k8s.io")
    }

    /// Whether it is of this built-in kind, and not a custom kind of the same name.
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind && self.group == group_of(kind)
    }
}

fn group_of(kind: &str) -> &'static str {
    match kind {
        "Ingress" | "IngressClass" | "NetworkPolicy" => "networking.k8s.io",
        "StorageClass" => "storage.k8s.io",
        "CustomResourceDefinition" => "apiextensions.k8s.io",
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => "apps",
        "Job" | "CronJob" => "batch",
        _ => "",
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// What is at a JSON pointer, or null.
pub(super) fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

pub(super) fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    at(value, pointer).as_str().unwrap_or_default()
}

pub(super) fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    at(value, pointer).as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn labels(value: &Value, pointer: &str) -> Labels {
    let entries = at(value, pointer).as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.clone(), plain(value))).collect()
}

/// A scalar as a person writes it: text has no quotes.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The `metadata` and `spec` of the pods that an object runs.
pub(super) fn pod_template<'a>(identity: &Identity, object: &'a Value) -> Option<&'a Value> {
    match identity.kind.as_str() {
        kind if !identity.is(kind) => None,
        "Pod" => Some(object),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" => object.pointer("/spec/template"),
        "CronJob" => object.pointer("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

pub(super) fn containers(template: &Value) -> impl Iterator<Item = &Value> {
    items(template, "/spec/initContainers").iter().chain(items(template, "/spec/containers"))
}

/// The Services that an Ingress sends traffic to: each one's name, and a port's number or name.
pub(super) fn backends(ingress: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let paths = items(ingress, "/spec/rules").iter().flat_map(|rule| items(rule, "/http/paths"));
    let services = paths.filter_map(|path| path.pointer("/backend/service"));
    services.chain(ingress.pointer("/spec/defaultBackend/service")).map(|service| {
        (text(service, "/name"), service.pointer("/port/number").unwrap_or_else(|| at(service, "/port/name")))
    })
}

/// The port of a Service that has this number or name.
pub(super) fn service_port<'a>(service: &'a Value, wanted: &Value) -> Option<&'a Value> {
    items(service, "/spec/ports").iter().find(|port| at(port, "/port") == wanted || at(port, "/name") == wanted)
}

/// Takes out the nulls and the empty tables and lists, which stand for settings that were not given.
pub(super) fn compact(mut value: Value) -> Value {
    fn prune(value: &mut Value) -> bool {
        match value {
            Value::Null => false,
            Value::Object(entries) => {
                entries.retain(|_, value| prune(value));
                !entries.is_empty()
            }
            Value::Array(items) => {
                items.retain_mut(prune);
                !items.is_empty()
            }
            _ => true,
        }
    }
    prune(&mut value);
    value
}

/// Tables merge, as do lists whose items all have a `name`; anything else is replaced.
pub fn patch(target: &mut Value, change: &Value) {
    let named = |items: &[Value]| !items.is_empty() && items.iter().all(|item| item.get("name").is_some());
    match (target, change) {
        (Value::Object(target), Value::Object(change)) => {
            for (key, change) in change {
                patch(target.entry(key).or_insert(Value::Null), change);
            }
        }
        (Value::Array(target), Value::Array(change)) if named(target) && named(change) => {
            let existing = target.len();
            for change in change {
                match target.iter_mut().take(existing).find(|item| item.get("name") == change.get("name")) {
                    Some(item) => patch(item, change),
                    None => target.push(change.clone()),
                }
            }
        }
        (target, change) => *target = change.clone(),
    }
}

/// `None` is the cluster's default.
pub(super) fn ingress_class(ingress: &Value) -> Option<String> {
    let places = ["/spec/ingressClassName", "/metadata/annotations/kubernetes.io~1ingress.class"];
    places.iter().find_map(|place| at(ingress, place).as_str()).map(str::to_owned)
}

/// A claim, ConfigMap or Secret of its namespace that a pod names.
pub(super) struct Used<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub key: Option<&'a str>,
    pub is_optional: bool,
}

pub(super) fn pod_uses<'a>(pod: &'a Value) -> Vec<Used<'a>> {
    /// Where a name can be in a volume, a projection, a variable or an `envFrom`: parent, field and kind.
    const PLACES: [(&str, &str, &str); 8] = [
        ("/persistentVolumeClaim", "/claimName", "PersistentVolumeClaim"),
        ("/configMap", "/name", "ConfigMap"),
        ("/configMapRef", "/name", "ConfigMap"),
        ("/valueFrom/configMapKeyRef", "/name", "ConfigMap"),
        ("/secret", "/secretName", "Secret"),
        ("/secret", "/name", "Secret"),
        ("/secretRef", "/name", "Secret"),
        ("/valueFrom/secretKeyRef", "/name", "Secret"),
    ];
    let volumes = items(pod, "/spec/volumes");
    let projections = volumes.iter().flat_map(|volume| items(volume, "/projected/sources"));
    let variables = containers(pod).flat_map(|it| items(it, "/env").iter().chain(items(it, "/envFrom")));
    let named = |item: &'a Value| {
        PLACES.into_iter().find_map(|(parent, field, kind)| {
            let parent = item.pointer(parent)?;
            let (name, key) = (at(parent, field).as_str()?, at(parent, "/key").as_str());
            Some(Used { kind, name, key, is_optional: at(parent, "/optional") == true })
        })
    };
    // The kubelet pulls without one that is missing.
    let pull_secret = |it: &'a Value| Used { kind: "Secret", name: text(it, "/name"), key: None, is_optional: true };
    let used = volumes.iter().chain(projections).chain(variables).filter_map(named);
    used.chain(items(pod, "/spec/imagePullSecrets").iter().map(pull_secret)).collect()
}
