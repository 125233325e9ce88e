//! What each host remembers for the lab.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use provision::host::{Record, Settings};
use serde::{Deserialize, Serialize};
use topology::{Cni, Distribution, Lab, Name, Owner, Role, Size, Version};

/// The first thing written to a host, and the last thing removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub owner: Owner,
    #[serde(flatten)]
    pub place: Place,
}

/// A host's place in the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The Node's name.
    pub node: Name,
    pub role: Role,
    pub address: Ipv4Addr,
    pub pod_range: Ipv4Net,
    pub shape: Shape,
    pub vip: Option<Ipv4Addr>,
    /// Whether control planes run pods, for when the lab file does not say.
    pub schedulable_control_plane: bool,
}

/// What cannot change in a cluster's life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub distribution: Distribution,
    pub cni: Cni,
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
}

/// Written before an init, a join or a reset starts, and again when it has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    Founding,
    Joining,
    /// A reset has begun, so only another one makes the host usable.
    Leaving,
    /// `settings` are those of a control plane's own components.
    Member {
        version: Version,
        settings: Settings,
    },
}

/// The size that a VM's guest has put to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fitted(pub Size);

impl Record for Mark {
    const NAME: &str = "mark";
}

impl Record for Membership {
    const NAME: &str = "membership";
}

impl Record for Fitted {
    const NAME: &str = "size";
}

impl Shape {
    pub fn of(lab: &Lab) -> Self {
        let topology::Cluster { distribution, cni, pod_cidr, service_cidr, .. } = lab.cluster;
        Self { distribution, cni, pod_cidr, service_cidr }
    }

    pub fn settings(&self) -> Settings {
        Settings::from([
            ("distribution".into(), self.distribution.to_string()),
            ("cni".into(), self.cni.to_string()),
            ("pod_cidr".into(), self.pod_cidr.to_string()),
            ("service_cidr".into(), self.service_cidr.to_string()),
        ])
    }
}
