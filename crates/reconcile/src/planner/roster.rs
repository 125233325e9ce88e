//! Settles each declared node's name, address, pod range and state, or refuses the lab as it stands.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use bootstrap::{Member, Membership, Place};
use ipnet::Ipv4Net;
use plan::Fault;
use provision::host::Settings;
use provision::vm;
use topology::{Arch, Lab, Machine, Name, Node, Role, Size, Taint, TaintEffect, Version};

use crate::facts::{Facts, Host};
use crate::hosts::Reach;
use crate::{Backend, NodeRow, Request};

const POD_RANGE_PREFIX: u8 = 24;

/// A declared node.
pub struct Seat<'a> {
    /// As the lab file has it.
    pub name: &'a Name,
    pub reach: Reach,
    pub member: Member,
    /// A VM's.
    pub size: Option<Size>,
    /// What is on the machine now, even if it is about to be rebuilt.
    pub host: Option<&'a Host>,
    pub state: State<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State<'a> {
    Unknown(&'a str),
    /// Not in the cluster, or not all the way.
    Outside,
    Founding,
    Member {
        version: Version,
        settings: &'a Settings,
    },
    /// It is to be wiped first: on request, for a restore, or because a reset was cut short.
    Replaced,
}

pub struct Roster<'a> {
    /// Control planes first, and among them those with etcd.
    pub seats: Vec<Seat<'a>>,
    pub layout: Option<vm::Layout>,
    pub vip: Option<Ipv4Addr>,
    /// What holds while the lab file does not say.
    pub schedulable_control_plane: bool,
}

impl Seat<'_> {
    pub fn is_control_plane(&self) -> bool {
        self.member.role == Role::ControlPlane
    }

    pub fn is_member(&self) -> bool {
        matches!(self.state, State::Member { .. })
    }

    pub fn place(&self) -> Option<&Place> {
        Some(&self.host?.mark.as_ref()?.place)
    }

    /// The host as the steps will find it. `None` if it will be blank.
    pub fn kept_host(&self) -> Option<&Host> {
        self.host.filter(|host| self.state != State::Replaced || host.mark.is_none() && self.size.is_none())
    }

    /// Where this machine reaches it.
    pub fn endpoint(&self) -> String {
        self.host.map_or_else(|| self.member.address.to_string(), |host| host.endpoint.clone())
    }

    pub fn row(&self) -> NodeRow {
        let facts = self.host.map(|host| &host.facts);
        NodeRow {
            name: self.name.clone(),
            role: self.member.role,
            backend: if self.size.is_some() { Backend::Libvirt } else { Backend::Ssh },
            cpus: self.size.map(|size| size.cpus).or(facts.map(|facts| facts.cpus)),
            memory_mib: self.size.map(|size| size.memory_mib).or(facts.map(|facts| facts.memory_mib)),
            disk_gib: self.size.map(|size| size.disk_gib),
            address: Some(self.member.address).filter(|address| !address.is_unspecified()),
        }
    }
}

impl<'a> Roster<'a> {
    pub fn new(lab: &'a Lab, facts: &'a Facts, request: &Request) -> Result<Self> {
        let layout = facts.hypervisor.as_ref().map(|hypervisor| vm::place(lab, hypervisor)).transpose()?;
        let is_ha = lab.cluster.topology == topology::Topology::Ha;
        let vip = lab.cluster.vip.or(layout.as_ref().map(|layout| layout.vip)).filter(|_| is_ha);
        let remembered =
            facts.reached().find_map(|(_, host)| Some(host.mark.as_ref()?.place.schedulable_control_plane));
        let remembered = request.backup().map(|backup| backup.contents.schedulable_control_plane).or(remembered);
        let has_workers = lab.nodes.values().any(|node| node.role == Role::Worker);
        // With no worker left, pods would have nowhere to run.
        let schedulable_control_plane = remembered.unwrap_or(false) || !has_workers;
        let schedulable = lab.cluster.schedulable_control_plane.unwrap_or(schedulable_control_plane);

        let names: BTreeMap<_, _> = lab.nodes.values().map(|node| (&node.name, facts.node_name(node))).collect();
        let ranges = pod_ranges(lab, facts, request, names.values())?;
        let mut seats = Vec::new();
        for node in lab.nodes.values() {
            let (reach, name) = (Reach::of(node), names[&node.name].clone());
            let host = facts.host(&reach);
            let arch = host.and_then(|host| Arch::from_uname(&host.facts.processor));
            let member = Member {
                role: node.role,
                etcd: node.etcd,
                arch: arch.or(facts.hypervisor.as_ref().map(|hypervisor| hypervisor.arch)).unwrap_or(Arch::Amd64),
                address: address(node, &name, facts, layout.as_ref(), vip, request),
                pod_range: ranges[&name],
                labels: bootstrap::distribution(lab.cluster.distribution).labels(node),
                taints: taints(node, schedulable),
                name,
            };
            let size = match node.machine {
                Machine::Vm { size, .. } => Some(size),
                Machine::Ssh { .. } => None,
            };
            let state = match state(facts, &reach, &member.name, request.replace.contains(&node.name)) {
                unknown @ State::Unknown(_) => unknown,
                _ if request.backup().is_some() && host.is_some() || facts.must_be_wiped(node) => State::Replaced,
                state => state,
            };
            seats.push(Seat { name: &node.name, reach, member, size, host, state });
        }
        seats.sort_by_key(|seat| (seat.member.role, !seat.member.etcd));
        Ok(Self { seats, layout, vip, schedulable_control_plane })
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Seat<'a>> {
        self.seats.iter().filter(|seat| seat.is_control_plane())
    }

    pub fn unknown(&self) -> impl Iterator<Item = (&Seat<'a>, &'a str)> {
        self.seats.iter().filter_map(|seat| match seat.state {
            State::Unknown(why) => Some((seat, why)),
            _ => None,
        })
    }
}

fn state<'a>(facts: &'a Facts, reach: &Reach, node: &Name, replace: bool) -> State<'a> {
    match facts.hosts.get(reach) {
        None => State::Outside,
        // A VM can be thrown away without being reached.
        Some(Err(why)) if !replace || reach.ssh().is_some() => State::Unknown(why),
        Some(Ok(host)) if !replace => match &host.membership {
            None | Some(Membership::Joining) => State::Outside,
            Some(Membership::Founding) => State::Founding,
            Some(Membership::Leaving) => State::Replaced,
            // A worker whose Node was deleted has to join again. A control plane's Node is only made anew.
            Some(Membership::Member { .. })
                if host.has_role(Role::Worker) && facts.cluster.present().is_some() && facts.node(node).is_none() =>
            {
                State::Outside
            }
            Some(Membership::Member { version, settings }) => State::Member { version: *version, settings },
        },
        Some(_) => State::Replaced,
    }
}

/// Unspecified for a machine that was never reached, and that the file names by host name.
fn address(
    node: &Node,
    name: &Name,
    facts: &Facts,
    layout: Option<&vm::Layout>,
    vip: Option<Ipv4Addr>,
    request: &Request,
) -> Ipv4Addr {
    let Machine::Ssh { target, address: pinned } = &node.machine else {
        return layout.and_then(|layout| layout.addresses.get(&node.name)).copied().unwrap_or(Ipv4Addr::UNSPECIFIED);
    };
    let found = match facts.host(&Reach::of(node)) {
        Some(host) => {
            let own = || host.facts.interfaces.iter().filter(|interface| Some(interface.address.addr()) != vip);
            let marked = host.mark.as_ref().filter(|_| !request.replace.contains(&node.name));
            let reached_at = own().find(|interface| IpAddr::V4(interface.address.addr()) == host.peer);
            let by_default = || own().find(|interface| Some(&interface.name) == host.facts.default_route.as_ref());
            marked.map(|mark| mark.place.address).or(reached_at.or_else(by_default).map(|found| found.address.addr()))
        }
        None => {
            facts.node(name).and_then(|node| Some(node.registration.as_ref()?.address)).or(target.host.parse().ok())
        }
    };
    pinned.or(found).unwrap_or(Ipv4Addr::UNSPECIFIED)
}

/// What a mark or a Node remembers wins. Other ranges follow from the nodes' names.
fn pod_ranges<'a>(
    lab: &Lab,
    facts: &Facts,
    request: &Request,
    names: impl Iterator<Item = &'a Name>,
) -> Result<BTreeMap<Name, Ipv4Net>> {
    let cidr = lab.cluster.pod_cidr;
    let (start, shift) = (cidr.network().to_bits(), 32 - POD_RANGE_PREFIX);
    let marked = facts.reached().filter_map(|(_, host)| host.mark.as_ref()).map(|m| (&m.place.node, m.place.pod_range));
    let nodes = facts.cluster.present().into_iter().flat_map(|cluster| &cluster.api.nodes);
    let registered = nodes.filter_map(|(name, node)| Some((name, node.registration.as_ref()?.pod_range?)));
    let taken: Vec<_> = match request.backup() {
        Some(backup) => backup.contents.pod_ranges.iter().map(|(name, range)| (name, *range)).collect(),
        None => marked.chain(registered).collect(),
    };
    let taken = taken.into_iter().filter(|(_, range)| cidr.contains(range));
    let taken = taken.map(|(name, range)| (name.clone(), (range.network().to_bits() - start) >> shift)).collect();

    let slots = topology::assign_slots(names, &taken, 1 << POD_RANGE_PREFIX.saturating_sub(cidr.prefix_len()));
    let full =
        Fault::new(format!("pod_cidr {cidr} has no /24 left")).hint("remove nodes first, and add others afterwards");
    let range = |slot: u32| Ipv4Net::new(Ipv4Addr::from_bits(start + (slot << shift)), POD_RANGE_PREFIX);
    slots.context(full)?.into_iter().map(|(name, slot)| Ok((name, range(slot)?))).collect()
}

fn taints(node: &Node, schedulable_control_plane: bool) -> Vec<Taint> {
    let key = "node-role.kubernetes.io/control-plane".to_owned();
    let reserved = node.role == Role::ControlPlane && !schedulable_control_plane;
    let ours = Taint { key, value: None, effect: TaintEffect::NoSchedule };
    let is_new = !node.taints.iter().any(|taint| (&taint.key, taint.effect) == (&ours.key, ours.effect));
    node.taints.iter().cloned().chain((reserved && is_new).then_some(ours)).collect()
}
