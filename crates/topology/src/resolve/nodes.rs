//! Generated and declared nodes, their sizes, and how their number fits the topology.

use std::collections::BTreeMap;

use super::{MAX_NODES, is_missing};
use crate::file::{Backend, ClusterBlock, LabFile, NodeBlock, RoleBlock};
use crate::label::{self, Labels};
use crate::read::{At, Field, Place, Report, suggestion};
use crate::{Distribution, Machine, Name, Node, Role, Size, Topology};

const KUBEADM_CPUS: u32 = 2;
const KUBEADM_MEMORY_MIB: u64 = 1700;
const OWN_LABELS: &str = "homelab.internal/";

pub fn resolve(file: &LabFile, cluster: &ClusterBlock, report: &mut Report) -> BTreeMap<Name, Node> {
    let generated = generate(file, cluster, report);
    let mut nodes = BTreeMap::new();
    if let Some(unadjusted) = NodeBlock::absent(&Place::default()) {
        let names = generated.iter().filter(|(name, _)| !file.node.contains_key(*name));
        nodes.extend(names.map(|(name, role)| (name.clone(), node(name, *role, &unadjusted, file))));
    }
    for (name, block) in &file.node {
        check_machine(block, cluster, report);
        check_labels(&block.labels, report);
        if let Some(role) = role(name, block, &generated, report) {
            check_etcd(block, role, cluster, report);
            nodes.insert(name.clone(), node(name, role, block, file));
        }
    }
    check_labels(&file.control_plane.role.labels, report);
    check_labels(&file.workers.labels, report);
    if cluster.distribution.0 == Some(Distribution::Kubeadm) {
        check_kubeadm_minimum(file, &nodes, report);
    }
    if is_certain(file, &nodes, report) {
        check_counts(file, cluster, &nodes, report);
        check_one_backend(file, cluster, &nodes, report);
    }
    nodes
}

fn role_block(file: &LabFile, role: Role) -> &RoleBlock {
    match role {
        Role::ControlPlane => &file.control_plane.role,
        Role::Worker => &file.workers,
    }
}

/// Whether the errors so far leave it clear which nodes are generated.
fn knows_generated(report: &Report) -> bool {
    let keys = [["cluster", "topology"], ["cluster", "backend"], ["control_plane", "count"], ["workers", "count"]];
    !keys.iter().any(|keys| report.is_broken(keys))
}

/// Whether these are the nodes that the user meant, so that counting them makes sense.
fn is_certain(file: &LabFile, nodes: &BTreeMap<Name, Node>, report: &Report) -> bool {
    let is_clear = |name: &Name| nodes.contains_key(name) && !report.is_broken(&["node", name.as_str(), "ssh"]);
    knows_generated(report) && file.node.keys().all(is_clear)
}

fn generate(file: &LabFile, cluster: &ClusterBlock, report: &mut Report) -> BTreeMap<Name, Role> {
    let (control_planes, workers) = match cluster.topology.0.as_deref() {
        Some(Topology::Single) | None => (1, 0),
        Some(Topology::Multi) => (1, 3),
        Some(Topology::Ha) => (3, 3),
    };
    let mut generated = BTreeMap::new();
    for (role, prefix, default) in [(Role::ControlPlane, "cp", control_planes), (Role::Worker, "worker", workers)] {
        let count = role_block(file, role).count.as_ref();
        if cluster.backend == Backend::Libvirt {
            let numbers = 1..=count.map_or(default, |count| count.0);
            generated.extend(numbers.filter_map(|number| Some((format!("{prefix}-{number}").parse().ok()?, role))));
        } else if let Some(count) = count.filter(|count| count.0 > 0) {
            report.error(&count.place, "generates VMs, but with backend \"ssh\" every node is declared as [node.NAME]");
        }
    }
    generated
}

fn role(name: &Name, block: &At<NodeBlock>, generated: &BTreeMap<Name, Role>, report: &mut Report) -> Option<Role> {
    let place = block.place.child("role");
    match (generated.get(name), &block.role) {
        (Some(role), Some(written)) if *role != written.value => {
            report.refuse(&written.place, format!("cannot change: {name} is a generated {role}"))
        }
        (Some(role), _) | (None, Some(At { value: role, .. })) => Some(*role),
        (None, None) if is_missing(&block.role, &place, report) && knows_generated(report) => {
            let hint = suggestion(name.as_str(), generated.keys().map(Name::as_str));
            report.refuse(&place, format!("is required, because {name} is not a generated node{hint}"))
        }
        (None, None) => None,
    }
}

fn node(name: &Name, role: Role, own: &NodeBlock, file: &LabFile) -> Node {
    let shared = role_block(file, role);
    let address = own.address.as_deref().copied();
    let size = Size {
        cpus: own.cpus.as_ref().unwrap_or(&shared.cpus).0,
        memory_mib: own.memory.as_ref().unwrap_or(&shared.memory).0,
        disk_gib: own.disk.as_ref().unwrap_or(&shared.disk).0,
    };
    let taints = shared.taints.iter().chain(&own.taints).map(|taint| ((&taint.key, taint.effect), taint.clone()));
    Node {
        name: name.clone(),
        role,
        machine: match &own.ssh {
            Some(target) => Machine::Ssh { target: target.value.clone(), address },
            None => Machine::Vm { size, address },
        },
        labels: label::plain(&shared.labels).into_iter().chain(label::plain(&own.labels)).collect(),
        taints: taints.collect::<BTreeMap<_, _>>().into_values().collect(),
        etcd: role == Role::ControlPlane && own.etcd.as_deref() != Some(&false),
    }
}

fn check_machine(block: &At<NodeBlock>, cluster: &ClusterBlock, report: &mut Report) {
    let place = block.place.child("ssh");
    if block.ssh.is_some() {
        let sizes = [
            block.cpus.as_ref().map(|cpus| &cpus.place),
            block.memory.as_ref().map(|memory| &memory.place),
            block.disk.as_ref().map(|disk| &disk.place),
        ];
        for place in sizes.into_iter().flatten() {
            report.error(place, "sizes a VM, but this node is an SSH host");
        }
    } else if cluster.backend == Backend::Ssh && is_missing(&block.ssh, &place, report) {
        report.error(&place, "is required with backend \"ssh\"");
    }
}

fn check_labels(labels: &At<Labels>, report: &mut Report) {
    for key in labels.keys().filter(|key| key.0.starts_with(OWN_LABELS)) {
        report.error(&labels.place, format!("cannot set {}: homelab keeps its own marks under {OWN_LABELS}", key.0));
    }
}

fn check_etcd(block: &NodeBlock, role: Role, cluster: &ClusterBlock, report: &mut Report) {
    match &block.etcd {
        Some(etcd) if role == Role::Worker && etcd.value => report.error(&etcd.place, "is for control planes only"),
        Some(etcd)
            if role == Role::ControlPlane && !etcd.value && cluster.distribution.0 == Some(Distribution::Kubeadm) =>
        {
            report.error(&etcd.place, "cannot be false with kubeadm, which runs an etcd member on every control plane");
        }
        _ => {}
    }
}

fn check_kubeadm_minimum(file: &LabFile, nodes: &BTreeMap<Name, Node>, report: &mut Report) {
    let shared = &file.control_plane.role;
    let mut refuse_once = |place: &Place, least: String| {
        if !report.is_broken(&place.keys().collect::<Vec<_>>()) {
            report.error(place, format!("is below the {least} that kubeadm needs on a control plane"));
        }
    };
    for node in nodes.values().filter(|node| node.role == Role::ControlPlane) {
        let Machine::Vm { size, .. } = node.machine else { continue };
        let own = file.node.get(&node.name);
        if size.cpus < KUBEADM_CPUS {
            let cpus = own.and_then(|own| own.cpus.as_ref()).unwrap_or(&shared.cpus);
            refuse_once(&cpus.place, format!("{KUBEADM_CPUS} CPUs"));
        }
        if size.memory_mib < KUBEADM_MEMORY_MIB {
            let memory = own.and_then(|own| own.memory.as_ref()).unwrap_or(&shared.memory);
            refuse_once(&memory.place, format!("{KUBEADM_MEMORY_MIB} MiB"));
        }
    }
}

fn check_counts(file: &LabFile, cluster: &ClusterBlock, nodes: &BTreeMap<Name, Node>, report: &mut Report) {
    let Some(topology) = &cluster.topology.0 else { return };
    let control_planes = nodes.values().filter(|node| node.role == Role::ControlPlane).count();
    let workers = nodes.values().filter(|node| node.role == Role::Worker).count();
    let members = nodes.values().filter(|node| node.etcd).count();
    let allows_non_members = cluster.distribution.0 == Some(Distribution::K3s);
    let voters = if allows_non_members { members } else { control_planes };
    let misfit = match topology.value {
        Topology::Single if (control_planes, workers) != (1, 0) => Some("is one control plane and no workers"),
        Topology::Multi if control_planes != 1 => Some("has exactly one control plane"),
        Topology::Single | Topology::Multi if voters != 1 => Some("keeps its data on its control plane"),
        Topology::Ha if ![3, 5].contains(&voters) => Some("needs 3 or 5 control planes with etcd, for a quorum"),
        _ => None,
    };
    if let Some(rule) = misfit {
        let without = if voters < control_planes { format!(" ({voters} with etcd)") } else { String::new() };
        let found = format!("{}{without} and {}", count(control_planes, "control plane"), count(workers, "worker"));
        report.error(&topology.place, format!("{} {rule}, but the lab has {found}", topology.value));
    }
    if nodes.len() > MAX_NODES as usize {
        report.error(&topology.place, format!("has {} nodes, and the limit is {MAX_NODES}", nodes.len()));
    }
    if let Some(schedulable) = file.control_plane.schedulable.as_ref().filter(|flag| !flag.value && workers == 0) {
        report.error(&schedulable.place, "is false and there are no workers, so nothing could run pods");
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn check_one_backend(file: &LabFile, cluster: &ClusterBlock, nodes: &BTreeMap<Name, Node>, report: &mut Report) {
    let vm = nodes.values().find(|node| matches!(node.machine, Machine::Vm { .. }));
    let host = file.node.values().find_map(|block| block.ssh.as_ref());
    if let (Backend::Libvirt, Some(vm), Some(host)) = (cluster.backend, vm, host) {
        let cause = format!(
            "cannot be mixed with VMs such as {} yet, because a host cannot reach their NAT network; \
             for a lab of hosts, set backend = \"ssh\" in [cluster]",
            vm.name
        );
        report.error(&host.place, cause);
    }
}
