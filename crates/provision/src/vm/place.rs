//! Chooses the lab's subnet and each VM's address. What exists wins over what would be chosen.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context as _, Result, bail};
use ipnet::Ipv4Net;
use plan::Fault;
use serde::Serialize;
use sha2::{Digest, Sha256};
use topology::{Lab, Machine, Name, Role, assign_slots};

use super::facts::{Facts, NetworkState};
use super::host::Taken;

/// Each holds 256 candidates. The later ones are for a hypervisor whose VPN routes all of 10.0.0.0/8.
const BLOCKS: [[u8; 2]; 3] = [[10, 213], [172, 29], [192, 168]];
const GATEWAY: u32 = 1;
const VIP: u32 = 2;
const FIRST_VM: u32 = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Layout {
    pub subnet: Ipv4Net,
    /// Of the declared VMs.
    pub addresses: BTreeMap<Name, Ipv4Addr>,
    pub vip: Ipv4Addr,
}

pub fn gateway(subnet: Ipv4Net) -> Ipv4Addr {
    nth(subnet, GATEWAY)
}

fn nth(subnet: Ipv4Net, offset: u32) -> Ipv4Addr {
    subnet.network().to_bits().saturating_add(offset).into()
}

pub fn place(lab: &Lab, facts: &Facts) -> Result<Layout> {
    let subnet = subnet(lab, facts)?;
    let vip = lab.cluster.vip.unwrap_or(nth(subnet, VIP));
    let mut holders: BTreeMap<_, _> = facts.vms.iter().map(|(node, vm)| (vm.address, node.to_string())).collect();
    holders.insert(gateway(subnet), "the gateway".to_owned());
    let mut hold = |address: Ipv4Addr, who: String| {
        if address <= subnet.network() || address >= subnet.broadcast() {
            let message = format!("{who} cannot have {address}: it is no host address of the lab's network {subnet}");
            bail!(Fault::new(message).hint("choose an address in that network, or set `[network] subnet` to fit"));
        }
        match holders.insert(address, who.clone()) {
            None => Ok(()),
            Some(holder) => bail!(
                Fault::new(format!("{who} cannot have {address}: it belongs to {holder}"))
                    .hint("choose another address")
            ),
        }
    };

    let vms = lab.nodes.values().filter_map(|node| match node.machine {
        Machine::Vm { address, .. } => Some((node, address)),
        Machine::Ssh { .. } => None,
    });
    // Control planes that are all SSH hosts have their VIP on a network of their own.
    if subnet.contains(&vip) || vms.clone().any(|(node, _)| node.role == Role::ControlPlane) {
        hold(vip, "the VIP".to_owned())?;
    }
    let (mut addresses, mut unplaced) = (BTreeMap::new(), Vec::new());
    for (name, pinned) in vms.map(|(node, pinned)| (&node.name, pinned)) {
        match (facts.vms.get(name).map(|vm| vm.address), pinned) {
            (Some(has), Some(wants)) if has != wants => bail!(
                Fault::new(format!(
                    "{name} has the address {has} and cannot move to {wants}: its certificates and peers name the old one"
                ))
                .hint(format!("set its `address` back to \"{has}\", or remove the node and add it again"))
            ),
            (Some(has), _) => drop(addresses.insert(name.clone(), has)),
            (None, Some(wants)) => {
                hold(wants, name.to_string())?;
                addresses.insert(name.clone(), wants);
            }
            (None, None) => unplaced.push(name),
        }
    }

    // The last quarter of the subnet is left for load balancers.
    let slots = (subnet.hostmask().to_bits() / 4 * 3).saturating_add(3).saturating_sub(FIRST_VM);
    let first = nth(subnet, FIRST_VM).to_bits();
    let held = holders.keys().filter_map(|address| address.to_bits().checked_sub(first)).filter(|slot| *slot < slots);
    let assigned = assign(&unplaced, held, slots).with_context(|| {
        Fault::new(format!("the network {subnet} has too few free addresses for the lab's VMs"))
            .hint("give `[network] subnet` a shorter prefix, or declare fewer VMs")
    })?;
    addresses.extend(assigned.into_iter().map(|(name, slot)| (name, nth(subnet, FIRST_VM + slot))));
    Ok(Layout { subnet, addresses, vip })
}

/// `assign_slots` knows a held slot by a name, and the VIP has none, so each gets one that no new node has.
fn assign(nodes: &[&Name], held: impl Iterator<Item = u32>, slots: u32) -> Option<BTreeMap<Name, u32>> {
    let spare = (0_u32..).filter_map(|n| format!("held-{n}").parse().ok()).filter(|name| !nodes.contains(&name));
    let mut assigned = assign_slots(nodes.iter().copied(), &spare.zip(held).collect(), slots)?;
    assigned.retain(|name, _| nodes.contains(&name));
    Some(assigned)
}

fn subnet(lab: &Lab, facts: &Facts) -> Result<Ipv4Net> {
    let observed = match facts.network {
        NetworkState::Ours { subnet, .. } => Some(subnet),
        NetworkState::Absent | NetworkState::Foreign => facts.vms.values().next().map(|vm| vm.subnet),
    };
    let own = [(lab.cluster.pod_cidr, "the pod range"), (lab.cluster.service_cidr, "the service range")];
    let own = own.map(|(range, by)| Taken { range, by: by.to_owned() });
    let overlap = |subnet: Ipv4Net| {
        facts.taken.iter().chain(&own).find(|taken| taken.range.contains(&subnet) || subnet.contains(&taken.range))
    };
    match (observed, lab.network.subnet.map(|subnet| subnet.trunc())) {
        (Some(has), Some(wants)) if has != wants => bail!(
            Fault::new(format!("the lab's network is {has} and cannot move to {wants}: every VM has an address in it"))
                .hint(format!(
                    "set `subnet` back to \"{has}\"; or run `homelab down`, which erases the VMs, then `up`"
                ))
        ),
        (Some(has), _) => Ok(has),
        (None, Some(wants)) => match overlap(wants) {
            None => Ok(wants),
            Some(Taken { range, by }) => bail!(
                Fault::new(format!("the subnet {wants} overlaps {by} ({range})"))
                    .hint("choose another `[network] subnet`, or leave it out to get a free one")
            ),
        },
        (None, None) => candidates(&lab.name).find(|subnet| overlap(*subnet).is_none()).with_context(|| {
            Fault::new("no private subnet is free on the hypervisor").hint("name one with `[network] subnet`")
        }),
    }
}

fn candidates(lab: &Name) -> impl Iterator<Item = Ipv4Net> {
    let [start, ..] = <[u8; 32]>::from(Sha256::digest(lab.as_str()));
    BLOCKS.into_iter().flat_map(move |[a, b]| {
        (0..=u8::MAX).map(move |step| Ipv4Net::new_assert(Ipv4Addr::new(a, b, start.wrapping_add(step), 0), 24))
    })
}
