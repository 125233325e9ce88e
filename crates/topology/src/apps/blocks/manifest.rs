use std::path::PathBuf;

use serde_json::{Value, json};

use super::Site;
use crate::Name;
use crate::apps::draft::{Control, Draft, Feature, Object, Role};
use crate::apps::object::{Identity, at, containers, items, pod_template, text};
use crate::apps::{patch, yaml};
use crate::read::{At, Report, block, suggestion};

const CHECKED_KINDS: [&str; 13] = [
    "ConfigMap",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Ingress",
    "Job",
    "Namespace",
    "NetworkPolicy",
    "PersistentVolumeClaim",
    "Pod",
    "Secret",
    "Service",
    "StatefulSet",
];

block! {
    pub struct Manifest includes control: Control {
        /// A file, or a folder of `.yaml`, `.yml` and `.json` files. References in them are not filled in.
        path: At<PathBuf>,
        /// For its objects that name none.
        namespace: Name = "default",
        /// What it does for the whole cluster, in place of an entry of the catalog.
        provides: Vec<Role>,
    }
}

impl Manifest {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let objects = own_objects(yaml::read_objects(&self.path, report)?, &self.namespace, report)?;
        let provides = self.provides.iter().copied().map(Feature::Role).collect();
        Some(Draft { objects, provides, ..site.draft(&self.control, Vec::new()) })
    }
}

/// Checks objects that a user wrote, and puts them in `namespace` unless they name one.
pub fn own_objects(documents: Vec<At<Value>>, namespace: &Name, report: &mut Report) -> Option<Vec<Object>> {
    let own = |At { mut value, place }: At<Value>| {
        report.check(&place, check(&value))?;
        forget_server_fields(&mut value);
        if text(&value, "/metadata/namespace").is_empty() && !Identity::of(&value).namespace.is_empty() {
            patch(&mut value, &json!({ "metadata": { "namespace": namespace } }));
        }
        Some(Object { place: Some(place), ..value.into() })
    };
    // Collected twice, so that every bad object is reported.
    documents.into_iter().map(own).collect::<Vec<_>>().into_iter().collect()
}

fn check(object: &Value) -> Result<(), String> {
    if text(object, "/apiVersion").starts_with("kustomize.config.k8s.io/") {
        return Err("holds a kustomization; build it first, and name the result".into());
    }
    for field in ["/apiVersion", "/kind", "/metadata/name"] {
        if text(object, field).is_empty() {
            return Err(format!(
                "holds something that is no Kubernetes object: {} is missing or not text",
                dotted(field)
            ));
        }
    }
    let identity = Identity::of(object);
    // A misspelled kind would slip past every check, as one that is not known.
    let is_miscased = |known: &&str| known.eq_ignore_ascii_case(&identity.kind) && *known != identity.kind;
    let is_miscased = !identity.is_custom() && CHECKED_KINDS.iter().any(is_miscased);
    if is_miscased || !identity.kind.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(format!("{identity} has a misspelled kind{}", suggestion(&identity.kind, CHECKED_KINDS)));
    }
    let not_text = |field: String| format!("{identity} needs quotes around the value of {field}, which must be text");
    let template = pod_template(&identity, object).unwrap_or(&Value::Null);
    let mut tables = vec![];
    for pointer in ["/metadata/labels", "/metadata/annotations"] {
        tables.extend([(object, pointer), (template, pointer)]);
    }
    if identity.is("ConfigMap") || identity.is("Secret") {
        tables.extend([(object, "/data"), (object, "/stringData")]);
    }
    let is_text = |value: &Value| value.is_string() || value.is_null();
    for (parent, pointer) in tables {
        if let Some((key, _)) = at(parent, pointer).as_object().into_iter().flatten().find(|(_, it)| !is_text(it)) {
            return Err(not_text(format!("{}.{key}", dotted(pointer))));
        }
    }
    match containers(template).flat_map(|it| items(it, "/env")).find(|variable| !is_text(at(variable, "/value"))) {
        Some(variable) => Err(not_text(format!("the variable {}", text(variable, "/name")))),
        None => Ok(()),
    }
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

/// What `kubectl get -o yaml` adds cannot be applied to another cluster.
fn forget_server_fields(object: &mut Value) {
    const FIELDS: [&str; 6] =
        ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|field, _| !FIELDS.contains(&field.as_str()));
    }
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
}
