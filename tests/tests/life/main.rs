//! A cluster's life after day one. They run on kubeadm, or on k3s where `HOMELAB_TEST_K3S` names its binary.
#![cfg(test)]

mod ha;
mod repair;
mod settings;
mod upgrade;

use std::path::PathBuf;

use scenarios::{Lab, Rig, node, plumbing};

const VIP: &str = "10.77.0.100";

/// The distribution under test.
struct Subject {
    distribution: &'static str,
    version: String,
}

impl Subject {
    fn new(rig: &Rig) -> Self {
        match std::env::var_os("HOMELAB_TEST_K3S") {
            Some(binary) => Self { distribution: "k3s", version: rig.publish_k3s(&PathBuf::from(binary)) },
            None => Self { distribution: "kubeadm", version: "v1.33.4".to_owned() },
        }
    }

    fn is_kubeadm(&self) -> bool {
        self.distribution == "kubeadm"
    }

    /// The topology follows from the numbers of hosts.
    fn file(&self, control_planes: &[u8], workers: &[u8]) -> String {
        let topology = match (control_planes, workers) {
            ([_], []) => "topology = 'k8s-single'".to_owned(),
            ([_], _) => "topology = 'k8s-multi'".to_owned(),
            _ => format!("topology = 'k8s-ha'\nvip = '{VIP}'"),
        };
        let control_planes = control_planes.iter().map(|host| node(*host, "control-plane"));
        let nodes: String = control_planes.chain(workers.iter().map(|host| node(*host, "worker"))).collect();
        let plumbing = if self.is_kubeadm() { plumbing() } else { include_str!("k3s-plumbing.toml") };
        let Self { distribution, version } = self;
        format!(
            "[cluster]\ndistribution = '{distribution}'\nversion = '{version}'\nbackend = 'ssh'\n{topology}\n{nodes}{plumbing}"
        )
    }

    fn lab<'a>(&self, rig: &'a Rig, control_planes: &[u8], workers: &[u8]) -> Lab<'a> {
        rig.hosts(&[control_planes, workers].concat());
        rig.lab("life", &self.file(control_planes, workers))
    }

    fn reshape(&self, lab: &Lab, control_planes: &[u8], workers: &[u8]) {
        lab.write("life.toml", &self.file(control_planes, workers));
    }
}

fn write_marker(lab: &Lab, name: &str) {
    lab.kubectl(&["create", "secret", "generic", name, "--from-literal", "key=value"]);
}

fn markers(lab: &Lab) -> String {
    lab.kubectl(&["get", "secrets", "-o", "jsonpath={.items[*].metadata.name}"])
}
