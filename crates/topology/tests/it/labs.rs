//! Labs that load, and what they resolve to.

use std::fs;

use topology::apps::SecretSource;
use topology::{Arch, Cni, Lab, Machine, OsImage, Size, Topology, Version};

use crate::support::*;

fn names(lab: &Lab) -> String {
    lab.nodes.keys().map(|name| name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_topology_alone_gives_named_and_sized_nodes() {
    for (topology, expected) in [
        ("k8s-single", "cp-1"),
        ("k8s-multi", "cp-1 worker-1 worker-2 worker-3"),
        ("k8s-ha", "cp-1 cp-2 cp-3 worker-1 worker-2 worker-3"),
    ] {
        for (text, cni) in [(kubeadm(topology, ""), Cni::Routed), (k3s(topology, ""), Cni::Flannel)] {
            let lab = load(&text).unwrap();
            assert_eq!((lab.name.as_str(), names(&lab).as_str(), lab.cluster.cni), ("acme", expected, cni));
            assert_eq!(size(&lab, "cp-1"), Size { cpus: 2, memory_mib: 4096, disk_gib: 80 });
            assert_eq!((lab.hypervisor.uri.as_str(), lab.hypervisor.autostart), ("qemu:///system", true));
            assert!(matches!(lab.image, OsImage::Catalog { name, .. } if name == "debian-13"));
        }
    }
}

#[test]
fn a_node_adjusts_its_role() {
    let rest = r#"
        [workers]
        count = 2
        cpus = 3
        labels = { tier = "apps", zone = "a" }
        taints = ["gpu=no:NoSchedule", "slow:PreferNoSchedule"]
        [node.worker-2]
        memory = "8GiB"
        labels = { zone = "b" }
        taints = ["gpu=yes:NoSchedule"]
        [node.extra]
        role = "worker"
    "#;
    let lab = load(&kubeadm("k8s-multi", rest)).unwrap();
    assert_eq!(names(&lab), "cp-1 extra worker-1 worker-2");
    assert_eq!(size(&lab, "worker-2"), Size { cpus: 3, memory_mib: 8192, disk_gib: 80 });
    assert_eq!(size(&lab, "extra"), size(&lab, "worker-1"));
    let node = &lab.nodes["worker-2"];
    assert_eq!((node.labels["tier"].as_str(), node.labels["zone"].as_str()), ("apps", "b"));
    let taints: Vec<_> = node.taints.iter().map(ToString::to_string).collect();
    assert_eq!(taints, ["gpu=yes:NoSchedule", "slow:PreferNoSchedule"]);
    assert!(lab.nodes["cp-1"].labels.is_empty());
}

#[test]
fn three_hosts_are_a_whole_ha_lab_and_k3s_allows_a_fourth_without_etcd() {
    let hosts: String = (1..=3).map(|n| host(&format!("h{n}"), "control-plane", &format!("192.168.{n}.9"))).collect();
    let rest = format!("backend = \"ssh\"\nvip = \"192.168.1.50\"\n{hosts}");
    assert_eq!(names(&load(&kubeadm("k8s-ha", &rest)).unwrap()), "h1 h2 h3");
    let lab = load(&k3s("k8s-ha", &(rest + &host("h4", "control-plane", "nuc") + "etcd = false"))).unwrap();
    assert_eq!(lab.nodes.values().map(|node| node.etcd).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn hosts_can_share_a_gateway() {
    for gateway in ["127.0.0.1", "192.168.1.1"] {
        let hosts =
            host("a", "control-plane", &format!("{gateway}:2201")) + &host("b", "worker", &format!("{gateway}:2202"));
        assert_eq!(names(&load(&kubeadm("k8s-multi", &format!("backend = \"ssh\"\n{hosts}"))).unwrap()), "a b");
    }
}

#[test]
fn the_rigs_labs_load() {
    let load = |name| topology::load(&repository().join("tests/rig/labs").join(name)).unwrap().lab;
    let metal = load("metal.toml");
    assert_eq!(names(&metal), "h1 h2 h3 h4");
    assert!(
        matches!(&metal.nodes["h2"].machine, Machine::Ssh { target, .. } if target.to_string() == "root@10.77.0.12")
    );
    assert_eq!(metal.versions.containerd, Version::new(1, 7, 24));
    assert_eq!(metal.settings.kubelet["evictionHard"]["nodefs.available"], "0%");
    assert_eq!(metal.settings.kubeadm.ignore_preflight_errors, ["SystemVerification"]);
    assert_eq!(size(&load("vm.toml"), "cp-1"), Size { cpus: 2, memory_mib: 3072, disk_gib: 20 });
}

#[test]
fn every_starter_takes_8_gib() {
    for topology in [Topology::Single, Topology::Multi, Topology::Ha] {
        let lab = load(&topology::starter(&"shed".parse().unwrap(), topology)).unwrap();
        assert_eq!((lab.name.as_str(), lab.cluster.topology), ("shed", topology));
        assert_eq!(lab.nodes.keys().map(|node| size(&lab, node.as_str()).memory_mib).sum::<u64>(), 8192);
    }
}

#[test]
fn the_shipped_lab_is_the_starter() {
    let shipped = fs::read_to_string(repository().join("inventory/acme.toml")).unwrap();
    assert_eq!(shipped, topology::starter(&"acme".parse().unwrap(), Topology::Multi));
}

#[test]
fn image_tags_follow_the_release() {
    let tags = |version| {
        let versions = load(&kubeadm("k8s-single", "").replace("v1.33.4", version)).unwrap().versions;
        format!("{} {} {}", versions.pause, versions.etcd, versions.coredns)
    };
    assert_eq!(tags("v1.32.3"), "3.10 3.5.16-0 v1.11.3");
    assert_eq!(tags("v1.33.4"), "3.10 3.5.21-0 v1.12.0");
    assert_eq!(tags("v1.99.0"), tags("v1.36.4"));
    assert_ne!(tags("v1.31.0"), tags("v1.32.3"));
}

#[test]
fn every_catalog_image_has_both_architectures() {
    for name in ["debian-12", "debian-13", "ubuntu-24.04", "ubuntu-26.04", "rocky-9", "alma-9"] {
        let lab = load(&kubeadm("k8s-single", &format!("[image]\nname = \"{name}\""))).unwrap();
        let OsImage::Catalog { builds, .. } = lab.image else { panic!("{name} is not from the catalog") };
        for arch in [Arch::Amd64, Arch::Arm64] {
            let url = builds[&arch].url.as_str();
            assert!(url.contains(arch.as_str()) || url.contains(arch.uname()), "{url}");
            assert_eq!(Arch::from_uname(&format!("{}\n", arch.uname())), Some(arch));
        }
    }
}

#[test]
fn paths_start_at_the_declaring_file_or_at_home() {
    let rest = "[image]\npath = './mes images/é.qcow2'\n[ssh]\nidentity_file = '~/.ssh/lab'";
    let root = tree(&[("my labs/acme.toml", &kubeadm("k8s-single", rest))]);
    let lab = load_in(&root, "my labs/acme.toml").unwrap();
    let expected = root.path().canonicalize().unwrap().join("my labs/mes images/é.qcow2");
    assert!(matches!(lab.image, OsImage::Path(path) if path == expected));
    assert_eq!(lab.ssh.identity_file, std::env::home_dir().map(|home| home.join(".ssh/lab")));
}

#[test]
fn a_password_is_a_reference() {
    let source = |text: &str| {
        let rest = format!("[registry.'ghcr.io']\nusername = 'me'\npassword = '{text}'");
        load(&kubeadm("k8s-single", &rest)).unwrap().registries["ghcr.io"].login.clone().unwrap().password
    };
    let generated = |length| SecretSource::Generate { key: "registry.ghcr.io.password".into(), length };
    assert_eq!(source("env:TOKEN"), SecretSource::Env("TOKEN".into()));
    assert_eq!(source("file:/run/token"), SecretSource::File("/run/token".into()));
    assert!(matches!(source("age:t.age"), SecretSource::Age(path) if path.is_absolute() && path.ends_with("t.age")));
    assert!(matches!(source("command:pass a:b"), SecretSource::Command { line, .. } if line == "pass a:b"));
    assert_eq!(source("generate:"), generated(32));
    assert_eq!(source("generate:48"), generated(48));
}
