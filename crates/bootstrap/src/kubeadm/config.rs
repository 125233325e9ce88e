//! kubeadm's configuration files, in its v1beta4 format.

use std::collections::BTreeMap;

use anyhow::Result;
use provision::host::Settings;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use topology::{Cni, Lab, Role};

use super::keys::ENCRYPTION_FILE;
use crate::{Blueprint, Site, api, pki};

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
pub const PATCHES: &str = "/etc/kubernetes/patches";

type Args = BTreeMap<String, String>;

/// The API server's, the controller manager's and the scheduler's. The user's own win.
fn component_args(blueprint: &Blueprint) -> [(&'static str, Args); 3] {
    let users = &blueprint.lab.settings.kubeadm;
    let with = |ours: &[Option<(&str, &str)>], users: &Args| -> Args {
        let ours = ours.iter().flatten().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        ours.chain(users.clone()).collect()
    };
    // A lone control plane has nobody to elect: it starts sooner, and a slow disk cannot cost it its lease.
    let alone = blueprint.vip.is_none().then_some(("leader-elect", "false"));
    // Routes are in place before a node joins, so we choose its range.
    let our_ranges = (blueprint.lab.cluster.cni == Cni::Routed).then_some(("allocate-node-cidrs", "false"));
    // At its default rate of requests, it takes seconds to start its controllers.
    let (rate, burst) = (Some(("kube-api-qps", "100")), Some(("kube-api-burst", "200")));
    [
        ("api_server_args", with(&[Some(("encryption-provider-config", ENCRYPTION_FILE))], &users.api_server_args)),
        ("controller_manager_args", with(&[alone, our_ranges, rate, burst], &users.controller_manager_args)),
        ("scheduler_args", with(&[alone], &users.scheduler_args)),
    ]
}

fn certificate_names(blueprint: &Blueprint) -> Vec<String> {
    blueprint.vip.iter().map(ToString::to_string).chain(blueprint.lab.settings.kubeadm.cert_sans.clone()).collect()
}

pub fn control_plane_settings(blueprint: &Blueprint) -> Settings {
    let args = component_args(blueprint).into_iter().flat_map(|(component, args)| {
        args.into_iter().map(move |(name, value)| (format!("kubeadm.{component}.{name}"), value))
    });
    let names = Some(certificate_names(blueprint).join(", ")).filter(|names| !names.is_empty());
    let etcd =
        blueprint.lab.settings.kubeadm.etcd_version.map(|etcd| ("kubeadm.etcd_version".to_owned(), etcd.to_string()));
    args.chain(names.map(|names| ("kubeadm.cert_sans".to_owned(), names))).chain(etcd).collect()
}

/// `None` leaves it to kubeadm.
pub fn etcd_tag(lab: &Lab) -> Option<String> {
    lab.settings.kubeadm.etcd_version.map(|version| format!("{version}-0"))
}

pub fn init(site: Site<'_>) -> Result<String> {
    let (blueprint, lab) = (site.blueprint, &site.blueprint.lab);
    let [api_server, controller_manager, scheduler] = component_args(blueprint).map(|(_, args)| arg_list(args));
    let mut proxy = lab.settings.kube_proxy.clone();
    proxy.insert("apiVersion".into(), "kubeproxy.config.k8s.io/v1alpha1".into());
    proxy.insert("kind".into(), "KubeProxyConfiguration".into());
    documents(&[
        json!({
            "apiVersion": API_VERSION,
            "kind": "InitConfiguration",
            // kubeadm insists on making one. Each join gets a token of its own.
            "bootstrapTokens": [{"ttl": "1s"}],
            "localAPIEndpoint": {"advertiseAddress": site.member.address},
            "nodeRegistration": registration(site),
            "patches": {"directory": PATCHES},
            "timeouts": timeouts(),
        }),
        json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterConfiguration",
            "clusterName": lab.name,
            "kubernetesVersion": format!("v{}", lab.cluster.version),
            "controlPlaneEndpoint": blueprint.api_endpoint(),
            "encryptionAlgorithm": "ECDSA-P256",
            "networking": {"podSubnet": lab.cluster.pod_cidr, "serviceSubnet": lab.cluster.service_cidr},
            "etcd": {"local": {"dataDir": "/var/lib/etcd", "imageTag": etcd_tag(lab).unwrap_or_default()}},
            "apiServer": {"certSANs": certificate_names(blueprint), "extraArgs": api_server},
            "controllerManager": {"extraArgs": controller_manager},
            "scheduler": {"extraArgs": scheduler},
        }),
        proxy.into(),
    ])
}

pub fn join(site: Site<'_>, token: &SecretString) -> Result<String> {
    let mut config = json!({
        "apiVersion": API_VERSION,
        "kind": "JoinConfiguration",
        // Discovery by token would wait for the controller manager to sign cluster-info, in polls 5 s apart.
        "discovery": {"file": {"kubeConfigPath": "/run/homelab/discovery"}, "tlsBootstrapToken": token.expose_secret()},
        "nodeRegistration": registration(site),
        "patches": {"directory": PATCHES},
        "timeouts": timeouts(),
    });
    if site.member.role == Role::ControlPlane {
        config["controlPlane"] = json!({"localAPIEndpoint": {"advertiseAddress": site.member.address}});
    }
    documents(&[config])
}

/// A kubeconfig that says where the cluster is and how to recognise it.
pub fn discovery(site: Site<'_>) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "", "cluster": {
            "server": format!("https://{}", site.blueprint.api_endpoint()),
            "certificate-authority-data": pki::base64(&site.credentials.ca.certificate),
        }}],
    })
}

fn registration(site: Site<'_>) -> Value {
    json!({
        "name": site.member.name,
        "criSocket": "unix:///run/containerd/containerd.sock",
        "taints": site.member.taints.iter().map(api::taint).collect::<Vec<_>>(),
        // Or the kubelet might take the virtual IP, or another interface's address, for its own.
        "kubeletExtraArgs": [{"name": "node-ip", "value": site.member.address}],
        "ignorePreflightErrors": site.blueprint.lab.settings.kubeadm.ignore_preflight_errors,
    })
}

/// Room for an emulated VM.
fn timeouts() -> Value {
    json!({"controlPlaneComponentHealthCheck": "8m", "kubernetesAPICall": "3m"})
}

fn arg_list(args: Args) -> Vec<Value> {
    args.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn documents(documents: &[Value]) -> Result<String> {
    Ok(serde_saphyr::to_string_multiple(documents)?)
}
