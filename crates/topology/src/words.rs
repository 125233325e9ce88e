//! How the lab's enums are written.

use crate::read::choice;
use crate::{Arch, Cni, Distribution, Role, TaintEffect, Topology};

choice! { impl Distribution { Kubeadm = "kubeadm", K3s = "k3s" } unsupported "k0s", "rke2", "microk8s", "talos" }
choice! { impl Topology { Single = "k8s-single", Multi = "k8s-multi", Ha = "k8s-ha" } }
choice! { impl Cni { Routed = "routed", Flannel = "flannel", Cilium = "cilium", Calico = "calico", None = "none" } }
choice! { impl Role { ControlPlane = "control-plane", Worker = "worker" } }
choice! { impl Arch { Amd64 = "amd64", Arm64 = "arm64" } }
choice! { impl TaintEffect { NoSchedule = "NoSchedule", PreferNoSchedule = "PreferNoSchedule", NoExecute = "NoExecute" } }

impl Arch {
    /// From what `uname -m` prints.
    pub fn from_uname(machine: &str) -> Option<Self> {
        [Self::Amd64, Self::Arm64].into_iter().find(|arch| [arch.uname(), arch.as_str()].contains(&machine.trim()))
    }

    /// As Linux and libvirt name it.
    pub fn uname(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}
