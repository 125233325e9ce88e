//! The hypervisor, the OS image, versions, registries and pass-through settings.

use std::collections::BTreeMap;

use super::is_missing;
use crate::file::{Backend, ClusterBlock, Flags, HypervisorBlock, ImageBlock, LabFile, VersionsBlock};
use crate::read::{At, Field, Place, Report};
use crate::tables::{DEFAULT_OS, catalog_image, default_versions};
use crate::{Distribution, Hypervisor, Kubeadm, Login, OsImage, Passthrough, Registry, Settings, Version, Versions};

const DEFAULT_HYPERVISOR: &str = "local";

/// A setting that could have no effect is refused, and not ignored.
pub fn refuse_unused(file: &LabFile, cluster: &ClusterBlock, report: &mut Report) {
    if cluster.backend == Backend::Libvirt {
        return;
    }
    let roles = [&file.control_plane.role, &file.workers];
    let sizes = roles.into_iter().flat_map(|role| [&role.cpus.place, &role.memory.place, &role.disk.place]);
    let hypervisors = file.hypervisor.values().map(|hypervisor| &hypervisor.place);
    for place in sizes.chain(hypervisors).chain([&file.network.place, &file.image.place]) {
        if place.is_written() {
            report.error(place, "applies to VMs, and backend \"ssh\" has none");
        }
    }
}

pub fn hypervisor(file: &LabFile, report: &mut Report) -> Option<Hypervisor> {
    let mut declared = file.hypervisor.iter();
    let Some((name, block)) = declared.next() else { return local_hypervisor() };
    for (_, extra) in declared {
        report.error(&extra.place, format!("only one hypervisor is supported for now, and the lab has {name}"));
    }
    Some(resolved(name.clone(), block.value.clone()))
}

/// That of a lab that names none.
pub fn local_hypervisor() -> Option<Hypervisor> {
    Some(resolved(DEFAULT_HYPERVISOR.parse().ok()?, HypervisorBlock::absent(&Place::default())?))
}

fn resolved(name: crate::Name, block: HypervisorBlock) -> Hypervisor {
    Hypervisor { name, uri: block.uri.0, pool: block.pool.0, autostart: block.autostart }
}

pub fn image(block: &At<ImageBlock>, report: &mut Report) -> Option<OsImage> {
    match block.value.clone() {
        ImageBlock { name, url: None, sha256: None, path: None } => {
            catalog_image(name.as_ref().map_or(DEFAULT_OS, |name| &name.0))
        }
        ImageBlock { name: None, url: Some(url), sha256: Some(sha256), path: None } => {
            Some(OsImage::Url { url, sha256: sha256.0 })
        }
        ImageBlock { name: None, url: None, sha256: None, path: Some(path) } => Some(OsImage::Path(path)),
        _ => {
            if !report.is_broken(&["image"]) {
                report.error(&block.place, "takes one of: name, url with sha256, or path");
            }
            catalog_image(DEFAULT_OS)
        }
    }
}

pub fn versions(block: &VersionsBlock, kubernetes: Version) -> Option<Versions> {
    let defaults = default_versions(kubernetes)?;
    Some(Versions {
        containerd: block.containerd.as_deref().copied().unwrap_or(defaults.containerd),
        runc: block.runc.as_deref().copied().unwrap_or(defaults.runc),
        cni_plugins: block.cni_plugins.as_deref().copied().unwrap_or(defaults.cni_plugins),
        helm: block.helm.unwrap_or(defaults.helm),
        k3s: block.k3s.as_deref().map_or(1, |revision| revision.0),
        ..defaults
    })
}

pub fn registries(file: &LabFile, report: &mut Report) -> BTreeMap<String, Registry> {
    let mut registries = BTreeMap::new();
    for (host, block) in &file.registry {
        let (username, password) = (block.place.child("username"), block.place.child("password"));
        if block.password.is_some() && is_missing(&block.username, &username, report) {
            report.error(&username, "is required with a password");
        }
        if block.username.is_some() && is_missing(&block.password, &password, report) {
            report.error(&password, "is required with a username");
        }
        let login = block.username.clone().zip(block.password.clone());
        let login = login.map(|(username, password)| Login { username: username.0, password });
        registries.insert(host.0.clone(), Registry { mirror: block.mirror.clone(), login });
    }
    registries
}

pub fn settings(file: &LabFile, distribution: Option<Distribution>, version: Version, report: &mut Report) -> Settings {
    match (distribution, &file.kubeadm, &file.k3s) {
        (Some(own @ Distribution::K3s), Some(At { place, .. }), _)
        | (Some(own @ Distribution::Kubeadm), _, Some(At { place, .. })) => {
            report.error(place, format!("does not apply, because the distribution is {own}"));
        }
        _ => {}
    }
    let kubeadm = file.kubeadm.as_deref().cloned().unwrap_or_default();
    // Data that etcd 3.6 has written cannot go back to 3.5.
    if let Some(etcd) = &kubeadm.etcd_version
        && ((etcd.major, etcd.minor) != (3, 5) || version >= Version::new(1, 34, 0))
    {
        report.error(&etcd.place, "takes a 3.5 release, and only before v1.34; remove it");
    }
    let flags = |flags: Flags| flags.into_iter().map(|(name, value)| (name.0, value.0)).collect();
    Settings {
        kubelet: pass_on(&file.kubelet, &["apiVersion", "kind"], report),
        kube_proxy: pass_on(&file.kube_proxy, &["apiVersion", "kind"], report),
        containerd: file.containerd.value.clone(),
        k3s: file.k3s.as_deref().cloned().unwrap_or_default(),
        kubeadm: Kubeadm {
            ignore_preflight_errors: kubeadm.ignore_preflight_errors.into_iter().map(|check| check.0).collect(),
            cert_sans: kubeadm.cert_sans.into_iter().map(|name| name.0).collect(),
            api_server_args: flags(kubeadm.api_server_args),
            controller_manager_args: flags(kubeadm.controller_manager_args),
            scheduler_args: flags(kubeadm.scheduler_args),
            etcd_version: kubeadm.etcd_version.map(|version| version.value),
        },
    }
}

fn pass_on(block: &At<Passthrough>, reserved: &[&str], report: &mut Report) -> Passthrough {
    for key in reserved.iter().filter(|key| block.contains_key(**key)) {
        report.error(&block.place.child(key), "is set by homelab; remove it");
    }
    block.value.clone()
}
