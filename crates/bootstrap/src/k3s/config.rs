//! k3s's `config.yaml`, less its secrets, and the files that it names.

use serde_json::{Value, json};
use topology::apps::VOLUME_FOLDER;
use topology::k3s::{Audience, audience};
use topology::{Cni, Lab, Passthrough, Role};

use crate::parts::merge;
use crate::{Blueprint, Member, api_name};

pub const PROXY_FILE: &str = "/etc/rancher/k3s/kube-proxy.yaml";

pub struct Config {
    pub own: Passthrough,
    /// The servers' settings that an agent reads from them when it starts.
    pub inherited: Passthrough,
}

pub fn of(blueprint: &Blueprint, member: &Member) -> Config {
    let lab = &*blueprint.lab;
    let mut all = lab.settings.k3s.clone();
    all.remove("disable");
    let mut set = |key: &str, value: Value| add(&mut all, key, value);
    set("node-name", json!(member.name));
    // Or k3s might take the virtual IP, or another interface's address, for its own.
    set("node-ip", json!(member.address));
    if !lab.settings.kube_proxy.is_empty() {
        set("kube-proxy-arg", json!([format!("config={PROXY_FILE}")]));
    }
    if !lab.apps.bundled_off.is_empty() {
        set("disable", json!(lab.apps.bundled_off));
    }
    if member.role == Role::Worker {
        // The keys with no audience are those set above.
        let is_for = |key: &str, wanted| audience(key).unwrap_or(Audience::Nodes) == wanted;
        let only = |wanted| all.clone().into_iter().filter(|(key, _)| is_for(key, wanted)).collect();
        return Config { own: only(Audience::Nodes), inherited: only(Audience::Cluster) };
    }

    set("cluster-cidr", json!(lab.cluster.pod_cidr));
    set("service-cidr", json!(lab.cluster.service_cidr));
    set("tls-san", [api_name(&lab.name)].into_iter().chain(blueprint.vip.map(|vip| vip.to_string())).collect());
    set("secrets-encryption", json!(true));
    set("default-local-storage-path", json!(VOLUME_FOLDER));
    // It sets up only the Nodes that a kubelet made, and ours are made before the join. ServiceLB works without it.
    set("disable-cloud-controller", json!(true));
    // keepalived asks for /readyz with no credentials. As with kubeadm, only health and the version are open.
    set("kube-apiserver-arg", json!(["anonymous-auth=true"]));
    if !member.etcd {
        set("disable-etcd", json!(true));
    }
    if lab.cluster.cni != Cni::Flannel {
        set("flannel-backend", json!("none"));
        set("disable-network-policy", json!(true));
    }
    // Routes are in place before a node joins, so we choose its range.
    if lab.cluster.cni == Cni::Routed {
        set("kube-controller-manager-arg", json!(["allocate-node-cidrs=false"]));
    }
    Config { own: all, inherited: Passthrough::new() }
}

/// The lab's own items of a list come after ours. Validation keeps it from setting any other key that we do.
fn add(config: &mut Passthrough, key: &str, mut value: Value) {
    match (&mut value, config.remove(key)) {
        (Value::Array(ours), Some(Value::Array(theirs))) => ours.extend(theirs),
        (Value::Array(ours), Some(theirs)) => ours.push(theirs),
        _ => {}
    }
    config.insert(key.to_owned(), value);
}

/// With a file, kube-proxy ignores the flags that k3s gives it, so their values are repeated here.
pub fn proxy(lab: &Lab) -> Value {
    let mut config = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "iptables",
        "clientConnection": {"kubeconfig": "/var/lib/rancher/k3s/agent/kubeproxy.kubeconfig"},
        "clusterCIDR": lab.cluster.pod_cidr,
        "healthzBindAddress": "127.0.0.1:10256",
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    });
    merge(&mut config, lab.settings.kube_proxy.clone().into());
    config
}
