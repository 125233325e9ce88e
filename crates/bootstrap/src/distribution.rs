use std::collections::BTreeMap;

use anyhow::Result;
use artifacts::Image;
use async_trait::async_trait;
use plan::Context;
use provision::host::{Facts, Package, Part, Probe, Settings};
use provision::ssh::Connection;
use topology::{Lab, Name, Node, Owner, Role, Version};

use crate::k3s::K3s;
use crate::kubeadm::Kubeadm;
use crate::{Blueprint, Credentials, Member};

/// Where a snapshot of etcd passes through on a control plane, readable by root alone.
pub const SNAPSHOT_FILE: &str = "/var/lib/homelab/snapshot.db";

pub fn distribution(kind: topology::Distribution) -> &'static dyn Distribution {
    match kind {
        topology::Distribution::Kubeadm => &Kubeadm,
        topology::Distribution::K3s => &K3s,
    }
}

/// What changing a part does to a node that is in the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disturbance {
    None,
    /// The node's agent restarts, and pods run on.
    Restart,
    /// Pods may restart, so the node is drained first.
    Drain,
}

#[derive(Debug, Clone)]
pub struct NodePart {
    pub part: Part,
    pub disturbance: Disturbance,
}

/// One node, while a step works on it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub host: &'a Connection,
    pub member: &'a Member,
    pub blueprint: &'a Blueprint,
    pub credentials: &'a Credentials,
    pub context: &'a Context,
}

/// All that differs between kinds of Kubernetes. The planner owns the order; every method is safe to run again.
#[async_trait]
pub trait Distribution: Sync {
    /// What to look for on a host. Its `paths` are those that another installation would have too.
    fn probe(&self) -> Probe;
    /// Where a node has the cluster's CA certificate.
    fn ca_file(&self) -> &'static str;
    /// The group that the cluster makes an administrator.
    fn admin_group(&self) -> &'static str;
    fn packages(&self, lab: &Lab) -> Vec<Package>;
    fn parts(&self, blueprint: &Blueprint, member: &Member) -> Result<Vec<NodePart>>;
    /// The part that `required_images` needs, and the one that `import_images` needs. `None` if the parts bring the images.
    fn image_parts(&self) -> Option<(&'static str, &'static str)>;
    /// The images that nodes will probably need, to download ahead.
    fn expected_images(&self, lab: &Lab) -> Vec<String>;
    fn runs_on(&self, image: &str, role: Role) -> bool;
    /// The labels that the lab keeps on a node's Node.
    fn labels(&self, node: &Node) -> BTreeMap<String, String> {
        node.labels.clone()
    }
    /// Whether a member has an etcd of its own, which a distribution may let it go without.
    fn holds_etcd(&self, _control_plane: &Facts) -> bool {
        true
    }
    /// What `reconfigure` applies.
    fn control_plane_settings(&self, blueprint: &Blueprint) -> Settings;
    /// What `reconfigure_proxy` applies.
    fn proxy_settings(&self, blueprint: &Blueprint) -> Settings;

    async fn required_images(&self, site: Site<'_>) -> Result<Vec<String>>;
    async fn import_images(&self, site: Site<'_>, images: &[Image]) -> Result<()>;
    /// Founds the cluster, or finishes founding it. It never discards etcd's data.
    async fn init(&self, site: Site<'_>) -> Result<()>;
    /// Whether nodes can join, which is a little before `init` ends.
    async fn accepts_joins(&self, client: &kube::Client) -> Result<bool>;
    /// Starts afresh after a join that was cut short.
    async fn join(&self, site: Site<'_>, client: &kube::Client) -> Result<()>;
    async fn reconfigure(&self, site: Site<'_>) -> Result<()>;
    async fn reconfigure_proxy(&self, site: Site<'_>, client: &kube::Client) -> Result<()>;
    /// `leads` is true for the first control plane of an upgrade.
    async fn upgrade(&self, site: Site<'_>, leads: bool) -> Result<()>;
    /// Needs no working API.
    async fn renew_certificates(&self, site: Site<'_>) -> Result<()>;
    async fn restart_agent(&self, host: &Connection) -> Result<()>;
    /// Fails unless etcd, asked on `host`, keeps its quorum while `node` is away.
    async fn check_quorum_without(&self, host: &Connection, node: &Name) -> Result<()>;
    /// Takes a control plane out of etcd, through another one.
    async fn remove_from_etcd(&self, host: &Connection, node: &Name, address: std::net::Ipv4Addr) -> Result<()>;
    /// For an etcd that is no pod, so that the API does not show its version.
    async fn etcd_version(&self, _control_plane: &Connection) -> Result<Option<Version>> {
        Ok(None)
    }
    /// Writes a snapshot of etcd to [`SNAPSHOT_FILE`] on a control plane.
    async fn save_snapshot(&self, host: &Connection) -> Result<()>;
    /// On a prepared host that is in no cluster: turns [`SNAPSHOT_FILE`] into the data that `init` then starts from.
    async fn load_snapshot(&self, site: Site<'_>) -> Result<()>;
    /// Stops everything and removes all that the lab put on the host, but for packages and local volumes.
    async fn reset(&self, host: &Connection) -> Result<()>;
    async fn recover_credentials(&self, control_plane: &Connection, owner: Owner) -> Result<Credentials>;
}
