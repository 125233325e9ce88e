//! Each entry of the catalog, with its real chart, on a real API server. No image can be had, so no pod starts.
#![allow(clippy::unwrap_used)]

mod one_node;

use std::path::{Path, PathBuf};

use scenarios::{Lab, Rig};

/// Each addon, its settings here, and an object that it must make.
const ADDONS: [(&str, &str, &str); 10] = [
    ("argo-cd", "", "deployment/argocd-server"),
    ("cert-manager", "", "customresourcedefinition/certificates.cert-manager.io"),
    ("cloudnative-pg", "", "customresourcedefinition/clusters.postgresql.cnpg.io"),
    ("csi-driver-nfs", "nfs = 'nas.example.test:/k8s'", "storageclass/nfs"),
    ("kube-prometheus-stack", "", "prometheus/kube-prometheus-stack-prometheus"),
    ("local-path", "", "storageclass/local-path"),
    ("longhorn", "", "daemonset/longhorn-manager"),
    // Its webhook cannot answer.
    (
        "metallb",
        "pool = '10.77.0.200-10.77.0.209'\nvalues.crds.validationFailurePolicy = 'Ignore'",
        "ipaddresspool/default",
    ),
    ("metrics-server", "", "apiservice/v1beta1.metrics.k8s.io"),
    ("traefik", "", "ingressclass/traefik"),
];

/// Each pod network, its releases with their namespace, and an object that it must make.
const NETWORKS: [(&str, &[&str], &str, &str); 3] = [
    ("flannel", &["flannel"], "kube-flannel", "daemonset/kube-flannel-ds"),
    ("cilium", &["cilium"], "kube-system", "daemonset/cilium"),
    ("calico", &["calico-crds", "calico"], "tigera-operator", "installation/default"),
];

fn local_chart(name: &str) -> String {
    let folder = std::env::var_os("HOMELAB_TEST_CHARTS").map(PathBuf::from);
    let chart =
        folder.expect("set HOMELAB_TEST_CHARTS to a folder with each chart unpacked under its entry's name").join(name);
    assert!(chart.join("Chart.yaml").is_file(), "{} is not a chart", chart.display());
    format!("chart = '{}'\nwait = false\nhooks = false\n", chart.display())
}

/// Applies this lab in place of the last, which is pruned.
fn check(lab: &Lab<'_>, name: &str, text: &str, object: &str) -> Result<(), String> {
    eprintln!("applying {name}");
    lab.sandbox().write(lab.path(), text);
    lab.run(&["up", "--yes"]).result().map_err(|output| format!("{name}: {output}"))?;
    lab.run(&["plan", "--check"]).result().map_err(|output| format!("{name} still plans something: {output}"))?;
    let (kind, wanted) = object.split_once('/').unwrap();
    let found = lab.kubectl(&["get", kind, "--all-namespaces", "--output=jsonpath={.items[*].metadata.name}"]);
    found.split(' ').any(|it| it == wanted).then_some(()).ok_or(format!("{name} made no {object}"))
}

#[test]
#[ignore = "needs the rig, and the charts in $HOMELAB_TEST_CHARTS"]
fn slow_each_entry_applies_and_then_plans_nothing() {
    let addon = |(name, settings, object): (&'static str, &str, &'static str)| {
        let blocks = format!("[addon.{name}]\n{}{settings}", local_chart(name));
        (name, one_node::lab(&format!("addons = ['{name}']"), &blocks), object)
    };
    let mut cases = Vec::from(ADDONS.map(addon));
    let stand_in = "[addon.kube-network-policies]\nimage = 'example.test/busybox:1'\ncommand = ['sleep', 86400]";
    let closed = one_node::lab("", &format!("[namespace.closed]\n{stand_in}"));
    // First, since the kubelet pulls one image at a time, and the others never arrive.
    cases.insert(0, ("kube-network-policies", closed, "daemonset/kube-network-policies"));

    let rig = Rig::start();
    rig.hosts(&[one_node::HOST]);
    // The rig has no package repository, and nothing here mounts a volume, so placeholders do for the host packages.
    rig.ssh(one_node::HOST, "ln -s /bin/false /usr/sbin/mount.nfs; ln -s /bin/false /usr/sbin/iscsiadm");
    let lab = rig.lab("one", &one_node::lab("", ""));
    // Nodes would never be Ready on a network with no pods, so its releases go on the routed cluster, with its values.
    for (cni, releases, namespace, object) in NETWORKS {
        lab.write("network.toml", &one_node::lab(&format!("cni = '{cni}'"), "[namespace.closed]"));
        lab.sandbox().ok(&["render", "network.toml", "--format", "kustomize", "--out", cni]);
        let (mut blocks, mut needs) = (String::new(), Vec::new());
        for name in releases {
            let (chart, values) = (local_chart(name), format!("{cni}/releases/{name}.{namespace}.yaml"));
            blocks += &format!(
                "[helm.{name}]\n{chart}namespace = '{namespace}'\nvalues_file = '{values}'\nneeds = {needs:?}\n"
            );
            needs.push(format!("helm.{name}"));
        }
        cases.push((cni, one_node::lab("", &blocks), object));
    }

    let failures: Vec<_> =
        cases.iter().filter_map(|(name, text, object)| check(&lab, name, text, object).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
#[ignore = "needs the rig"]
fn a_policy_in_a_chart_is_not_silently_ignored() {
    let rig = Rig::start();
    rig.hosts(&[one_node::HOST]);
    let lab = rig.lab("one", &one_node::lab("", "[helm.closed]\nchart = 'closed'"));
    lab.write("closed/Chart.yaml", "{apiVersion: v2, name: closed, version: 1.0.0}");
    let policy = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: a}\nspec: {podSelector: {}}";
    lab.write("closed/templates/policy.yaml", policy);
    lab.ok(&["up", "--yes"]);
    let plan = lab.ok(&["plan"]);
    assert!(plan.stdout.contains("helm.closed has a NetworkPolicy that nothing enforces"), "{plan}");
}

#[test]
fn no_entry_is_left_out_of_the_check() {
    let catalog = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/topology/catalog").read_dir().unwrap();
    let networks = NETWORKS.iter().flat_map(|(_, releases, ..)| releases.iter().copied());
    let checked: Vec<_> =
        ADDONS.iter().map(|(name, ..)| *name).chain(networks).chain(["kube-network-policies"]).collect();
    for file in catalog.map(|entry| entry.unwrap().path()) {
        assert!(checked.contains(&file.file_stem().unwrap().to_str().unwrap()), "{}", file.display());
    }
}
