//! The members of the stacked etcd, asked through a control plane.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use provision::ssh::{Connection, Script};
use serde::Deserialize;
use topology::Name;

use super::script;
use crate::etcd::{Member, Members};

#[derive(Deserialize)]
struct MemberList {
    members: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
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

pub async fn members(host: &Connection) -> Result<Members> {
    let output = host.run(script!("list etcd's members", "etcd-members.sh")).await?;
    parse(&output).context("etcd's list of members makes no sense")
}

fn parse(output: &str) -> Result<Members> {
    let (list, health) = output.split_once('\n').context("it is cut short")?;
    let health: Vec<Health> = serde_json::from_str(health)?;
    let member = |Listed { id, name, peer_urls, client_urls, learner }| {
        let healthy = health.iter().any(|h| h.health && client_urls.contains(&h.endpoint));
        Member { id, node: name, peer_urls, learner, healthy }
    };
    Ok(Members(serde_json::from_str::<MemberList>(list)?.members.into_iter().map(member).collect()))
}

pub async fn remove(host: &Connection, node: &Name, address: Ipv4Addr) -> Result<()> {
    for id in members(host).await?.removable(node, address)? {
        let script: Script = script!(format!("remove {node} from etcd"), "etcd-remove.sh");
        host.run(script.with("member", format!("{id:x}"))).await?;
    }
    Ok(())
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
        parse(&format!("{}\n{}", json!({"members": list}), json!(health))).unwrap()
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
