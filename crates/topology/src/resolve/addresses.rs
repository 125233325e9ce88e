//! Checks of the subnets and addresses that the file spells out. The planner checks those that it observes.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use super::is_missing;
use crate::file::{Backend, ClusterBlock, LabFile};
use crate::read::{At, Place, Report};
use crate::{Cni, Machine, Name, Node, Topology};

const NODE_POD_PREFIX: u8 = 24;
const SSH_PORT: u16 = 22;

/// The address of a node, or the VIP.
struct Address<'a> {
    ip: Ipv4Addr,
    place: &'a Place,
    owner: String,
    /// Taken from an SSH target, which several hosts behind one gateway can share.
    is_implied: bool,
}

pub fn check(file: &LabFile, cluster: &At<ClusterBlock>, cni: Cni, nodes: &BTreeMap<Name, Node>, report: &mut Report) {
    let has_hosts = cluster.backend == Backend::Ssh || file.node.values().any(|node| node.ssh.is_some());
    let has_vms = nodes.values().any(|node| matches!(node.machine, Machine::Vm { .. }));
    let mut addresses: Vec<_> = node_addresses(file).collect();
    if cni == Cni::Routed && has_hosts && !report.is_broken(&["cluster", "cni"]) {
        check_one_subnet(&addresses, report);
    }
    addresses.extend(vip(cluster, has_hosts, report));
    check_targets(file, report);
    check_distinct(&addresses, report);
    check_ranges(file, cluster, nodes.len(), &addresses, report);
    if has_vms && !has_hosts && !report.is_broken(&["node"]) {
        let needs_vip = cluster.topology.0.as_deref() == Some(&Topology::Ha);
        check_vm_network(file, nodes.len() + usize::from(needs_vip), &addresses, report);
    }
}

fn node_addresses(file: &LabFile) -> impl Iterator<Item = Address<'_>> {
    file.node.iter().filter_map(|(name, node)| {
        let owner = format!("node {name}");
        if let Some(address) = &node.address {
            return Some(Address { ip: address.value, place: &address.place, owner, is_implied: false });
        }
        // A loopback target is a forwarded port, and says nothing of the host's address.
        let target = node.ssh.as_ref()?;
        let ip = target.host.parse::<Ipv4Addr>().ok().filter(|ip| !ip.is_loopback())?;
        Some(Address { ip, place: &target.place, owner, is_implied: true })
    })
}

fn vip<'a>(cluster: &'a At<ClusterBlock>, has_hosts: bool, report: &mut Report) -> Option<Address<'a>> {
    let place = cluster.place.child("vip");
    match (&cluster.vip, cluster.topology.0.as_deref()?) {
        (Some(vip), Topology::Ha) => {
            Some(Address { ip: vip.value, place: &vip.place, owner: "the vip".into(), is_implied: false })
        }
        (Some(vip), _) => report.refuse(&vip.place, "is for k8s-ha only"),
        (None, Topology::Ha) if has_hosts && is_missing(&cluster.vip, &place, report) => {
            report.refuse(&place, "is required for k8s-ha on SSH hosts: a free address on the control planes' subnet")
        }
        (None, _) => None,
    }
}

fn check_targets(file: &LabFile, report: &mut Report) {
    let mut seen = BTreeMap::new();
    for (name, target) in file.node.iter().filter_map(|(name, node)| Some((name, node.ssh.as_ref()?))) {
        let first = *seen.entry((target.host.to_ascii_lowercase(), target.port.unwrap_or(SSH_PORT))).or_insert(name);
        if first != name {
            report.error(&target.place, format!("is the same machine as node {first}"));
        }
    }
}

fn check_distinct(addresses: &[Address<'_>], report: &mut Report) {
    let mut seen = BTreeMap::new();
    for address in addresses {
        let Address { ip, place, .. } = address;
        let first = *seen.entry(ip).or_insert(address);
        if is_special(*ip) {
            report.error(place, format!("uses {ip}, which other nodes cannot reach"));
        } else if first.owner != address.owner && !(first.is_implied && address.is_implied) {
            report.error(place, format!("uses {ip}, and so does {}", first.owner));
        }
    }
}

fn is_special(ip: Ipv4Addr) -> bool {
    ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || ip.is_broadcast()
}

/// The prefix is unknown here, so only what no subnet could join is refused.
fn check_one_subnet(addresses: &[Address<'_>], report: &mut Report) {
    let region = |ip: Ipv4Addr| (ip.to_bits() >> 24, ip.is_private());
    let Some((first, rest)) = addresses.split_first() else { return };
    if let Some(far) = rest.iter().find(|address| region(address.ip) != region(first.ip)) {
        let cause = format!(
            "cannot share a subnet with {} ({}), as the routed CNI needs; set cni to flannel, cilium or calico, \
             or give each node an `address` on one subnet",
            first.owner, first.ip
        );
        report.error(far.place, cause);
    }
}

fn check_ranges(file: &LabFile, cluster: &ClusterBlock, nodes: usize, addresses: &[Address<'_>], report: &mut Report) {
    let pods = usable(&cluster.pod_cidr, 8..=NODE_POD_PREFIX, report);
    let services = usable(&cluster.service_cidr, 12..=28, report);
    let vms = file.network.subnet.as_ref().and_then(|subnet| usable(subnet, 16..=28, report));
    if let Some(pods) = pods {
        let room = 1_usize << (NODE_POD_PREFIX - pods.prefix_len());
        if room < nodes {
            report.error(&pods.place, format!("is too small: each of {nodes} nodes takes a /24, and it holds {room}"));
        }
    }
    for (one, other) in [(services, pods), (vms, pods), (vms, services)] {
        if let (Some(one), Some(other)) = (one, other)
            && (one.contains(&other.value) || other.contains(&one.value))
        {
            let (blamed, other) = if one.place.is_written() { (one, other) } else { (other, one) };
            report.error(&blamed.place, format!("overlaps {}", describe(other)));
        }
    }
    for range in [pods, services].into_iter().flatten() {
        for address in addresses.iter().filter(|address| range.contains(&address.ip)) {
            report.error(address.place, format!("lies in {}; move that range in [cluster]", describe(range)));
        }
    }
}

fn describe(range: &At<Ipv4Net>) -> String {
    format!("{} ({})", range.place.field().join("."), range.value)
}

fn usable<'a>(range: &'a At<Ipv4Net>, prefixes: RangeInclusive<u8>, report: &mut Report) -> Option<&'a At<Ipv4Net>> {
    if report.is_broken(&range.place.keys().collect::<Vec<_>>()) {
        None
    } else if !prefixes.contains(&range.prefix_len()) {
        report.refuse(&range.place, format!("expects a prefix from /{} to /{}", prefixes.start(), prefixes.end()))
    } else if is_special(range.network()) {
        report.refuse(&range.place, "is reserved, and cannot be routed between nodes")
    } else {
        Some(range)
    }
}

fn check_vm_network(file: &LabFile, needed: usize, pinned: &[Address<'_>], report: &mut Report) {
    if report.is_broken(&["network"]) {
        return;
    }
    let Some(subnet) = &file.network.subnet else {
        for address in pinned {
            report.error(address.place, "needs [network] subnet, because the lab would otherwise pick a free one");
        }
        return;
    };
    // The first address is the hypervisor's.
    let free = subnet.network().to_bits().saturating_add(2)..subnet.broadcast().to_bits();
    if free.len() < needed {
        report.error(&subnet.place, format!("has room for {} addresses, and the lab needs {needed}", free.len()));
    }
    for address in pinned.iter().filter(|address| !free.contains(&address.ip.to_bits())) {
        let (first, last) = (Ipv4Addr::from(free.start), Ipv4Addr::from(free.end.saturating_sub(1)));
        report.error(address.place, format!("expects an address of the lab's network, from {first} to {last}"));
    }
}
