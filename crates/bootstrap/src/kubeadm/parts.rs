//! The files that a kubeadm node is made of.

use anyhow::Result;
use artifacts::upstream;
use provision::host::{File, Part, Settings, Source};
use serde_json::{Value, json};
use topology::{Arch, Lab};

use super::config::PATCHES;
use crate::parts::{flatten, kubelet_config, logins, merge, mirrors, plugins, supply};
use crate::{Blueprint, Disturbance, Member, NodePart};

pub const KUBEADM: &str = "kubeadm";
pub const RUNTIME: &str = "runtime";

/// Where the parts write outside the lab's own folders, and where packages put the same programs.
pub const FOREIGN_FILES: [&str; 11] = [
    "/etc/systemd/system/containerd.service",
    "/etc/systemd/system/kubelet.service",
    "/usr/bin/containerd",
    "/usr/bin/kubelet",
    "/usr/local/bin/containerd",
    "/usr/local/bin/containerd-shim-runc-v2",
    "/usr/local/bin/ctr",
    "/usr/local/bin/k3s",
    "/usr/local/bin/kubeadm",
    "/usr/local/bin/kubelet",
    "/usr/local/bin/runc",
];

pub fn all(blueprint: &Blueprint, member: &Member) -> Result<Vec<NodePart>> {
    let (lab, arch) = (&*blueprint.lab, member.arch);
    let parts = [
        (runtime(lab, arch)?, Disturbance::Drain),
        (plugins(lab, arch), Disturbance::None),
        (kubeadm(lab, arch), Disturbance::None),
        (kubelet(blueprint, arch), Disturbance::Restart),
    ];
    let registries = (registries(lab)?, Disturbance::None);
    Ok(parts.into_iter().chain([registries]).map(|(part, disturbance)| NodePart { part, disturbance }).collect())
}

pub fn sandbox_image(lab: &Lab) -> String {
    format!("registry.k8s.io/pause:{}", lab.versions.pause)
}

fn kubernetes_program(name: &str, lab: &Lab, arch: Arch) -> File {
    let version = lab.cluster.version;
    let supply = supply(name, version, arch, upstream::kubernetes(name, version, arch));
    File::program(format!("/usr/local/bin/{name}"), Source::Download(supply))
}

fn runtime(lab: &Lab, arch: Arch) -> Result<Part> {
    let topology::Versions { containerd, runc, .. } = lab.versions;
    // containerd 2's dynamic builds need a newer glibc than some supported systems have.
    let archive = supply("containerd", containerd, arch, upstream::containerd(containerd, arch, containerd.major >= 2));
    let programs = ["containerd", "containerd-shim-runc-v2", "ctr"].map(|name| {
        File::program(format!("/usr/local/bin/{name}"), Source::Archived(archive.clone(), format!("bin/{name}")))
    });
    let others = [
        File::program("/usr/local/bin/runc", Source::Download(supply("runc", runc, arch, upstream::runc(runc, arch)))),
        File::text("/etc/containerd/config.toml", toml::to_string(&containerd_config(lab))?),
        File::unit("containerd.service", include_str!("../../files/kubeadm/containerd.service")),
    ];
    let mut settings = flatten("containerd", &lab.settings.containerd);
    settings.extend([
        ("containerd".to_owned(), containerd.to_string()),
        ("runc".to_owned(), runc.to_string()),
        ("sandbox image".to_owned(), sandbox_image(lab)),
    ]);
    Ok(Part {
        name: RUNTIME,
        summary: format!("containerd {containerd} and runc {runc}"),
        settings,
        files: programs.into_iter().chain(others).collect(),
        activate: "enable_unit containerd.service\nrestart_unit containerd.service",
        unit: Some("containerd.service"),
    })
}

fn containerd_config(lab: &Lab) -> Value {
    let runc = json!({"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": true}});
    let mut runtime = json!({"containerd": {"runtimes": {"runc": runc}}});
    // Some distributions' builds look elsewhere. containerd 2.1 renamed the key, and its default is this folder.
    if lab.versions.containerd.major < 2 {
        runtime["cni"] = json!({"bin_dir": "/opt/cni/bin"});
    }
    let registry = json!({"config_path": "/etc/containerd/certs.d"});
    let users = Value::Object(lab.settings.containerd.clone());
    if lab.versions.containerd.major < 2 {
        merge(&mut runtime, json!({"sandbox_image": sandbox_image(lab), "registry": registry}));
        merge(&mut runtime, users);
        json!({"version": 2, "plugins": {"io.containerd.grpc.v1.cri": runtime}})
    } else {
        merge(&mut runtime, users);
        let images = json!({"pinned_images": {"sandbox": sandbox_image(lab)}, "registry": registry});
        json!({"version": 3, "plugins": {"io.containerd.cri.v1.images": images, "io.containerd.cri.v1.runtime": runtime}})
    }
}

fn kubeadm(lab: &Lab, arch: Arch) -> Part {
    let dns_patch = include_str!("../../files/kubeadm/coredns-patch.yaml");
    Part {
        name: KUBEADM,
        summary: format!("kubeadm {}", lab.cluster.version),
        settings: Settings::from([("kubeadm".to_owned(), lab.cluster.version.to_string())]),
        files: vec![
            kubernetes_program("kubeadm", lab, arch),
            File::text(format!("{PATCHES}/corednsdeployment.yaml"), dns_patch),
        ],
        activate: "",
        unit: None,
    }
}

/// The lab's settings are a drop-in on top of kubeadm's, so one that is removed goes back to its default.
fn kubelet(blueprint: &Blueprint, arch: Arch) -> Part {
    let lab = &blueprint.lab;
    let mut files = vec![
        kubernetes_program("kubelet", lab, arch),
        File::text("/etc/kubernetes/kubelet.conf.d/50-lab.conf", format!("{:#}\n", kubelet_config(lab))),
        File::unit("kubelet.service", include_str!("../../files/kubeadm/kubelet.service")),
    ];
    let mut settings = flatten("kubelet", &lab.settings.kubelet);
    settings.insert("kubelet".to_owned(), lab.cluster.version.to_string());
    files.extend(logins(blueprint, &mut settings));
    Part {
        name: "kubelet",
        summary: format!("kubelet {}", lab.cluster.version),
        settings,
        files,
        activate: include_str!("../../files/kubeadm/activate-kubelet.sh"),
        unit: Some("kubelet.service"),
    }
}

/// containerd reads these at each pull.
fn registries(lab: &Lab) -> Result<Part> {
    let (mut settings, mut files) = (Settings::new(), Vec::new());
    for (host, endpoint) in mirrors(lab, &mut settings) {
        let hosts = json!({"host": {endpoint: {"capabilities": ["pull", "resolve"], "override_path": true}}});
        files.push(File::text(format!("/etc/containerd/certs.d/{host}/hosts.toml"), toml::to_string(&hosts)?));
    }
    Ok(Part { name: "registries", summary: "registry mirrors".to_owned(), settings, files, activate: "", unit: None })
}
