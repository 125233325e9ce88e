//! How a lab is doing.

use anyhow::Result;
use jiff::Timestamp;
use plan::{Fact, Note};
use serde::Serialize;
use topology::Name;

use crate::facts::Facts;
use crate::hosts::Reach;
use crate::observe::one_line;
use crate::{NodeRow, Request, Session, planner};

#[derive(Debug, Serialize)]
pub struct Status {
    pub lab: Name,
    /// The API answers, every declared node is Ready, and cluster DNS is available.
    pub ready: bool,
    /// A word or a sentence on the cluster as a whole.
    pub cluster: String,
    pub nodes: Vec<NodeStatus>,
    /// How many steps `up` would take.
    pub pending: usize,
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize)]
pub struct NodeStatus {
    #[serde(flatten)]
    pub node: NodeRow,
    pub state: &'static str,
    pub version: Option<String>,
    pub certificates_expire: Option<Timestamp>,
}

const READY: &str = "Ready";

impl Session {
    pub async fn status(&self) -> Result<Status> {
        let request = Request::default();
        let (mut facts, way_in) = self.observe(&request).await?;
        // The status matters most when something is wrong, so a plan that is refused is only a note.
        let (pending, notes) = match self.plan_up(&mut facts, way_in.as_ref(), &request).await {
            Ok(proposal) => (proposal.plan.steps().len(), proposal.notes),
            Err(refusal) => (0, vec![Note::Held(format!("`up` would refuse: {}", one_line(&refusal)))]),
        };
        let rows = planner::rows(&self.lab, &facts, &request)?;
        let nodes: Vec<_> = rows.into_iter().filter_map(|row| self.node_status(&facts, row)).collect();
        let ready_nodes = nodes.iter().filter(|node| node.state == READY).count();
        let halt = facts.hypervisor.as_ref().and_then(|hypervisor| hypervisor.halt.as_ref());
        let (ready, cluster) = match &facts.cluster {
            Fact::Absent if facts.hosts.values().any(Result::is_err) => (false, "unknown".to_owned()),
            Fact::Absent => (false, "not created".to_owned()),
            Fact::Unknown(why) => (false, why.clone()),
            Fact::Present(cluster) => {
                let dns = if cluster.api.dns_available { "available" } else { "not available" };
                let summary = format!("{ready_nodes} of {} nodes Ready, DNS {dns}", nodes.len());
                (cluster.api.dns_available && ready_nodes == nodes.len(), summary)
            }
        };
        let (ready, cluster) = halt.map_or((ready, cluster), |halt| (false, halt.to_string()));
        Ok(Status { lab: self.lab.name.clone(), ready, cluster, nodes, pending, notes })
    }

    fn node_status(&self, facts: &Facts, row: NodeRow) -> Option<NodeStatus> {
        let declared = self.lab.nodes.get(&row.name)?;
        let (reach, node) = (Reach::of(declared), facts.node(&facts.node_name(declared)));
        let vm = facts.hypervisor.as_ref().and_then(|hypervisor| hypervisor.vms.get(&row.name));
        let state = match (facts.hosts.get(&reach), node) {
            (None, _) => "no VM",
            (Some(Err(_)), _) if vm.is_some_and(|vm| !vm.running) => "stopped",
            (Some(Err(_)), _) => "unreachable",
            (Some(Ok(host)), _) if !host.is_member() => "not joined",
            (Some(Ok(_)), None) => "unknown",
            (Some(Ok(_)), Some(node)) if node.ready.is_ok() => READY,
            (Some(Ok(_)), Some(_)) => "NotReady",
        };
        Some(NodeStatus {
            state,
            version: node.map(|node| node.kubelet_version.clone()).filter(|version| !version.is_empty()),
            certificates_expire: facts
                .host(&reach)
                .and_then(|host| host.certificates_expire(self.distribution.ca_file())),
            node: row,
        })
    }
}
