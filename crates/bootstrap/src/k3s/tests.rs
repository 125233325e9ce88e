use std::sync::Arc;

use provision::host::Source;
use topology::{Arch, Role};

use super::identity::{Entrance, cluster_config};
use super::parts;
use crate::{Blueprint, Credentials, Member};

fn blueprint(rest: &str) -> Blueprint {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("acme.toml");
    let head = "[cluster]\ndistribution = 'k3s'\ntopology = 'k8s-ha'\nversion = 'v1.36.4'";
    std::fs::write(&file, format!("{head}\n{rest}")).unwrap();
    let vip = [10, 0, 0, 9].into();
    let lab = Arc::new(topology::load(&file).unwrap().lab);
    Blueprint { lab, api_address: vip, vip: Some(vip), peers: [].into(), registry_logins: None }
}

fn member(role: Role, arch: Arch, etcd: bool) -> Member {
    let (name, address, pod_range) = ("n1".parse().unwrap(), [10, 0, 0, 1].into(), "10.244.1.0/24".parse().unwrap());
    Member { name, role, arch, address, pod_range, etcd, labels: [].into(), taints: Vec::new() }
}

/// Every file that depends on the lab.
fn files(blueprint: &Blueprint, member: &Member) -> String {
    let files = parts::all(blueprint, member).unwrap().into_iter().flat_map(|it| it.part.files);
    let shown = files.filter(|file| !file.path.ends_with(".sh") && !file.path.ends_with(".service"));
    let show = |source| match source {
        Source::Text(text) => text,
        Source::Download(supply) | Source::Archived(supply, _) => format!("{}\n", supply.download.url),
        Source::Secret(_) => "secret\n".to_owned(),
    };
    shown.map(|file| format!("== {}\n{}", file.path, show(file.source))).collect()
}

#[test]
fn a_plain_server() {
    insta::assert_snapshot!(files(&blueprint(""), &member(Role::ControlPlane, Arch::Amd64, true)));
}

#[test]
fn every_kind_of_setting() {
    let blueprint = blueprint(
        "cni = 'routed'\naddons = ['traefik']\n[versions]\nk3s = 2\n\
         [registry.'docker.io']\nmirror = 'http://nas:5000/hub'\n\
         [kubelet]\nmaxPods = 50\n[kube_proxy]\nmode = 'nftables'\n[containerd]\nenable_cdi = true\n\
         [k3s]\ntls-san = 'lab.example'\ndisable = ['servicelb']\ndebug = true\nwrite-kubeconfig-mode = '0640'\n\
         egress-selector-mode = 'cluster'\nkube-controller-manager-arg = ['v=2']",
    );
    insta::assert_snapshot!("server_without_etcd", files(&blueprint, &member(Role::ControlPlane, Arch::Amd64, false)));
    insta::assert_snapshot!("arm_worker", files(&blueprint, &member(Role::Worker, Arch::Arm64, false)));
}

#[test]
fn a_worker_never_has_the_server_token_and_no_two_clusters_share_one() {
    let blueprint = blueprint("");
    let (ours, other) =
        (Credentials::generate(&blueprint.lab).unwrap(), Credentials::generate(&blueprint.lab).unwrap());
    let config = |role, keys| cluster_config(&blueprint, &member(role, Arch::Amd64, true), keys, Entrance::Join);
    let (server, worker) = (config(Role::ControlPlane, &ours), config(Role::Worker, &ours));
    let (authority, password) = server["token"].as_str().unwrap().split_once("::server:").unwrap();
    assert_eq!(worker["token"], format!("{authority}::node:{}", server["agent-token"].as_str().unwrap()));
    assert!(!worker.to_string().contains(password));
    assert!(!config(Role::ControlPlane, &other).to_string().contains(password));
}
