use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use secrecy::SecretString;
use serde::Serialize;
use topology::{Arch, Lab, Name, Role, Taint};

pub const API_PORT: u16 = 6443;

/// The lab, with what had to be observed or chosen before any node can be set up.
#[derive(Debug, Clone)]
pub struct Blueprint {
    pub lab: Arc<Lab>,
    /// What the API's name stands for: the virtual IP, or the one control plane.
    pub api_address: Ipv4Addr,
    pub vip: Option<Ipv4Addr>,
    /// Every node that pods can be on.
    pub peers: BTreeMap<Name, Peer>,
    /// The registries' logins, as a Docker `config.json`.
    pub registry_logins: Option<SecretString>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Peer {
    pub address: Ipv4Addr,
    pub pod_range: Ipv4Net,
}

/// One node, as the cluster is to know it.
#[derive(Debug, Clone, Serialize)]
pub struct Member {
    /// The Node's name. It stays when the lab file renames the machine.
    pub name: Name,
    pub role: Role,
    /// Whether it is a member of etcd.
    pub etcd: bool,
    pub arch: Arch,
    pub address: Ipv4Addr,
    pub pod_range: Ipv4Net,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

/// The same from the cluster's first day, so that no certificate or kubelet has to change when it becomes HA.
pub fn api_name(lab: &Name) -> String {
    format!("api.{lab}.homelab.internal")
}

impl Blueprint {
    pub(crate) fn api_endpoint(&self) -> String {
        format!("{}:{API_PORT}", api_name(&self.lab.name))
    }

    /// The tenth address of the service range, as both distributions choose it.
    pub(crate) fn dns_address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.lab.cluster.service_cidr.network().to_bits().saturating_add(10))
    }
}
