//! A resolved lab for tests to adjust.

use topology::{Lab, Machine, Name, Node, Role, Size};

pub const SIZE: Size = Size { cpus: 2, memory_mib: 2048, disk_gib: 20 };

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn lab(nodes: &[&str]) -> Lab {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("acme.toml");
    std::fs::write(&file, "[cluster]\ndistribution = 'kubeadm'\ntopology = 'k8s-single'\nversion = 'v1.33.4'").unwrap();
    let lab = topology::load(&file).unwrap().lab;
    let node = |text: &&str| {
        let role = if text.starts_with("cp-") { Role::ControlPlane } else { Role::Worker };
        let machine = Machine::Vm { size: SIZE, address: None };
        (name(text), Node { name: name(text), role, machine, ..lab.nodes["cp-1"].clone() })
    };
    Lab { path: "/labs/acme.toml".into(), nodes: nodes.iter().map(node).collect(), ..lab }
}
