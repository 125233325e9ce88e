//! Turns the blocks of a lab file into a [`Lab`], and checks how they fit together.
//!
//! After an error, a stand-in takes the value's place so that the other checks still run. Such a lab is never returned
//! to a caller.

mod addresses;
mod nodes;
mod plumbing;

pub use plumbing::local_hypervisor;

use std::path::Path;

use crate::apps::Apps;
use crate::file::{ClusterBlock, LabFile};
use crate::read::{At, Place, Report};
use crate::tables::{OLDEST_KUBERNETES, default_versions};
use crate::{Cluster, Cni, Distribution, Lab, Name, Network, Ssh, Topology, sources};

/// Leaves room for the names that are made from it, such as a VM's.
pub const MAX_LAB_NAME: usize = 32;
pub const MAX_NODES: u32 = 250;

pub fn lab(path: &Path, file: &LabFile, report: &mut Report) -> Option<Lab> {
    let block = file.cluster.0.as_ref()?;
    let canonical = report.check(&Place::of_path(path), path.canonicalize().map_err(sources::unreadable))?;
    let name = name(block, if path.file_name().is_some() { path } else { &canonical }, report);
    let cluster = cluster(block, file, report);
    let nodes = nodes::resolve(file, block, report);
    addresses::check(file, block, cluster.cni, &nodes, report);
    plumbing::refuse_unused(file, block, report);
    if block.distribution.0.is_some() {
        crate::k3s::check(file, &cluster, report);
    }
    Some(Lab {
        hypervisor: plumbing::hypervisor(file, report)?,
        network: Network { subnet: file.network.subnet.as_deref().copied() },
        image: plumbing::image(&file.image, report)?,
        ssh: Ssh { identity_file: file.ssh.identity_file.clone() },
        versions: plumbing::versions(&file.versions, cluster.version)?,
        mirror: file.downloads.mirror.clone(),
        registries: plumbing::registries(file, report),
        settings: plumbing::settings(file, block.distribution.0, cluster.version, report),
        apps: Apps::default(),
        name: name.or_else(|| "unnamed".parse().ok())?,
        path: canonical,
        cluster,
        nodes,
    })
}

fn name(block: &At<ClusterBlock>, path: &Path, report: &mut Report) -> Option<Name> {
    let fits = |name: &Name| name.as_str().len() <= MAX_LAB_NAME;
    match &block.name {
        Some(name) if fits(name) => Some(name.value.clone()),
        Some(name) => report.refuse(&name.place, format!("is longer than {MAX_LAB_NAME} characters")),
        None if report.is_broken(&["cluster", "name"]) => None,
        None => {
            let stem = if path.is_dir() { path.file_name() } else { path.file_stem() };
            let stem = stem.unwrap_or_default().to_string_lossy();
            let cause =
                format!("is required, because \"{stem}\" is not up to {MAX_LAB_NAME} letters, digits and hyphens");
            report.check(&block.place.child("name"), stem.to_ascii_lowercase().parse().ok().filter(fits).ok_or(cause))
        }
    }
}

fn cluster(block: &ClusterBlock, file: &LabFile, report: &mut Report) -> Cluster {
    let version = block.version.0.as_ref().and_then(|version| {
        let cause = format!("is not supported; use v{OLDEST_KUBERNETES} or a later v1 release");
        report.check(&version.place, default_versions(version.value).map(|_| version.value).ok_or(cause))
    });
    let default_cni = if block.distribution.0 == Some(Distribution::K3s) { Cni::Flannel } else { Cni::Routed };
    Cluster {
        distribution: block.distribution.0.unwrap_or(Distribution::Kubeadm),
        topology: block.topology.0.as_deref().copied().unwrap_or(Topology::Multi),
        version: version.unwrap_or(OLDEST_KUBERNETES),
        cni: block.cni.unwrap_or(default_cni),
        pod_cidr: block.pod_cidr.value,
        service_cidr: block.service_cidr.value,
        vip: block.vip.as_deref().copied(),
        schedulable_control_plane: file.control_plane.schedulable.as_deref().copied(),
    }
}

/// Whether a value was left out, as opposed to written wrongly, which has its own error.
fn is_missing<T>(value: &Option<T>, place: &Place, report: &Report) -> bool {
    value.is_none() && !report.is_broken(&place.keys().collect::<Vec<_>>())
}
