//! The built-in addons.

use serde_json::json;
use topology::apps::{HostNeed, Stage, patch};

use super::*;

fn values(apps: &Apps, name: &str) -> Value {
    let mut merged = json!({});
    release(apps, &format!("addon.{name}")).values.iter().for_each(|layer| patch(&mut merged, &json!(layer)));
    merged
}

#[test]
fn every_entry_loads_with_all_its_variables_filled_in() {
    let folder = std::fs::read_dir(repository().join("crates/topology/catalog")).unwrap();
    let files: Vec<_> = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    let guide = std::fs::read_to_string(repository().join("docs/addons.md")).unwrap();
    for name in files.iter().filter_map(|file| file.strip_suffix(".toml")) {
        let apps = apps(&match name {
            "flannel" | "cilium" | "calico" => format!("cni = '{name}'"),
            "calico-crds" => "cni = 'calico'".to_owned(),
            "metallb" => "addons = ['metallb']\n[addon.metallb]\npool = '192.168.1.64/28'".to_owned(),
            "csi-driver-nfs" => "addons = ['csi-driver-nfs']\n[addon.csi-driver-nfs]\nnfs = 'nas:/k8s'".to_owned(),
            _ => format!("addons = ['{name}']"),
        });
        let block = block(&apps, &format!("addon.{name}"));
        assert!(!json!(block).to_string().contains("${"), "{block:?}");
        assert_eq!(block.stage == Stage::Network, ["flannel", "cilium", "calico", "calico-crds"].contains(&name));
        let entry: toml::Table =
            std::fs::read_to_string(repository().join(format!("crates/topology/catalog/{name}.toml")))
                .unwrap()
                .parse()
                .unwrap();
        let row = format!("| `{name}` | {} |", entry["version"].as_str().unwrap());
        assert!(guide.contains(&row), "docs/addons.md lacks {row}");
    }
}

#[test]
fn a_policy_is_always_enforced_or_refused() {
    let has_enforcer = |apps: &Apps| apps.blocks.keys().any(|id| id.as_str() == "addon.kube-network-policies");
    assert!(has_enforcer(&apps("[namespace.a]")) && !has_enforcer(&apps("")));
    let policy =
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a}, spec: {podSelector: {}}}";
    assert!(has_enforcer(&apps_with("[manifest.a]\npath = 'a.yaml'", &[("a.yaml", policy)])));
    assert_eq!(values(&apps("cni = 'flannel'\n[namespace.a]"), "flannel")["netpol"]["enabled"], true);
    assert_eq!(values(&apps("cni = 'flannel'"), "flannel")["netpol"]["enabled"], false);
    assert!(!has_enforcer(&apps("cni = 'cilium'\n[namespace.a]")));
    assert!(errors("cni = 'none'\n[namespace.a]").contains("nothing would enforce"));
    assert!(
        errors("cni = 'flannel'\n[namespace.a]\n[addon.flannel]\nvalues.netpol.enabled = false")
            .contains("nothing would enforce")
    );
    for (blocks, expected) in
        [("", false), ("[namespace.a]", true), ("cni = 'calico'", true), ("cni = 'flannel'", false)]
    {
        let values = values(&apps(&format!("addons = ['argo-cd']\n{blocks}")), "argo-cd");
        assert_eq!(values["global"]["networkPolicy"]["create"], expected, "{blocks}");
    }
}

#[test]
fn defaults_follow_the_lab() {
    let one = apps("addons = ['longhorn', 'local-path', 'traefik']\ncni = 'cilium'");
    assert_eq!(values(&one, "longhorn")["persistence"], json!({ "defaultClass": true, "defaultClassReplicaCount": 1 }));
    assert_eq!(values(&one, "local-path")["storageClass"]["defaultClass"], false);
    assert_eq!(values(&one, "cilium")["operator"]["replicas"], 1);
    assert_eq!(values(&one, "traefik")["ports"]["web"]["hostPort"], 80);
    assert_eq!(one.host_needs, [HostNeed::NfsClient, HostNeed::Iscsi].into());

    let three = topology::load(&repository().join("inventory/mini-pcs")).unwrap().lab.apps;
    assert_eq!(values(&three, "longhorn")["persistence"]["defaultClassReplicaCount"], 3);
    assert_eq!(
        values(&three, "traefik"),
        json!({ "service": { "annotations": { "metallb.io/loadBalancerIPs": "192.168.1.60" } } })
    );
    assert_eq!(object(&three, "IPAddressPool", "default")["spec"]["addresses"], json!(["192.168.1.60-192.168.1.69"]));
    assert_eq!(needs(&apps("cni = 'calico'"), "addon.calico"), ["addon.calico-crds", "namespace.tigera-operator"]);
}

#[test]
fn a_lab_overrides_an_entry() {
    let apps = apps_with(
        r#"addons = ["metrics-server", "cert-manager"]
[addon.metrics-server]
version = "3.12.0"
values.args = []
[addon.cert-manager]
chart = "copy"
wait = false
hooks = false
[addon.kube-network-policies]
image = "example.test/busybox:1"
command = ["sleep", 86400]
[namespace.a]
"#,
        &[("copy/Chart.yaml", "")],
    );
    assert_eq!(json!(release(&apps, "addon.metrics-server").chart)["Repository"]["version"], "3.12.0");
    assert_eq!(values(&apps, "metrics-server")["args"], json!([]));
    let copy = release(&apps, "addon.cert-manager");
    assert!(json!(copy.chart)["Local"].as_str().unwrap().ends_with("/copy"));
    assert!(!copy.hooks && !block(&apps, "addon.cert-manager").wait);
    let container = &object(&apps, "DaemonSet", "kube-network-policies")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        [&container["image"], &container["command"]],
        [&json!("example.test/busybox:1"), &json!(["sleep", "86400"])]
    );
}

#[test]
fn the_pool_stays_clear_of_the_vip_and_the_nodes() {
    let hosts: String =
        (1..=3).map(|n| host(&format!("pc{n}"), "control-plane", &format!("me@192.168.1.2{n}"))).collect();
    let lab = |pool: &str| {
        let cluster = "backend = 'ssh'\nvip = '192.168.1.50'\naddons = ['metallb']";
        load(&kubeadm("k8s-ha", &format!("{cluster}\n{hosts}[addon.metallb]\npool = {pool}")))
    };
    assert!(lab("'192.168.1.24 - 192.168.1.49'").is_ok());
    assert!(lab("'192.168.1.24-192.168.1.50'").unwrap_err().contains("overlaps the cluster's vip 192.168.1.50"));
    assert!(lab("['192.168.1.60', '192.168.1.16/29']").unwrap_err().contains("192.168.1.21 of node pc1"));
    assert!(lab("'10.96.3.0/24'").unwrap_err().contains("the service range"));
}
