//! No field is silently ignored: each one in the schema has a row here that says what an edit of it does.

use std::collections::BTreeSet;

use Outcome::{Elsewhere, Refused, Step};
use serde_json::Value;

use super::world::{World, file};

enum Outcome {
    /// The plan has this step, and the lab converges.
    Step(&'static str),
    /// With this in the message.
    Refused(&'static str),
    /// It changes no machine of an SSH lab. Says what covers it.
    Elsewhere(#[expect(dead_code, reason = "for the reader")] &'static str),
}

const VMS: Outcome = Elsewhere("the planner tests of provision::vm");
const APPS: Outcome = Elsewhere("apps become objects or chart values, which are compared with the live cluster");

/// The field, the text to replace (nothing, to append), the new text, and the outcome.
const EDITS: &[(&str, &str, &str, Outcome)] = &[
    ("cluster.distribution", "'kubeadm'", "'k3s'", Refused("cannot change")),
    ("cluster.cni", "[cluster]", "[cluster]\ncni = 'cilium'", Refused("cni cannot change")),
    ("cluster.pod_cidr", "[cluster]", "[cluster]\npod_cidr = '10.200.0.0/16'", Refused("pod_cidr cannot change")),
    ("cluster.service_cidr", "[cluster]", "[cluster]\nservice_cidr = '10.20.0.0/16'", Refused("cannot change")),
    ("cluster.version", "1.33.4", "1.33.5", Step("upgrade/h1")),
    ("cluster.vip", "2.100", "2.101", Step("vip/h1")),
    ("cluster.topology", "'k8s-ha'", "'k8s-multi'", Refused("control plane")),
    ("cluster.name", "[cluster]", "[cluster]\nname = 'other'", Refused("belongs to the lab")),
    ("cluster.backend", "'ssh'", "'libvirt'", Refused("VM")),
    ("cluster.addons", "", "", APPS),
    ("control_plane.labels", "", "[control_plane]\nlabels = { a = 'b' }", Step("register/h1")),
    ("control_plane.taints", "", "[control_plane]\ntaints = ['a:NoSchedule']", Step("register/h1")),
    ("control_plane.schedulable", "", "[control_plane]\nschedulable = true", Step("register/h1")),
    ("control_plane.count", "", "", VMS),
    ("control_plane.cpus", "", "", VMS),
    ("control_plane.disk", "", "", VMS),
    ("control_plane.memory", "", "", VMS),
    ("workers.labels", "", "[workers]\nlabels = { a = 'b' }", Step("register/h4")),
    ("workers.taints", "", "[workers]\ntaints = ['a:NoSchedule']", Step("register/h4")),
    ("workers.count", "", "", VMS),
    ("workers.cpus", "", "", VMS),
    ("workers.disk", "", "", VMS),
    ("workers.memory", "", "", VMS),
    ("node.labels", "", "labels = { a = 'b' }", Step("register/h4")),
    ("node.taints", "", "taints = ['a:NoSchedule']", Step("register/h4")),
    ("node.address", "", "address = '192.0.2.44'", Refused("the cluster knows it at 192.0.2.4")),
    ("node.ssh", "192.0.2.4", "192.0.2.5", Refused("that name is taken")),
    (
        "node.role",
        "'worker'",
        "'control-plane'\nssh = 'root@192.0.2.4'\n[node.h5]\nrole = 'control-plane'\nssh = 'root@192.0.2.5' #",
        Refused("role"),
    ),
    ("node.etcd", "[node.h3]", "[node.h3]\netcd = false", Refused("etcd")),
    ("node.cpus", "", "", VMS),
    ("node.disk", "", "", VMS),
    ("node.memory", "", "", VMS),
    ("kubelet", "", "[kubelet]\nmaxPods = 99", Step("kubelet/h4")),
    ("kube_proxy", "", "[kube_proxy]\nmode = 'nftables'", Step("kube-proxy")),
    ("containerd", "", "[containerd]\nenable_cdi = true", Step("runtime/h4")),
    ("k3s", "", "", Elsewhere("it is config.yaml, a part like any other; the k3s scenarios edit it")),
    ("kubeadm.api_server_args", "", "[kubeadm]\napi_server_args = { v = '2' }", Step("configure/h3")),
    ("kubeadm.controller_manager_args", "", "[kubeadm]\ncontroller_manager_args = { v = '2' }", Step("configure/h3")),
    ("kubeadm.scheduler_args", "", "[kubeadm]\nscheduler_args = { v = '2' }", Step("configure/h3")),
    ("kubeadm.etcd_version", "", "[kubeadm]\netcd_version = '3.5.26'", Step("configure/h3")),
    ("kubeadm.cert_sans", "", "[kubeadm]\ncert_sans = ['lab.example']", Step("configure/h3")),
    ("kubeadm.ignore_preflight_errors", "", "", Elsewhere("each init, join and upgrade reads it")),
    ("registry.mirror", "", "[registry.'docker.io']\nmirror = 'https://mirror.example'", Step("registries/h4")),
    ("registry.username", "", "[registry.'docker.io']\nusername = 'me'\npassword = 'env:A'", Step("kubelet/h4")),
    ("registry.password", "", "[registry.'docker.io']\nusername = 'me'\npassword = 'env:B'", Step("kubelet/h4")),
    ("versions.containerd", "", "[versions]\ncontainerd = '2.2.0'", Step("runtime/h4")),
    ("versions.runc", "", "[versions]\nrunc = '1.3.0'", Step("runtime/h4")),
    ("versions.cni_plugins", "", "[versions]\ncni_plugins = '1.8.0'", Step("cni-plugins/h4")),
    ("versions.k3s", "", "", Elsewhere("the k3s scenarios edit it")),
    ("versions.helm", "", "", Elsewhere("each render reads it")),
    ("downloads.mirror", "", "", Elsewhere("each download reads it")),
    ("ssh.identity_file", "", "", Elsewhere("each login reads it")),
    ("hypervisor.autostart", "", "", VMS),
    ("hypervisor.pool", "", "", VMS),
    ("hypervisor.uri", "", "", VMS),
    ("image.name", "", "", VMS),
    ("image.path", "", "", VMS),
    ("image.sha256", "", "", VMS),
    ("image.url", "", "", VMS),
    ("network.subnet", "", "", VMS),
];

/// Every field of these ends up in an object or a release. The addons' own tests show an edit of one as a diff.
const APP_BLOCKS: [&str; 14] = [
    "addon",
    "argocd_application",
    "config_map",
    "external",
    "helm",
    "ingress",
    "manifest",
    "namespace",
    "network_policy",
    "operator",
    "secret",
    "service",
    "volume",
    "workload",
];

#[test]
fn every_field_of_the_schema_has_a_row() {
    let schema = topology::schema();
    let blocks =
        schema["properties"].as_object().unwrap().iter().filter(|(block, _)| !APP_BLOCKS.contains(&block.as_str()));
    let fields = blocks.flat_map(|(block, schema)| {
        let fields = [schema, &schema["additionalProperties"]]
            .into_iter()
            .find_map(|it| it.get("properties").and_then(Value::as_object));
        fields.map_or_else(
            || vec![block.clone()],
            |fields| fields.keys().map(|field| format!("{block}.{field}")).collect(),
        )
    });
    assert_eq!(fields.collect::<BTreeSet<_>>(), EDITS.iter().map(|(field, ..)| (*field).to_owned()).collect());
}

#[test]
fn every_edit_is_applied_or_refused() {
    let text = file(&[1, 2, 3], &[4], "");
    let world = World::with(&text);
    for (field, old, new, outcome) in EDITS {
        let edited =
            if old.is_empty() { format!("{text}{new}") } else { text.replacen(old, new, 1).replace("#\nssh", "#") };
        let planned = world
            .lab(&edited)
            .and_then(|lab| crate::ownership::check(&lab, &world.facts, false))
            .and_then(|()| world.plan(&edited));
        match (outcome, planned) {
            (Elsewhere(_), _) => {}
            (Refused(reason), Err(error)) => assert!(error.to_string().contains(reason), "{field}: {error}"),
            (Step(id), Ok(proposal)) => {
                assert!(proposal.plan.steps().iter().any(|step| step.id.as_str() == *id), "{field} plans no {id}");
                let mut after = world.clone();
                after.apply(&proposal, usize::MAX);
                assert!(after.plan(&edited).unwrap().is_converged(), "{field} does not converge");
            }
            (Refused(_), Ok(_)) => panic!("{field} was not refused"),
            (Step(_), Err(error)) => panic!("{field} was refused: {error}"),
        }
    }
}
