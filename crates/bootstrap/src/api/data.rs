use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, PersistentVolume, Pod};
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use topology::Name;

use super::drain::{belongs_to_node, pods_on};

/// Drivers that keep their copies on the nodes' own disks, without saying on which.
const REPLICATING_DRIVERS: [&str; 5] = [
    "driver.longhorn.io",
    "io.openebs.csi-mayastor",
    "linstor.csi.linbit.com",
    "rook-ceph.cephfs.csi.ceph.com",
    "rook-ceph.rbd.csi.ceph.com",
];

/// The data that is on a node, or might be.
pub async fn local_data(client: &kube::Client, name: &Name) -> Result<BTreeSet<String>> {
    let Some(node) = Api::<Node>::all(client.clone()).get_opt(name.as_str()).await? else { return Ok(BTreeSet::new()) };
    let volumes = Api::<PersistentVolume>::all(client.clone()).list(&ListParams::default()).await?;
    let pods = pods_on(client, name).await?;
    let in_volumes = volumes.iter().filter_map(|volume| in_volume(volume, &node));
    Ok(in_volumes.chain(pods.iter().filter(|pod| !belongs_to_node(pod)).flat_map(in_host_paths)).collect())
}

fn in_volume(volume: &PersistentVolume, node: &Node) -> Option<String> {
    let spec = volume.spec.as_ref()?;
    let name = match &spec.claim_ref {
        Some(claim) => format!("{}/{}", claim.namespace.as_deref()?, claim.name.as_deref()?),
        None => volume.name_any(),
    };
    let terms = spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
    let pinned_here = terms.map(|required| {
        required.node_selector_terms.iter().any(|term| {
            term.match_expressions.iter().flatten().all(|rule| allows(rule, node.labels().get(&rule.key)))
                && term.match_fields.iter().flatten().all(|rule| allows(rule, node.metadata.name.as_ref()))
        })
    });
    let replicated = spec.csi.as_ref().is_some_and(|csi| REPLICATING_DRIVERS.contains(&csi.driver.as_str()));
    match pinned_here {
        _ if replicated => Some(format!("any copy of volume {name}")),
        Some(true) if spec.nfs.is_none() => Some(format!("volume {name}")),
        None if spec.host_path.is_some() => Some(format!("any files of volume {name}")),
        _ => None,
    }
}

/// A rule that is not understood might match.
fn allows(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let listed = value.is_some_and(|value| rule.values.iter().flatten().any(|other| other == value));
    match rule.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        _ => true,
    }
}

/// Names the folder and not the pod, whose name changes.
fn in_host_paths(pod: &Pod) -> Vec<String> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let mounts = || spec.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
    let written = spec
        .volumes
        .iter()
        .flatten()
        .filter(|volume| mounts().any(|m| m.name == volume.name && m.read_only != Some(true)));
    let paths = written.filter_map(|volume| Some(volume.host_path.as_ref()?.path.as_str()));
    let stored = paths.filter(|path| {
        !["/dev", "/proc", "/run", "/sys", "/var/run"].iter().any(|tree| std::path::Path::new(path).starts_with(tree))
    });
    let namespace = pod.namespace().unwrap_or_default();
    stored.map(|path| format!("{path}, which a pod in {namespace} writes to")).collect()
}
