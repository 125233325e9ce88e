//! The blocks of a lab file, as written. The doc comments are the schema's descriptions.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::Ipv4Net;
use url::Url;

use crate::apps::{AppBlocks, SecretSource};
use crate::label::Labels;
use crate::read::{At, Gib, Int, Mib, Needed, block, choice};
use crate::tables::OsName;
use crate::text::{CertName, FlagValue, LibvirtUri, RegistryHost, Sha256, Username, Word};
use crate::{Cni, Distribution, MAX_NODES, Name, Passthrough, Role, SshTarget, Taint, Topology, Version};

type Cpus = Int<1, 64>;
type Memory = Mib<1024, { 128 * 1024 }>;
type Disk = Gib<20, 1024>;
pub type Flags = BTreeMap<Word, FlagValue>;

choice! { pub enum Backend { Libvirt = "libvirt", Ssh = "ssh" } }

block! {
    pub struct LabFile includes apps: AppBlocks {
        /// What kind of cluster this is.
        cluster: Needed<At<ClusterBlock>>,
        /// All control planes. Generated ones are named cp-1, cp-2 and so on.
        control_plane: ControlPlaneBlock,
        /// All workers. Generated ones are named worker-1, worker-2 and so on.
        workers: RoleBlock,
        /// A generated node's name adjusts that node. Any other name is one more node.
        node: BTreeMap<Name, At<NodeBlock>>,
        /// The libvirt host that runs the VMs. A lab has at most one.
        hypervisor: BTreeMap<Name, At<HypervisorBlock>>,
        /// The NAT network that the lab creates for its VMs.
        network: At<NetworkBlock>,
        /// The operating system of new VMs: one of `name`, `url` and `path`.
        image: At<ImageBlock>,
        /// How nodes are reached.
        ssh: SshBlock,
        /// Versions of the tools. The defaults follow the Kubernetes version.
        versions: VersionsBlock,
        /// Where files are downloaded from.
        downloads: DownloadsBlock,
        /// A container registry, by its host, such as `[registry."docker.io"]`.
        registry: BTreeMap<RegistryHost, At<RegistryBlock>>,
        /// Fields of a KubeletConfiguration, passed on as they are.
        kubelet: At<Passthrough>,
        /// Fields of a KubeProxyConfiguration, passed on as they are.
        kube_proxy: At<Passthrough>,
        /// Settings of containerd's CRI runtime plugin, passed on as they are.
        containerd: At<Passthrough>,
        /// Settings for kubeadm. An error in a k3s lab.
        kubeadm: Option<At<KubeadmBlock>>,
        /// Keys of k3s's `config.yaml`, less those that homelab sets. An error in a kubeadm lab.
        k3s: Option<At<Passthrough>>,
    }

    pub struct ClusterBlock {
        /// The lab's name, at most 32 characters. Default: the name of the file or folder.
        name: Option<At<Name>>,
        /// The Kubernetes distribution.
        distribution: Needed<Distribution>,
        /// `k8s-single` is one node that also runs pods, `k8s-multi` one control plane and any number of workers,
        /// `k8s-ha` three or five control planes and any number of workers.
        topology: Needed<At<Topology>>,
        /// The Kubernetes release, v1.31.0 or later.
        version: Needed<At<Version>>,
        /// `libvirt` generates VMs. With `ssh`, every node is declared.
        backend: Backend = "libvirt",
        /// The pod network. `routed` needs all nodes on one subnet. Default: `routed`, and `flannel` with k3s.
        cni: Option<Cni>,
        /// The API's floating address, for `k8s-ha` only. Required on SSH hosts, and chosen for you among VMs.
        vip: Option<At<Ipv4Addr>>,
        /// Pod addresses, a /8 to a /24. Each node takes a /24 of it.
        pod_cidr: At<Ipv4Net> = "10.244.0.0/16",
        /// Service addresses, a /12 to a /28.
        service_cidr: At<Ipv4Net> = "10.96.0.0/12",
        /// Names from the built-in catalog of addons.
        addons: Vec<At<Name>>,
    }

    pub struct ControlPlaneBlock includes role: RoleBlock {
        /// Whether control planes run pods. Default: they do if the lab starts with no workers.
        schedulable: Option<At<bool>>,
    }

    pub struct RoleBlock {
        /// How many VMs to generate. Default: 1 + 0 control planes and workers for `k8s-single`, 1 + 3 for
        /// `k8s-multi`, 3 + 3 for `k8s-ha`.
        count: Option<At<Int<0, MAX_NODES>>>,
        /// Virtual CPUs of each VM. A kubeadm control plane needs 2.
        cpus: At<Cpus> = 2,
        /// Memory of each VM. A kubeadm control plane needs 1700 MiB.
        memory: At<Memory> = "4GiB",
        /// The root disk of each VM, thinly provisioned.
        disk: At<Disk> = "80GiB",
        /// Labels of every node of this role, SSH hosts included.
        labels: At<Labels>,
        /// Taints of every node of this role, SSH hosts included.
        taints: Vec<Taint>,
    }

    pub struct NodeBlock {
        /// Required unless the node is a generated one.
        role: Option<At<Role>>,
        /// Makes the node an existing machine and not a VM. What is left out comes from your SSH config.
        ssh: Option<At<SshTarget>>,
        /// A host's address on the cluster's network, where that is not the SSH one. On a VM it pins the address,
        /// and needs `[network] subnet`.
        address: Option<At<Ipv4Addr>>,
        /// Virtual CPUs, for a VM only. Default: the role's.
        cpus: Option<At<Cpus>>,
        /// Memory, for a VM only. Default: the role's.
        memory: Option<At<Memory>>,
        /// The root disk, for a VM only. Default: the role's.
        disk: Option<At<Disk>>,
        /// Added to the role's labels. The node wins on the same key.
        labels: At<Labels>,
        /// Added to the role's taints. The node wins on the same key and effect.
        taints: Vec<Taint>,
        /// Whether a control plane is an etcd member. Only k3s allows `false`. Default: `true`.
        etcd: Option<At<bool>>,
    }

    pub struct HypervisorBlock {
        /// The libvirt connection.
        uri: LibvirtUri = "qemu:///system",
        /// The storage pool for disks.
        pool: Word = "default",
        /// Whether the network and the VMs start when the hypervisor does.
        autostart: bool = true,
    }

    pub struct NetworkBlock {
        /// A /16 to a /28. Its first address is the hypervisor's. Default: a free /24.
        subnet: Option<At<Ipv4Net>>,
    }

    pub struct ImageBlock {
        /// An entry of the OS catalog.
        name: Option<OsName>,
        /// A qcow2 cloud image with cloud-init. Needs `sha256`.
        url: Option<Url>,
        /// The checksum of the file at `url`.
        sha256: Option<Sha256>,
        /// A qcow2 cloud image on this machine.
        path: Option<PathBuf>,
    }

    pub struct SshBlock {
        /// The private key to try first. Default: your SSH config and agent.
        identity_file: Option<PathBuf>,
    }

    pub struct VersionsBlock {
        /// The container runtime of kubeadm nodes.
        containerd: Option<At<Version>>,
        /// The OCI runtime of kubeadm nodes.
        runc: Option<At<Version>>,
        /// The reference CNI plugins.
        cni_plugins: Option<At<Version>>,
        /// The N of k3s's release `vX.Y.Z+k3sN`. Default: 1.
        k3s: Option<At<Int<1, 99>>>,
        /// The Helm that renders charts.
        helm: Option<Version>,
    }

    pub struct DownloadsBlock {
        /// `https://HOST/PATH` is fetched from `MIRROR/HOST/PATH`.
        mirror: Option<Url>,
    }

    pub struct RegistryBlock {
        /// The registry to pull from instead.
        mirror: Option<Url>,
        /// The account to pull as. Needs `password`.
        username: Option<Username>,
        /// Where the account's password or token comes from.
        password: Option<SecretSource>,
    }

    #[derive(Default)]
    pub struct KubeadmBlock {
        /// Preflight checks whose failure is only a warning, such as `SystemVerification`.
        ignore_preflight_errors: Vec<Word>,
        /// More names and addresses for the API server's certificate.
        cert_sans: Vec<CertName>,
        /// More flags for kube-apiserver, without the leading dashes.
        api_server_args: Flags,
        /// More flags for kube-controller-manager, without the leading dashes.
        controller_manager_args: Flags,
        /// More flags for kube-scheduler, without the leading dashes.
        scheduler_args: Flags,
        /// An etcd 3.5 release in place of kubeadm's own, as the upgrade to 1.34 may need first. Only before 1.34.
        etcd_version: Option<At<Version>>,
    }
}
