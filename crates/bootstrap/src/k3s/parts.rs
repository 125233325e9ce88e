//! The files that a k3s node is made of.

use anyhow::Result;
use artifacts::upstream;
use provision::host::{File, Part, Settings, Source, Supply};
use serde_json::{Value, json};
use topology::{Arch, Cni, Lab, Passthrough, Role};

use super::config::{self, Config, PROXY_FILE};
use super::{UNIT, with_functions};
use crate::parts::{flatten, kubelet_config, logins, mirrors, plugins};
use crate::{Blueprint, Disturbance, Member, NodePart};

const AGENT: &str = "/var/lib/rancher/k3s/agent";

pub fn all(blueprint: &Blueprint, member: &Member) -> Result<Vec<NodePart>> {
    let (lab, arch) = (&*blueprint.lab, member.arch);
    // k3s unpacks plugins for its own flannel only.
    let plugins = (lab.cluster.cni != Cni::Flannel).then(|| plugins(lab, arch));
    let quiet = [images(lab, arch)].into_iter().chain(plugins);
    let mut parts: Vec<_> = quiet.map(|part| NodePart { part, disturbance: Disturbance::None }).collect();
    parts.push(NodePart { part: k3s(blueprint, member)?, disturbance: Disturbance::Restart });
    Ok(parts)
}

fn release(lab: &Lab) -> String {
    format!("v{}+k3s{}", lab.cluster.version, lab.versions.k3s)
}

/// k3s imports the archive when it starts.
fn images(lab: &Lab, arch: Arch) -> Part {
    let release = release(lab);
    let supply =
        Supply { name: format!("k3s-images-{release}-{arch}"), download: upstream::k3s_images(&release, arch) };
    Part {
        name: "k3s-images",
        summary: format!("the images of k3s {release}"),
        settings: Settings::from([("k3s images".to_owned(), release)]),
        files: vec![File {
            path: format!("{AGENT}/images/k3s.tar.zst"),
            mode: 0o644,
            source: Source::Download(supply),
        }],
        activate: "",
        unit: None,
    }
}

/// The program and its settings are one part, so that k3s never has to start with one of them out of date.
fn k3s(blueprint: &Blueprint, member: &Member) -> Result<Part> {
    let (lab, arch) = (&*blueprint.lab, member.arch);
    let (release, given) = (release(lab), &lab.settings);
    let program = Supply { name: format!("k3s-{release}-{arch}"), download: upstream::k3s(&release, arch) };
    let mode = if member.role == Role::Worker { "agent" } else { "server" };
    let Config { own, inherited } = config::of(blueprint, member);
    let mut settings = Settings::from([("k3s".to_owned(), release.clone())]);
    let tables = [("kubelet", &given.kubelet), ("kube_proxy", &given.kube_proxy), ("containerd", &given.containerd)];
    for (table, fields) in [("k3s", &own), ("k3s", &inherited)].into_iter().chain(tables) {
        settings.extend(flatten(table, fields));
    }

    let environment = format!(
        "# Started with these settings of the servers: {}\nMODE={mode}\nADDRESS={}\nCNI={}\n",
        Value::from(inherited),
        member.address,
        lab.cluster.cni
    );
    let mut files = vec![
        File::program("/usr/local/bin/k3s", Source::Download(program)),
        File::unit(UNIT, include_str!("../../files/k3s/k3s.service")),
        File::text("/etc/homelab/k3s.sh", include_str!("../../files/k3s/run.sh")),
        File::text("/etc/homelab/k3s", environment),
        yaml("/etc/rancher/k3s/config.yaml", own.into()),
    ];
    files.extend(logins(blueprint, &mut settings));
    let endpoints = mirrors(lab, &mut settings).into_iter().map(|(host, url)| (host, json!({"endpoint": [url]})));
    files.push(yaml("/etc/rancher/k3s/registries.yaml", json!({"mirrors": endpoints.collect::<Passthrough>()})));
    if !given.kubelet.is_empty() {
        files.push(yaml(format!("{AGENT}/etc/kubelet.conf.d/50-lab.conf"), kubelet_config(lab)));
    }
    if !given.kube_proxy.is_empty() {
        files.push(yaml(PROXY_FILE, config::proxy(lab)));
    }
    if !given.containerd.is_empty() {
        let drop_in = json!({"version": 3, "plugins": {"io.containerd.cri.v1.runtime": given.containerd}});
        let path = format!("{AGENT}/etc/containerd/config-v3.toml.d/50-lab.toml");
        files.push(File::text(path, toml::to_string(&drop_in)?));
    }
    Ok(Part {
        name: "k3s",
        summary: format!("k3s {release}"),
        settings,
        files,
        activate: with_functions!("activate.sh"),
        unit: Some(UNIT),
    })
}

/// Written as JSON, in which k3s's YAML 1.1 cannot take a text such as `0644` or `no` for anything else.
fn yaml(path: impl Into<String>, value: Value) -> File {
    File::text(path, format!("{value:#}\n"))
}
