//! The members of the stacked etcd, asked through a control plane.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use plan::Fault;
use provision::ssh::{Connection, Script};
use serde::Deserialize;
use topology::Name;

use super::script;

#[derive(Deserialize)]
struct MemberList {
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    #[serde(rename = "ID")]
    id: u64,
    /// Empty until the member has started once.
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(rename = "clientURLs", default)]
    client_urls: Vec<String>,
    #[serde(rename = "isLearner", default)]
    learner: bool,
}

#[derive(Deserialize)]
struct Health {
    endpoint: String,
    health: bool,
}

pub struct Members {
    members: Vec<Member>,
    health: Vec<Health>,
}

impl Members {
    pub async fn ask(host: &Connection) -> Result<Self> {
        let output = host.run(script!("list etcd's members", "etcd-members.sh")).await?;
        Self::parse(&output).context("etcd's list of members makes no sense")
    }

    fn parse(output: &str) -> Result<Self> {
        let (list, health) = output.split_once('\n').context("it is cut short")?;
        Ok(Self { members: serde_json::from_str::<MemberList>(list)?.members, health: serde_json::from_str(health)? })
    }

    /// How many vote, and how many of those are healthy, leaving out the members that `without` picks.
    fn votes(&self, without: impl Fn(&Member) -> bool) -> (usize, usize) {
        let healthy =
            |member: &&Member| self.health.iter().any(|h| h.health && member.client_urls.contains(&h.endpoint));
        let voters = || self.members.iter().filter(|member| !member.learner && !without(member));
        (voters().count(), voters().filter(healthy).count())
    }

    pub fn check_quorum_without(&self, node: &Name) -> Result<()> {
        let (all, _) = self.votes(|_| false);
        let (_, healthy_others) = self.votes(|member| member.name == node.as_str());
        // With fewer than three members, any restart is an outage, and the plan says so.
        if all >= 3 && healthy_others * 2 <= all {
            bail!(lost_quorum(node, healthy_others, all));
        }
        Ok(())
    }
}

pub async fn remove(host: &Connection, node: &Name, address: Ipv4Addr) -> Result<()> {
    let members = Members::ask(host).await?;
    let peer_url = format!("https://{address}:2380");
    let leaves = |member: &Member| member.name == node.as_str() || member.peer_urls.contains(&peer_url);
    for member in members.members.iter().filter(|member| leaves(member)) {
        let (staying, healthy) = members.votes(leaves);
        if healthy * 2 <= staying {
            bail!(lost_quorum(node, healthy, staying));
        }
        let script: Script = script!(format!("remove {node} from etcd"), "etcd-remove.sh");
        host.run(script.with("member", format!("{:x}", member.id))).await?;
    }
    Ok(())
}

fn lost_quorum(node: &Name, healthy: usize, all: usize) -> Fault {
    Fault::new(format!("without {node}, etcd would have {healthy} healthy members of {all}, which is no quorum"))
        .hint("bring the other control planes back first, then run `homelab up` again")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn members(healthy: &[bool]) -> Members {
        let url = |n: usize| format!("https://10.0.0.{n}:2379");
        let list: Vec<_> = (1..=healthy.len())
            .map(|n| json!({"ID": n, "name": format!("cp-{n}"), "peerURLs": [], "clientURLs": [url(n)]}))
            .collect();
        let health: Vec<_> = healthy.iter().zip(1..).map(|(up, n)| json!({"endpoint": url(n), "health": up})).collect();
        Members::parse(&format!("{}\n{}", json!({"members": list}), json!(health))).unwrap()
    }

    #[test]
    fn a_restart_needs_a_majority_among_the_others() {
        let allowed = |healthy: &[bool]| members(healthy).check_quorum_without(&"cp-1".parse().unwrap()).is_ok();
        assert!(allowed(&[true]));
        assert!(allowed(&[true, true, true]));
        assert!(allowed(&[false, true, true]));
        assert!(!allowed(&[true, true, false]));
        assert!(allowed(&[true, true, true, true, false]));
        assert!(!allowed(&[true, true, true, false, false]));
    }
}
