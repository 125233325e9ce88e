//! etcd's members, and whether it keeps its quorum without one of them.

use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use plan::Fault;
use topology::Name;

pub struct Member {
    pub id: u64,
    /// Its Node's name. Empty until the member has started once.
    pub node: String,
    pub peer_urls: Vec<String>,
    pub learner: bool,
    pub healthy: bool,
}

pub struct Members(pub Vec<Member>);

impl Members {
    /// How many vote, and how many of those are healthy, leaving out the members that `without` picks.
    fn votes(&self, without: impl Fn(&Member) -> bool) -> (usize, usize) {
        let voters = || self.0.iter().filter(|member| !member.learner && !without(member));
        (voters().count(), voters().filter(|member| member.healthy).count())
    }

    pub fn check_quorum_without(&self, node: &Name) -> Result<()> {
        let (all, _) = self.votes(|_| false);
        let (_, healthy_others) = self.votes(|member| member.node == node.as_str());
        // With fewer than three members, any restart is an outage, and the plan says so.
        if all >= 3 && healthy_others * 2 <= all {
            bail!(lost_quorum(node, healthy_others, all));
        }
        Ok(())
    }

    /// The ids of a node's members, if the others have a quorum among themselves.
    pub fn removable(&self, node: &Name, address: Ipv4Addr) -> Result<Vec<u64>> {
        let peer_url = format!("https://{address}:2380");
        let leaves = |member: &Member| member.node == node.as_str() || member.peer_urls.contains(&peer_url);
        let ids: Vec<_> = self.0.iter().filter(|member| leaves(member)).map(|member| member.id).collect();
        let (staying, healthy) = self.votes(leaves);
        if !ids.is_empty() && healthy * 2 <= staying {
            bail!(lost_quorum(node, healthy, staying));
        }
        Ok(ids)
    }
}

fn lost_quorum(node: &Name, healthy: usize, all: usize) -> Fault {
    Fault::new(format!("without {node}, etcd would have {healthy} healthy members of {all}, which is no quorum"))
        .hint("bring the other control planes back first, then run `homelab up` again")
}
