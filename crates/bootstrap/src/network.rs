//! What every node needs of its network, and the `routed` CNI.

use anyhow::Result;
use provision::host::{File, Part, Settings};
use provision::ssh::{Connection, Script};
use serde_json::json;
use topology::Cni;

use crate::{Blueprint, Member, api_name};

pub const PART: &str = "network";

pub fn part(blueprint: &Blueprint, member: &Member) -> Part {
    let cluster = &blueprint.lab.cluster;
    let api = api_name(&blueprint.lab.name);
    let mut settings = Settings::from([(api.clone(), blueprint.api_address.to_string())]);
    let mut table = format!("host {} {api}\nhost {} {}\n", blueprint.api_address, member.address, member.name);
    let mut files = Vec::new();
    if cluster.cni == Cni::Routed {
        table += &format!("pods {} {} {}\n", member.pod_range, cluster.pod_cidr, cluster.service_cidr);
        for (name, peer) in blueprint.peers.iter().filter(|(name, _)| **name != member.name) {
            table += &format!("route {} {}\n", peer.pod_range, peer.address);
            settings.insert(format!("route to {name}"), format!("{} via {}", peer.pod_range, peer.address));
        }
        files.push(File::text("/etc/cni/net.d/10-homelab.conflist", bridge_config(member)));
    }
    files.extend([
        File::text("/etc/homelab/network", table),
        File::text("/etc/homelab/network.sh", include_str!("../files/network/network.sh")),
        File::unit("homelab-network.service", include_str!("../files/network/homelab-network.service")),
        File::unit("homelab-network.timer", include_str!("../files/network/homelab-network.timer")),
    ]);
    Part {
        name: PART,
        summary: "the node's network settings".to_owned(),
        settings,
        files,
        activate: include_str!("../files/network/activate.sh"),
        unit: Some("homelab-network.timer"),
    }
}

fn bridge_config(member: &Member) -> String {
    let bridge = json!({
        "type": "bridge",
        "bridge": "cni0",
        "isDefaultGateway": true,
        "hairpinMode": true,
        // Under /run, so that the addresses of pods that a power cut ended are free again.
        "ipam": {"type": "host-local", "ranges": [[{"subnet": member.pod_range}]], "dataDir": "/run/cni-ipam"},
    });
    let portmap = json!({"type": "portmap", "capabilities": {"portMappings": true}});
    format!("{:#}\n", json!({"cniVersion": "1.0.0", "name": "routed", "plugins": [bridge, portmap]}))
}

/// Waits until the node reaches cluster DNS through its Service, as a new pod there will.
pub async fn await_dns(host: &Connection, blueprint: &Blueprint) -> Result<()> {
    let script = Script::new("reach cluster DNS", include_str!("../files/network/await-dns.sh"));
    host.run(script.with("dns", blueprint.dns_address())).await.map(drop)
}

/// Removes the routes, links, packet rules and host names of the lab and its CNI.
pub(crate) async fn undo(host: &Connection) -> Result<()> {
    host.run(Script::new("undo the network settings", include_str!("../files/network/undo.sh"))).await.map(drop)
}
