//! The load balancer's addresses, checked against the lab's others.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::Ipv4Net;
use serde::Serialize;

use super::blocks::{Scope, ServiceType};
use super::draft::Draft;
use crate::read::{At, Report, text_field};
use crate::{Lab, Machine};

pub const ADDRESS_ANNOTATION: &str = "metallb.io/loadBalancerIPs";

#[derive(Debug, Clone, Copy, Serialize)]
pub struct AddressRange {
    first: Ipv4Addr,
    last: Ipv4Addr,
}

impl AddressRange {
    pub fn overlaps(&self, other: impl Into<Self>) -> bool {
        let other = other.into();
        self.first <= other.last && other.first <= self.last
    }
}

impl From<Ipv4Net> for AddressRange {
    fn from(net: Ipv4Net) -> Self {
        Self { first: net.network(), last: net.broadcast() }
    }
}

impl From<Ipv4Addr> for AddressRange {
    fn from(address: Ipv4Addr) -> Self {
        Self { first: address, last: address }
    }
}

impl FromStr for AddressRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| Self { first, last });
        let range = range.filter(|range| range.first <= range.last).or(text.parse::<Ipv4Net>().ok().map(Self::from));
        range.ok_or("it is a rising range, such as 192.168.1.60-192.168.1.69, or a subnet")
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

text_field!(AddressRange, { "title": "address range" });

/// The addresses that the lab file gives to something else.
fn taken(lab: &Lab) -> Vec<(AddressRange, String)> {
    let (pods, services) = (lab.cluster.pod_cidr, lab.cluster.service_cidr);
    let mut taken = vec![
        (pods.into(), format!("the pod range {pods}")),
        (services.into(), format!("the service range {services}")),
    ];
    taken.extend(lab.cluster.vip.map(|vip| (vip.into(), format!("the cluster's vip {vip}"))));
    for node in lab.nodes.values() {
        let addresses = match &node.machine {
            Machine::Vm { address, .. } => [*address, None],
            Machine::Ssh { target, address } => [*address, target.host.parse().ok()],
        };
        taken.extend(
            addresses.into_iter().flatten().map(|it| (it.into(), format!("the address {it} of node {}", node.name))),
        );
    }
    taken
}

/// The `pool` of `[addon.metallb]`.
pub fn declared<'a>(scope: &Scope<'a>) -> &'a [At<AddressRange>] {
    scope.blocks.addon.get("metallb").and_then(|block| block.pool.as_ref()).map_or(&[], |pool| &pool.0)
}

pub fn check(drafts: &[Draft], scope: &Scope<'_>, report: &mut Report) {
    let pool = declared(scope);
    let mut taken = taken(scope.lab);
    for range in pool {
        if let Some((_, what)) = taken.iter().find(|(other, _)| range.overlaps(*other)) {
            report.error(&range.place, format!("overlaps {what}"));
        }
        taken.push((range.value, format!("the range {}", range.value)));
    }
    let mut pools = drafts.iter().flat_map(|draft| &draft.objects).filter(|it| it.identity.kind == "IPAddressPool");
    let metallb = drafts.iter().find(|draft| draft.id.as_str() == "addon.metallb");
    if let (Some(metallb), None) = (metallb, pools.next())
        && !report.is_broken(&["addon", "metallb"])
    {
        report.error(&metallb.place, "needs a `pool` in [addon.metallb]: the addresses that MetalLB gives out");
    }

    let is_only_pool = !pool.is_empty() && pools.next().is_none();
    let services = scope.blocks.service.values().filter(|service| service.r#type == ServiceType::LoadBalancer);
    let fixed = services.map(|service| &service.ip).chain(scope.blocks.addon.values().map(|addon| &addon.ip));
    let mut seen = BTreeMap::new();
    for (ip, place) in fixed.filter_map(|At { value, place }| Some((*value.as_ref()?, place))) {
        if is_only_pool && !pool.iter().any(|range| range.overlaps(ip)) {
            report.error(place, "is not in the pool of [addon.metallb]");
        } else if let Some(first) = seen.insert(ip, place) {
            report.error(place, format!("is also the address of {}", first.block().join(".")));
        }
    }
}
