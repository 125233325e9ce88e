//! Which settings k3s can be given.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::file::LabFile;
use crate::read::{Report, suggestion};
use crate::{Cluster, Cni, Distribution, Passthrough, Version};

const KUBELET_DROP_INS_FROM: Version = Version::new(1, 32, 0);
const CONTAINERD_DROP_INS_FROM: Version = Version::new(1, 35, 3);
/// CoreDNS is not among them: a lab is up once its DNS answers.
const OPTIONAL: [&str; 5] = ["local-storage", "metrics-server", "runtimes", "servicelb", "traefik"];

/// Who uses a key of `[k3s]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    Nodes,
    /// Servers, from which agents read it when they start.
    Cluster,
    Servers,
}

#[derive(Deserialize)]
struct Keys {
    /// By the reason.
    refused: BTreeMap<String, Vec<String>>,
    #[serde(flatten)]
    allowed: BTreeMap<Audience, Vec<String>>,
}

static KEYS: LazyLock<Keys> =
    LazyLock::new(|| toml::from_str(include_str!("../data/k3s.toml")).expect("the table of keys is tested"));

pub fn audience(key: &str) -> Option<Audience> {
    listed_under(&KEYS.allowed, key).copied()
}

fn listed_under<'a, T>(lists: &'a BTreeMap<T, Vec<String>>, key: &str) -> Option<&'a T> {
    lists.iter().find(|(_, keys)| keys.iter().any(|it| it == key)).map(|(heading, _)| heading)
}

/// The bundled components that `[k3s]` turns off.
pub(crate) fn disabled(settings: &Passthrough) -> impl Iterator<Item = &str> {
    settings.get("disable").into_iter().flat_map(items).filter_map(Value::as_str)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(crate) fn check(file: &LabFile, cluster: &Cluster, report: &mut Report) {
    let versions = &file.versions;
    if cluster.distribution != Distribution::K3s {
        if let Some(revision) = &versions.k3s {
            report.error(
                &revision.place,
                format!("does not apply, because the distribution is {}", cluster.distribution),
            );
        }
        return;
    }
    for version in [&versions.containerd, &versions.runc].into_iter().flatten() {
        report.error(&version.place, "does not apply, because k3s brings its own");
    }
    if let Some(version) = versions.cni_plugins.as_ref().filter(|_| cluster.cni == Cni::Flannel) {
        report.error(&version.place, "does not apply, because k3s brings its own for flannel");
    }
    for (block, from, instead) in [
        (&file.kubelet, KUBELET_DROP_INS_FROM, "upgrade, or give flags in `kubelet-arg` of [k3s]"),
        (&file.containerd, CONTAINERD_DROP_INS_FROM, "upgrade, or remove it"),
    ] {
        if !block.is_empty() && cluster.version < from {
            report.error(
                &block.place,
                format!("needs k3s v{from} or later, which reads drop-in files for it; {instead}"),
            );
        }
    }
    let Some(block) = &file.k3s else { return };
    for (key, value) in block.iter() {
        if let Some(problem) = problem(key, value, cluster.cni, !file.kube_proxy.is_empty()) {
            report.error(&block.place.child(key), problem);
        }
    }
}

fn problem(key: &str, value: &Value, cni: Cni, has_proxy_settings: bool) -> Option<String> {
    if let Some(reason) = listed_under(&KEYS.refused, key) {
        return Some(reason.clone());
    }
    let is_optional = |item: &Value| item.as_str().is_some_and(|name| OPTIONAL.contains(&name));
    Some(match key {
        _ if audience(key).is_none() => {
            let known = KEYS.allowed.values().flatten().map(String::as_str);
            format!("is not a setting of k3s that homelab knows{}", suggestion(key, known))
        }
        _ if items(value).iter().any(|item| item.is_array() || item.is_object()) => {
            "expects a text, a number, true, false or a list of those".into()
        }
        "disable" if !items(value).iter().all(is_optional) => format!("expects some of {}", OPTIONAL.join(", ")),
        _ if key.starts_with("flannel-") && cni != Cni::Flannel => format!("does not apply, because cni is {cni}"),
        "flannel-backend" if !matches!(value.as_str(), Some("vxlan" | "host-gw" | "wireguard-native")) => {
            "expects vxlan, host-gw or wireguard-native; `cni` of [cluster] chooses another network".into()
        }
        "kube-proxy-arg" | "disable-kube-proxy" if has_proxy_settings && *value != false => {
            "cannot be combined with [kube_proxy], since one of the two would be ignored".into()
        }
        _ => return None,
    })
}
