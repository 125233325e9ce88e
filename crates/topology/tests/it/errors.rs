//! Labs that are refused, and the messages.

use crate::support::*;

#[test]
fn type_errors_and_semantic_errors_come_together() {
    let text = r#"[cluster]
distribution = "k0s"
topology = "k8s-multi"
version = "1.33"
cni = "flanel"
vip = "10.0.0.5"

[control_plane]
count = 2

[workers]
memroy = "4GiB"
disk = 80

[node.worker-2]
cpus = "three"
labels = { "é" = "a", b = "no spaces" }

[netwrok]
"#;
    insta::assert_snapshot!(load(text).unwrap_err());
}

/// Each lab has one mistake, and gets one error.
#[test]
fn each_mistake_has_its_message() {
    let multi = |rest: &str| kubeadm("k8s-multi", rest);
    let cp = host("a", "control-plane", "root@192.168.1.10");
    let metal = |rest: &str| multi(&format!("backend = 'ssh'\n{cp}{rest}"));
    let three: String = ["a", "b", "c"].map(|name| host(name, "control-plane", name)).concat();
    let labs = [
        String::new(),
        multi("").replace("version = \"v1.33.4\"", ""),
        multi("").replace("1.33.4", "1.30.9"),
        multi("").replace("1.33.4", "2.0.0"),
        multi("").replace("k8s-multi", "ha"),
        multi("name = 'a-name-of-thirty-three-characters'"),
        multi("name = 'My Lab'"),
        multi("[workers]\nmemory = 4GiB"),
        multi("[workers]\n[workers]"),
        multi("[[workers]]"),
        multi("[workers]\ncpus = 65"),
        multi("[workers]\ncpus = '2'"),
        multi("[workers]\ncount = 99999999999999999999"),
        multi("[workers]\ncount = 250"),
        multi("[workers]\nmemory = '512M'"),
        multi("[workers]\nmemory = '1,5 GB'"),
        multi("[workers]\ndisk = '20.5G'"),
        multi("[workers]\ntaints = ['gpu=yes']"),
        multi("[workers]\nlabels = { 'homelab.internal/lab' = 'x' }"),
        kubeadm("k8s-ha", "[control_plane]\ncpus = 1"),
        multi("[node.cp-1]\nmemory = '1GiB'"),
        multi("[node.cp-1]\netcd = false"),
        k3s("k8s-multi", "[node.cp-1]\netcd = false"),
        multi("[node.cp-1]\nrole = 'worker'"),
        multi("[node.worker-4]\ncpus = 4"),
        multi("[node.nuc]\nrole = 'wroker'"),
        multi("[node.NUC]\nrole = 'worker'"),
        kubeadm("k8s-single", "[workers]\ncount = 1"),
        kubeadm("k8s-single", "[control_plane]\nschedulable = false"),
        kubeadm("k8s-ha", "[control_plane]\ncount = 4"),
        kubeadm("k8s-ha", &format!("backend = 'ssh'\n{three}")),
        kubeadm("k8s-ha", "vip = '10.9.0.9'"),
        kubeadm("k8s-ha", "vip = '10.9.0.1'\n[network]\nsubnet = '10.9.0.0/24'"),
        multi(&host("nuc", "worker", "nuc")),
        multi("backend = 'ssh'"),
        metal("cpus = 4"),
        metal("[workers]\ncount = 2"),
        metal("[workers]\nmemory = '4G'"),
        metal("[image]\nname = 'debian-12'"),
        metal("[node.b]\nrole = 'worker'"),
        metal(&host("b", "worker", "-oProxyCommand=x")),
        metal(&host("b", "worker", "admin@192.168.1.10:22")),
        metal(&(host("b", "worker", "nuc") + "address = '192.168.1.10'")),
        metal(&host("b", "worker", "10.0.0.7")),
        metal("address = '10.100.0.7'"),
        multi("pod_cidr = '10.244.0.0/23'"),
        multi("pod_cidr = '10.244.0.1/16'"),
        multi("pod_cidr = '10.100.0.0/16'"),
        multi("service_cidr = '10.0.0.0/8'"),
        multi("[network]\nsubnet = '10.244.9.0/24'"),
        multi("[network]\nsubnet = '10.9.0.0/28'\n[workers]\ncount = 13"),
        multi("[hypervisor.a]\n[hypervisor.b]"),
        multi("[image]\nname = 'ubuntu-22.04'"),
        multi("[image]\nurl = 'https://example.com/os.qcow2'"),
        multi("[registry.'https://docker.io']"),
        multi("[registry.'docker.io']\nusername = 'me'"),
        multi("[k3s]\ndisable = ['traefik']"),
        k3s("k8s-multi", "[kubeadm]"),
        multi("[kubeadm]\napi_server_args = { '--v' = 2 }"),
        multi("[kubelet]\nkind = 'Other'"),
    ];
    let errors = labs.map(|lab| load(&lab).unwrap_err());
    for error in &errors {
        assert_eq!(error.lines().filter(|line| !line.starts_with(' ')).count(), 1, "{error}");
    }
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn a_block_declared_twice_shows_both_places() {
    let node = "\n[node.worker-1]\ncpus = 4\n";
    let root = tree(&[("acme/a.toml", &kubeadm("k8s-multi", node)), ("acme/b.toml", &format!("[cluster]{node}"))]);
    insta::assert_snapshot!(load_in(&root, "acme").unwrap_err(), @r"
    acme/b.toml:1:1: cluster: declared twice, here and at acme/a.toml:1:1
        [cluster]
    acme/b.toml:2:1: node worker-1: declared twice, here and at acme/a.toml:6:1
        [node.worker-1]
    ");
}

#[test]
fn a_secret_typed_by_mistake_is_not_repeated() {
    for rest in [
        "[registry.a]\nusername = 'me'\npassword = 'canary'",
        "[registry.a]\nusername = 'me'\npassword = 'env:canary!'",
        "[registry.a]\nusername = 'me'\npassword = canary",
        "[registry.a]\npasword = 'canary'",
        "[registry]\na = { username = 1, password = 'canary' }",
        "[downloads]\nmirror = 'https://me:canary@example.com'",
        "[k3s]\ntoken = 'canary'",
    ] {
        let errors = load(&k3s("k8s-single", rest)).unwrap_err();
        assert!(!errors.contains("canary"), "{errors}");
    }
}

#[test]
fn a_message_cannot_steer_the_terminal() {
    let errors = load(&kubeadm("k8s-single", r#""\u001b[2J" = 1"#)).unwrap_err();
    assert!(errors.contains("unknown key") && !errors.contains('\u{1b}'), "{errors}");
}
