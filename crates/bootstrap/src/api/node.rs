//! A Node as the lab sees it, and the labels, taints and marks that the lab keeps on it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::Result;
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::{self as core, Node};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, PostParams};
use plan::Change;
use provision::host::Settings;
use serde::{Deserialize, Serialize};
use topology::{Name, Role, SshTarget, Taint};

use super::unless_gone;
use crate::Member;

const MARK: &str = "homelab.internal/node";
const FORMAT: u32 = 1;
pub(super) const CORDONED_BY_US: &str = "homelab.internal/cordoned";

/// What the lab wants of a Node. The Node keeps a copy, so that what is no longer declared can be taken away.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    format: u32,
    pub role: Role,
    pub address: Ipv4Addr,
    /// Set where the lab chooses it, and not the controller manager.
    pub pod_range: Option<Ipv4Net>,
    /// How its machine is reached. `None` for a VM.
    pub ssh: Option<SshTarget>,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
}

#[derive(Debug, Clone)]
pub struct NodeFacts {
    /// `None` on a Node that the lab did not add.
    pub registration: Option<Registration>,
    /// `Err` says why not.
    pub ready: Result<(), String>,
    pub kubelet_version: String,
    /// The boot that its last report is from.
    pub boot_id: Option<String>,
    pub cordoned_by_us: bool,
    node: Node,
}

impl Registration {
    pub fn new(member: &Member, ssh: Option<SshTarget>, routed: bool) -> Self {
        let mut labels = member.labels.clone();
        labels.entry(format!("node-role.kubernetes.io/{}", member.role)).or_default();
        let Member { role, address, .. } = *member;
        let pod_range = routed.then_some(member.pod_range);
        Self { format: FORMAT, role, address, pod_range, ssh, labels, taints: member.taints.clone() }
    }

    /// The Node as it should be: ours set, our old ones gone, and others' kept.
    pub fn applied_to(&self, mut node: Node) -> Node {
        let old = Self::of(&node);
        let (old_labels, old_taints) = old.map(|old| (old.labels, old.taints)).unwrap_or_default();
        node.labels_mut().retain(|key, _| !old_labels.contains_key(key));
        node.labels_mut().extend(self.labels.clone());
        node.annotations_mut().insert(MARK.to_owned(), serde_json::json!(self).to_string());

        let spec = node.spec.get_or_insert_default();
        let ours: Vec<_> = old_taints.iter().chain(&self.taints).map(taint).collect();
        let taints = spec.taints.get_or_insert_default();
        taints.retain(|other| !ours.iter().any(|our| (&our.key, &our.effect) == (&other.key, &other.effect)));
        taints.extend(self.taints.iter().map(taint));
        if let (None, Some(range)) = (&spec.pod_cidr, self.pod_range) {
            (spec.pod_cidr, spec.pod_cidrs) = (Some(range.to_string()), Some(vec![range.to_string()]));
        }
        node
    }

    fn of(node: &Node) -> Option<Self> {
        serde_json::from_str(node.annotations().get(MARK)?).ok().filter(|mark: &Self| mark.format <= FORMAT)
    }
}

impl From<Node> for NodeFacts {
    fn from(node: Node) -> Self {
        let status = node.status.as_ref();
        let condition = status.and_then(|status| status.conditions.as_ref()?.iter().find(|c| c.type_ == "Ready"));
        let ready = match condition {
            Some(condition) if condition.status == "True" => Ok(()),
            Some(condition) => Err(condition.message.clone().unwrap_or_default()),
            None => Err("its kubelet has not reported yet".to_owned()),
        };
        let info = status.and_then(|status| status.node_info.as_ref());
        Self {
            registration: Registration::of(&node),
            ready,
            kubelet_version: info.map(|info| info.kubelet_version.clone()).unwrap_or_default(),
            boot_id: info.map(|info| info.boot_id.clone()).filter(|id| !id.is_empty()),
            cordoned_by_us: node.annotations().contains_key(CORDONED_BY_US),
            node,
        }
    }
}

impl NodeFacts {
    /// What `register` would change, or `None` if nothing.
    pub fn changes_for(&self, wanted: &Registration) -> Option<Vec<Change>> {
        let changes = Change::between(&settings(&self.node), &settings(&wanted.applied_to(self.node.clone())));
        (!changes.is_empty() || self.registration.as_ref() != Some(wanted)).then_some(changes)
    }
}

fn settings(node: &Node) -> Settings {
    let labels = node.labels().iter().map(|(key, value)| (format!("label {key}"), format!("{value:?}")));
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).map(|taint| {
        (format!("taint {}:{}", taint.key, taint.effect), format!("{:?}", taint.value.as_deref().unwrap_or_default()))
    });
    let range = node.spec.as_ref().and_then(|spec| spec.pod_cidr.clone()).map(|range| ("pod range".to_owned(), range));
    labels.chain(taints).chain(range).collect()
}

pub(crate) fn taint(taint: &Taint) -> core::Taint {
    core::Taint {
        key: taint.key.clone(),
        value: taint.value.clone(),
        effect: format!("{:?}", taint.effect),
        time_added: None,
    }
}

/// Creates the Node if it is missing. Before a join, that means that no pod ever sees it without its taints.
pub async fn register(client: &kube::Client, name: &Name, wanted: &Registration) -> Result<()> {
    let (nodes, params) = (Api::<Node>::all(client.clone()), PostParams::default());
    loop {
        let written = match nodes.get_opt(name.as_str()).await? {
            Some(node) => nodes.replace(name.as_str(), &params, &wanted.applied_to(node)).await,
            None => {
                let mut node = Node::default();
                node.metadata.name = Some(name.to_string());
                nodes.create(&params, &wanted.applied_to(node)).await
            }
        };
        match written {
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_already_exists() => {}
            written => return Ok(written.map(drop)?),
        }
    }
}

pub async fn delete_node(client: &kube::Client, name: &Name) -> Result<()> {
    Ok(unless_gone(Api::<Node>::all(client.clone()).delete(name.as_str(), &DeleteParams::default()).await)?)
}
