//! The embedded etcd, asked through a server.
//!
//! k3s removes a member when its Node is deleted, but checks no quorum, and cannot see a member that has no Node.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use provision::ssh::{Connection, Script};
use serde::Deserialize;
use topology::{Name, Version};

use super::script;
use crate::etcd::{Member, Members};

#[derive(Deserialize)]
struct Peer {
    id: u64,
    /// The Node's name, a hyphen and a random word.
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(rename = "isLearner", default)]
    learner: bool,
}

#[derive(Deserialize)]
struct Versions {
    etcdserver: Version,
}

/// `None` on a server that has no etcd.
pub async fn members(host: &Connection) -> Result<Option<Members>> {
    let output = host.run(script!("list etcd's members", "etcd-members.sh")).await?;
    let parsed = output.split_once('\n').map(|(list, healthy)| parse(list, healthy));
    parsed.transpose().context("etcd's list of members makes no sense")
}

fn parse(list: &str, healthy: &str) -> Result<Members> {
    let member = |Peer { id, name, peer_urls, learner }| Member {
        node: name.rsplit_once('-').map(|(node, _)| node.to_owned()).unwrap_or_default(),
        healthy: healthy.lines().any(|url| peer_urls.iter().any(|own| own == url)),
        id,
        peer_urls,
        learner,
    };
    Ok(Members(serde_json::from_str::<Vec<Peer>>(list)?.into_iter().map(member).collect()))
}

pub async fn remove(host: &Connection, node: &Name, address: Ipv4Addr) -> Result<()> {
    let members = members(host).await?.with_context(|| format!("{} has no etcd", host.destination.host))?;
    for id in members.removable(node, address)? {
        let escapes: String = removal_request(id).iter().map(|byte| format!("\\0{byte:03o}")).collect();
        let script = script!(format!("remove {node} from etcd"), "etcd-remove.sh");
        host.run(script.with("member", id).with("request", escapes)).await?;
    }
    Ok(())
}

/// A `MemberRemoveRequest`, whose one field is the id as a varint, in a gRPC frame.
fn removal_request(mut id: u64) -> Vec<u8> {
    let mut message = vec![0x08];
    while id >= 0x80 {
        message.push(id as u8 | 0x80);
        id >>= 7;
    }
    message.push(id as u8);
    [vec![0, 0, 0, 0, message.len() as u8], message].concat()
}

pub async fn version(host: &Connection) -> Result<Option<Version>> {
    let output = host.run(script!("read etcd's version", "etcd-version.sh")).await?;
    let parsed = (!output.is_empty()).then(|| serde_json::from_str::<Versions>(&output));
    Ok(parsed.transpose().context("etcd's version makes no sense")?.map(|versions| versions.etcdserver))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = r#"[
        {"id":18446744073709551615,"peerURLs":["https://10.0.0.1:2380"],"name":"cp-1-0a1b2c3d"},
        {"id":2,"peerURLs":["https://10.0.0.2:2380"],"name":"cp-1-b-0a1b2c3d"},
        {"id":3,"peerURLs":["https://10.0.0.3:2380"],"name":"cp-3-0a1b2c3d"},
        {"id":4,"peerURLs":["https://10.0.0.4:2380"],"isLearner":true}]"#;

    fn removable(node: &str, host: u8, healthy: &[u8]) -> Result<Vec<u64>> {
        let healthy: Vec<_> = healthy.iter().map(|n| format!("https://10.0.0.{n}:2380")).collect();
        parse(LIST, &healthy.join("\n"))?.removable(&node.parse()?, [10, 0, 0, host].into())
    }

    #[test]
    fn a_member_is_found_by_its_node_or_its_address_and_goes_only_if_a_quorum_stays() {
        assert_eq!(removable("cp-1", 9, &[2, 3]).unwrap(), [u64::MAX]);
        assert_eq!(removable("never-started", 4, &[1, 2]).unwrap(), [4]);
        assert!(removable("gone", 9, &[]).unwrap().is_empty());
        let refusal = removable("cp-1", 1, &[1, 2]).unwrap_err().to_string();
        assert!(refusal.contains("1 healthy members of 2"), "{refusal}");
    }

    #[test]
    fn ids_are_varints() {
        assert_eq!(removal_request(150), [0, 0, 0, 0, 3, 0x08, 0x96, 0x01]);
        assert_eq!(removal_request(u64::MAX)[4..], [[11, 0x08].as_slice(), &[0xff; 9], &[0x01]].concat());
    }
}
