//! The components that k3s brings along. Each gives way to a block of the lab that does the same job.

use std::collections::BTreeSet;

use serde_json::json;

use super::draft::{Body, Draft, Feature, Role};
use super::{BlockId, Chart, index};
use crate::read::Place;
use crate::{Distribution, Lab, k3s};

/// The names of those that are off, and a draft for each other one that blocks can use.
pub fn select(lab: &Lab, cluster: &Place, drafts: &[Draft]) -> (BTreeSet<String>, Vec<Draft>) {
    if lab.cluster.distribution != Distribution::K3s {
        return Default::default();
    }
    // An external block may well describe one of these.
    let own = || drafts.iter().filter(|draft| !matches!(draft.body, Body::External));
    let replaced = own().flat_map(index::features).filter_map(|feature| match feature {
        Feature::IngressClass(_) => Some("traefik"),
        Feature::Role(Role::LoadBalancer) => Some("servicelb"),
        Feature::StorageClass(class) if class.as_deref().is_none_or(|name| name == "local-path") => {
            Some("local-storage")
        }
        _ => None,
    });
    let metrics = own().any(is_metrics_server).then_some("metrics-server");
    let off: BTreeSet<_> = replaced.chain(metrics).chain(k3s::disabled(&lab.settings.k3s)).map(str::to_owned).collect();

    let class = |version, kind, name| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
    let mut ingress = class("networking.k8s.io/v1", "IngressClass", "traefik");
    // Where its controller runs.
    ingress["metadata"]["namespace"] = "kube-system".into();
    let storage = class("storage.k8s.io/v1", "StorageClass", "local-path");
    let components = [
        ("traefik", vec![ingress], vec![Feature::IngressClass(None), Feature::ApiGroup("traefik.io".into())]),
        ("local-storage", vec![storage], vec![Feature::StorageClass(None)]),
        ("servicelb", vec![], vec![Feature::Role(Role::LoadBalancer)]),
    ];
    let on = components.into_iter().filter(|(name, ..)| !off.contains(*name)).map(|(name, objects, provides)| Draft {
        body: Body::External,
        provides: provides.into_iter().collect(),
        // No key of the lab's own has a dot.
        ..Draft::implied(BlockId::new("external", format!("k3s.{name}")), cluster, objects)
    });
    let is_described = |draft: &Draft| {
        draft.objects.iter().any(|ours| index::all(drafts).any(|theirs| theirs.object.identity == ours.identity))
    };
    let on = on.filter(|draft| !is_described(draft)).collect();
    (off, on)
}

fn is_metrics_server(draft: &Draft) -> bool {
    let chart = draft.release().and_then(|release| match &release.chart {
        Chart::Repository { name, .. } => Some(name.as_str()),
        Chart::Oci { reference, .. } => reference.rsplit('/').next(),
        Chart::Local(_) => Some(release.name.as_str()),
    });
    chart == Some("metrics-server") || draft.objects.iter().any(|it| it.identity.name == "v1beta1.metrics.k8s.io")
}
