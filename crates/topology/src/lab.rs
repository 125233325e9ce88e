//! The resolved lab: every default filled in, every path absolute, every bound checked.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::apps::{Apps, SecretSource};
use crate::{Name, Version};

/// Settings that are handed to another program as they are.
pub type Passthrough = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, Clone, Serialize)]
pub struct Lab {
    pub name: Name,
    /// The lab's file or folder, canonical.
    pub path: PathBuf,
    pub cluster: Cluster,
    pub nodes: BTreeMap<Name, Node>,
    pub hypervisor: Hypervisor,
    pub network: Network,
    pub image: OsImage,
    pub ssh: Ssh,
    pub versions: Versions,
    /// `https://HOST/PATH` is fetched from `MIRROR/HOST/PATH`.
    pub mirror: Option<Url>,
    /// By registry host, such as `docker.io`.
    pub registries: BTreeMap<String, Registry>,
    pub settings: Settings,
    pub apps: Apps,
}

#[derive(Debug, Clone, Serialize)]
pub struct Cluster {
    pub distribution: Distribution,
    pub topology: Topology,
    pub version: Version,
    pub cni: Cni,
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
    pub vip: Option<Ipv4Addr>,
    /// `None` leaves it to how the lab starts: control planes run pods if it has no workers then.
    pub schedulable_control_plane: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    Kubeadm,
    K3s,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topology {
    #[serde(rename = "k8s-single")]
    Single,
    #[serde(rename = "k8s-multi")]
    Multi,
    #[serde(rename = "k8s-ha")]
    Ha,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cni {
    Routed,
    Flannel,
    Cilium,
    Calico,
    None,
}

#[derive(Debug, Clone, Serialize)]
pub struct Node {
    pub name: Name,
    pub role: Role,
    pub machine: Machine,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Whether it holds the cluster's data: every control plane, unless a k3s lab says otherwise.
    pub etcd: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ControlPlane,
    Worker,
}

#[derive(Debug, Clone, Serialize)]
pub enum Machine {
    /// `address` pins it; otherwise it follows from the node's name.
    Vm { size: Size, address: Option<Ipv4Addr> },
    /// `address` picks the cluster's network where that is not the SSH one.
    Ssh { target: SshTarget, address: Option<Ipv4Addr> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub cpus: u32,
    pub memory_mib: u64,
    pub disk_gib: u64,
}

/// `[user@]host[:port]`. What is left out comes from `[ssh]`, then from the user's SSH config.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SshTarget {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: TaintEffect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Debug, Clone, Serialize)]
pub struct Hypervisor {
    pub name: Name,
    pub uri: String,
    pub pool: String,
    /// The lab's network and VMs start when the hypervisor does.
    pub autostart: bool,
}

/// The NAT network of the lab's VMs.
#[derive(Debug, Clone, Serialize)]
pub struct Network {
    /// `None` picks a free one.
    pub subnet: Option<Ipv4Net>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
}

/// The operating system of new VMs.
#[derive(Debug, Clone, Serialize)]
pub enum OsImage {
    Catalog { name: String, builds: BTreeMap<Arch, OsBuild> },
    Url { url: Url, sha256: String },
    Path(PathBuf),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OsBuild {
    pub url: Url,
    /// A file of checksums that names the image.
    pub checksums: Url,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Ssh {
    pub identity_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Versions {
    pub containerd: Version,
    pub runc: Version,
    pub cni_plugins: Version,
    pub helm: Version,
    /// The N of k3s's release `vX.Y.Z+k3sN`.
    #[serde(skip_deserializing)]
    pub k3s: u32,
    /// The image tags that this kubeadm is expected to ask for. kubeadm on the node has the last word.
    pub pause: String,
    pub etcd: String,
    pub coredns: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Registry {
    pub mirror: Option<Url>,
    pub login: Option<Login>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Login {
    pub username: String,
    pub password: SecretSource,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Settings {
    /// Fields of a KubeletConfiguration.
    pub kubelet: Passthrough,
    /// Fields of a KubeProxyConfiguration.
    pub kube_proxy: Passthrough,
    /// Settings of containerd's CRI runtime plugin.
    pub containerd: Passthrough,
    pub kubeadm: Kubeadm,
    /// Keys of k3s's `config.yaml`.
    pub k3s: Passthrough,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Kubeadm {
    pub ignore_preflight_errors: Vec<String>,
    /// More names and addresses for the API server's certificate.
    pub cert_sans: Vec<String>,
    pub api_server_args: BTreeMap<String, String>,
    pub controller_manager_args: BTreeMap<String, String>,
    pub scheduler_args: BTreeMap<String, String>,
    pub etcd_version: Option<Version>,
}
