//! The pieces that the nodes of both distributions are made of.

use artifacts::{Download, upstream};
use provision::host::{File, Part, Settings, Source, Supply};
use serde_json::{Value, json};
use topology::{Arch, Lab, Passthrough, Version};

use crate::Blueprint;

/// `{"a": {"b": 1}}` as `table.a.b = 1`.
pub fn flatten(table: &str, fields: &Passthrough) -> Settings {
    let flat = fields.iter().flat_map(|(key, value)| match value {
        Value::Object(inner) => flatten(&format!("{table}.{key}"), inner),
        value => Settings::from([(format!("{table}.{key}"), value.to_string())]),
    });
    flat.collect()
}

pub fn supply(name: &str, version: Version, arch: Arch, download: Download) -> Supply {
    Supply { name: format!("{name}-{version}-{arch}"), download }
}

pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

pub fn plugins(lab: &Lab, arch: Arch) -> Part {
    let version = lab.versions.cni_plugins;
    let archive = supply("cni-plugins", version, arch, upstream::cni_plugins(version, arch));
    let files = ["bridge", "host-local", "loopback", "portmap"]
        .map(|name| File::program(format!("/opt/cni/bin/{name}"), Source::Archived(archive.clone(), name.to_owned())));
    Part {
        name: "cni-plugins",
        summary: format!("CNI plugins {version}"),
        settings: Settings::from([("CNI plugins".to_owned(), version.to_string())]),
        files: files.into(),
        activate: "",
        unit: None,
    }
}

/// A drop-in file for the kubelet.
pub fn kubelet_config(lab: &Lab) -> Value {
    // The host keeps its swap. Pods get none of it.
    let mut config = json!({"failSwapOn": false});
    merge(&mut config, lab.settings.kubelet.clone().into());
    merge(&mut config, json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}));
    config
}

/// The file from which the kubelet takes the registries' logins. `settings` gets what a plan may show of them.
pub fn logins(blueprint: &Blueprint, settings: &mut Settings) -> Option<File> {
    settings.extend(blueprint.lab.registries.iter().filter_map(|(host, registry)| {
        registry.login.as_ref().map(|login| (format!("registry.{host}.username"), login.username.clone()))
    }));
    blueprint.registry_logins.clone().map(|logins| File::secret("/var/lib/kubelet/config.json", logins))
}

/// Each registry that has a mirror, and the root of that mirror's API. They are added to `settings`.
pub fn mirrors(lab: &Lab, settings: &mut Settings) -> Vec<(String, String)> {
    let mut endpoints = Vec::new();
    for (host, mirror) in lab.registries.iter().filter_map(|(host, registry)| Some((host, registry.mirror.as_ref()?))) {
        let (origin, path) = (mirror.origin().ascii_serialization(), mirror.path().trim_end_matches('/'));
        let endpoint = format!("{origin}{path}{}", if format!("{path}/").contains("/v2/") { "" } else { "/v2" });
        endpoints.push((host.clone(), endpoint));
        settings.insert(format!("registry.{host}.mirror"), format!("{origin}{path}"));
    }
    endpoints
}
