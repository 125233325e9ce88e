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

/// True from the start of a renewal of certificates until everything uses the new ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renewing(pub bool);

impl Record for Renewing {
    const NAME: &str = "renewing";
}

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

#[cfg(test)]
mod tests {
    use super::*;

    /// Hosts hold these, so every later release has to read them.
    #[test]
    fn format_1_is_read() {
        let mark = r#"{"owner":{"lab":"acme","id":"k3j2h1g0f9e8","file":"/labs/acme.toml"},"node":"nuc",
            "role":"control-plane","address":"192.0.2.1","pod_range":"10.244.3.0/24","vip":null,
            "shape":{"distribution":"kubeadm","cni":"routed","pod_cidr":"10.244.0.0/16","service_cidr":"10.96.0.0/12"},
            "schedulable_control_plane":true}"#;
        let mark: Mark = serde_json::from_str(mark).unwrap();
        assert_eq!(
            (mark.owner.lab.as_str(), mark.place.role, mark.place.shape.cni),
            ("acme", Role::ControlPlane, Cni::Routed)
        );

        let states = r#"["founding","joining","leaving",{"member":{"version":"1.33.4","settings":{"a":"b"}}}]"#;
        let member =
            Membership::Member { version: Version::new(1, 33, 4), settings: [("a".into(), "b".into())].into() };
        let states: Vec<Membership> = serde_json::from_str(states).unwrap();
        assert_eq!(states, [Membership::Founding, Membership::Joining, Membership::Leaving, member]);

        let size: Fitted = serde_json::from_str(r#"{"cpus":2,"memory_mib":4096,"disk_gib":80}"#).unwrap();
        assert_eq!(size, Fitted(Size { cpus: 2, memory_mib: 4096, disk_gib: 80 }));
    }
}
