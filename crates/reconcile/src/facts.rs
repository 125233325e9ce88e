//! All that planning knows of the world.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use bootstrap::{Credentials, Fitted, Mark, Membership, api, kubeconfig, pki};
use jiff::Timestamp;
use plan::Fact;
use provision::ssh::NewHostKey;
use provision::{host, vm};
use secrecy::SecretString;
use topology::{Lab, Name, Role};

use crate::hosts::Reach;

#[derive(Clone)]
pub struct Facts {
    pub now: Timestamp,
    pub keys: Keys,
    /// The one that we keep for the user.
    pub kubeconfig: Option<kubeconfig::Summary>,
    /// `None` in a lab with no VMs.
    pub hypervisor: Option<vm::Facts>,
    /// A machine that does not exist yet is not listed.
    pub hosts: BTreeMap<Reach, Result<Host, String>>,
    pub cluster: Fact<Cluster>,
    /// By Node, for those that are to leave or be rebuilt.
    pub local_data: BTreeMap<Name, BTreeSet<String>>,
    pub registry_logins: Option<SecretString>,
}

#[derive(Clone)]
pub enum Keys {
    None,
    Stored(Arc<Credentials>),
    /// Read from a control plane, because this machine has none, or another cluster's.
    Recovered(Arc<Credentials>),
    Restored(Arc<Credentials>),
}

#[derive(Clone)]
pub struct Host {
    pub facts: host::Facts,
    pub mark: Option<Mark>,
    pub membership: Option<Membership>,
    pub fitted: Option<Fitted>,
    /// The name or address at which this machine reaches it, and what that resolved to.
    pub endpoint: String,
    pub peer: IpAddr,
    pub new_key: Option<NewHostKey>,
}

#[derive(Clone)]
pub struct Cluster {
    /// The URL that answered.
    pub server: String,
    pub api: api::Facts,
}

impl Keys {
    /// The SSH key stays the one that the lab's VMs have now.
    pub fn restored_from(&self, backup: &Credentials) -> Self {
        let ssh_key = self.credentials().map_or(backup, Arc::as_ref).ssh_key.clone();
        Self::Restored(Arc::new(Credentials { ssh_key, ..backup.clone() }))
    }

    pub fn credentials(&self) -> Option<&Arc<Credentials>> {
        match self {
            Self::None => None,
            Self::Stored(credentials) | Self::Recovered(credentials) | Self::Restored(credentials) => Some(credentials),
        }
    }
}

impl Host {
    pub fn new(facts: host::Facts, endpoint: String, peer: IpAddr, new_key: Option<NewHostKey>) -> Result<Self> {
        let (mark, membership, fitted) = (facts.record()?, facts.record()?, facts.record()?);
        Ok(Self { facts, mark, membership, fitted, endpoint, peer, new_key })
    }

    pub fn is_member(&self) -> bool {
        matches!(self.membership, Some(Membership::Member { .. }))
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.place.role == role)
    }

    /// When the first of the node's own certificates expires.
    pub fn certificates_expire(&self, ca_file: &str) -> Option<Timestamp> {
        let leaves = self.facts.certificates.iter().filter(|(file, _)| *file != ca_file);
        leaves.filter_map(|(_, der)| pki::expiry(der).ok()).min()
    }
}

impl Facts {
    /// As if nothing existed.
    pub fn offline(lab: &Lab) -> Self {
        let has_vms = lab.nodes.values().any(|node| Reach::of(node).ssh().is_none());
        Self {
            now: Timestamp::now(),
            keys: Keys::None,
            kubeconfig: None,
            hypervisor: has_vms.then(vm::Facts::offline),
            hosts: BTreeMap::new(),
            cluster: Fact::Absent,
            local_data: BTreeMap::new(),
            registry_logins: None,
        }
    }

    pub fn host(&self, reach: &Reach) -> Option<&Host> {
        self.hosts.get(reach)?.as_ref().ok()
    }

    pub fn reached(&self) -> impl Iterator<Item = (&Reach, &Host)> {
        self.hosts.iter().filter_map(|(reach, host)| Some((reach, host.as_ref().ok()?)))
    }

    pub fn node(&self, name: &Name) -> Option<&api::NodeFacts> {
        self.cluster.present()?.api.nodes.get(name)
    }

    /// The name that Kubernetes knows a declared node by: the one it joined under.
    pub fn node_name(&self, node: &topology::Node) -> Name {
        let reach = Reach::of(node);
        let marked = self.host(&reach).and_then(|host| host.mark.as_ref()).map(|mark| &mark.place.node);
        let registered = || self.registered().find(|(_, other)| *other == reach).map(|(name, _)| name);
        marked.or_else(registered).unwrap_or(&node.name).clone()
    }

    /// Its reset was cut short, or it is a control plane that the others went on without.
    pub fn must_be_wiped(&self, node: &topology::Node) -> bool {
        let (name, host) = (self.node_name(node), self.host(&Reach::of(node)));
        let is_control_plane = |name: &Name| {
            self.node(name).and_then(|node| node.registration.as_ref()).is_some_and(|it| it.role == Role::ControlPlane)
        };
        let was_dropped = !is_control_plane(&name) && self.registered().any(|(other, _)| is_control_plane(other));
        host.is_some_and(|host| {
            host.membership == Some(Membership::Leaving)
                || host.is_member() && host.has_role(Role::ControlPlane) && was_dropped
        })
    }

    /// The Nodes that the lab added, and their machines.
    pub fn registered(&self) -> impl Iterator<Item = (&Name, Reach)> {
        let nodes = self.cluster.present().into_iter().flat_map(|cluster| &cluster.api.nodes);
        nodes.filter_map(|(name, node)| {
            let ssh = node.registration.as_ref()?.ssh.clone();
            Some((name, ssh.map_or_else(|| Reach::Vm(name.clone()), Reach::Ssh)))
        })
    }

    /// The lab's Nodes and VMs that its file no longer declares.
    pub fn leaving(&self, lab: &Lab) -> BTreeMap<Name, Reach> {
        let declared: BTreeSet<_> = lab.nodes.values().map(|node| self.node_name(node)).collect();
        let vms = self.hypervisor.iter().flat_map(|hypervisor| hypervisor.vms.keys());
        let all = self.registered().chain(vms.map(|name| (name, Reach::Vm(name.clone()))));
        all.filter(|(name, _)| !declared.contains(*name)).map(|(name, reach)| (name.clone(), reach)).collect()
    }
}
