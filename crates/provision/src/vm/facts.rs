//! What exists on the hypervisor. Observing changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use anyhow::Result;
use ipnet::Ipv4Net;
use plan::StepId;
use serde::Serialize;
use topology::{Arch, Name, Owner, Size};

use super::domain::{self, Hardware};
use super::host::{self, Taken};
use super::libvirt::{Libvirt, Power};
use super::mark::{Mark, OfNetwork};
use super::names::{self, Volume};
use super::power::Halt;
use super::snapshots::{self, Parts, Snapshot};
use super::storage::{self, PoolState, Stored};
use super::{GIB, ids, xml};

#[derive(Debug, Clone)]
pub struct Facts {
    pub capacity: Option<Capacity>,
    pub arch: Arch,
    pub kvm: bool,
    /// Every VM of the lab, declared or not.
    pub vms: BTreeMap<Name, Vm>,
    pub halt: Option<Halt>,
    pub(super) snapshots: BTreeMap<Name, Parts>,
    pub(super) network: NetworkState,
    pub(super) pool: PoolState,
    /// The lab's volumes in every active pool.
    pub(super) volumes: BTreeSet<Volume>,
    /// The sizes in GiB of root disks that have no domain.
    pub(super) loose_disks: BTreeMap<Name, u64>,
    /// The names of the domains that are not the lab's.
    pub(super) other_domains: BTreeSet<String>,
    /// The memory of those that are running.
    pub(super) other_memory_mib: u64,
    pub(super) taken: Vec<Taken>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Capacity {
    pub cpus: u32,
    pub memory_mib: u64,
    pub pool_free_gib: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct Vm {
    /// What the guest has now. The disk counts as 0 if it cannot be read.
    pub size: Size,
    pub address: Ipv4Addr,
    pub running: bool,
    pub host_key: String,
    pub(super) subnet: Ipv4Net,
    pub(super) power: Power,
    pub(super) max_cpus: u32,
    pub(super) kvm: bool,
    pub(super) image: Option<String>,
    /// The pool of its root disk, if that is active.
    pub(super) pool: Option<String>,
    /// Why the root disk cannot be read.
    pub(super) disk_error: Option<String>,
    pub(super) settings: Settings,
}

impl Vm {
    /// Its next start is a boot.
    pub fn is_shut_off(&self) -> bool {
        self.power == Power::Off
    }
}

/// What a domain and a network have alike.
#[derive(Debug, Clone)]
pub struct Settings {
    pub owner: Owner,
    pub autostart: bool,
    /// False once it is undefined by hand while it runs.
    pub persistent: bool,
}

#[derive(Debug, Clone)]
pub enum NetworkState {
    Absent,
    /// It has the name that the lab's network needs, and not the lab's mark.
    Foreign,
    Ours {
        subnet: Ipv4Net,
        active: bool,
        settings: Settings,
    },
}

impl Facts {
    /// As if nothing existed, on a hypervisor like this machine.
    pub fn offline() -> Self {
        Self {
            capacity: None,
            arch: if cfg!(target_arch = "aarch64") { Arch::Arm64 } else { Arch::Amd64 },
            kvm: true,
            vms: BTreeMap::new(),
            halt: None,
            snapshots: BTreeMap::new(),
            network: NetworkState::Absent,
            pool: PoolState::Unknown,
            volumes: BTreeSet::new(),
            loose_disks: BTreeMap::new(),
            other_domains: BTreeSet::new(),
            other_memory_mib: 0,
            taken: Vec::new(),
        }
    }

    pub fn snapshot(&self, name: &Name) -> Option<Snapshot> {
        Snapshot::of(name, self.snapshots.get(name)?, self.vms.keys())
    }

    /// Oldest first, the incomplete ones too.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        let mut all: Vec<_> = self.snapshots.keys().filter_map(|name| self.snapshot(name)).collect();
        all.sort_by_key(|snapshot| snapshot.taken);
        all
    }

    /// The whole snapshots that this step ends, by removing a VM that holds a part of them.
    pub fn snapshots_lost_by(&self, step: &StepId) -> Vec<String> {
        let is_lost = |it: &Snapshot| it.is_whole() && it.nodes.keys().any(|node| ids::remove(node) == *step);
        self.snapshots().into_iter().filter(is_lost).map(|snapshot| format!("snapshot {}", snapshot.name)).collect()
    }

    /// The owner in every mark that bears the lab's name.
    pub fn owners(&self) -> Vec<&Owner> {
        let network = match &self.network {
            NetworkState::Ours { settings, .. } => Some(settings),
            NetworkState::Absent | NetworkState::Foreign => None,
        };
        network.into_iter().chain(self.vms.values().map(|vm| &vm.settings)).map(|settings| &settings.owner).collect()
    }
}

pub fn observe(libvirt: &dyn Libvirt, lab: &Name, pool: &str, local: bool) -> Result<Facts> {
    let xml::Platform { arch, kvm } = host::platform(libvirt)?;
    let (cpus, memory_kib) = libvirt.cpus_and_memory_kib()?;
    let (pools, networks) = (libvirt.pools()?, libvirt.networks()?);
    let pool = PoolState::find(&pools, pool)?;
    let volumes = storage::volumes_of(&pools, lab)?;
    let mut facts = Facts {
        capacity: Some(Capacity { cpus, memory_mib: memory_kib / 1024, pool_free_gib: pool.free_gib() }),
        arch,
        kvm,
        pool,
        taken: host::taken(libvirt, &networks, local)?,
        ..Facts::offline()
    };

    if let Some(network) = networks.iter().find(|network| network.name == names::network(lab)) {
        let mark = Mark::<OfNetwork>::read(&network.definition, lab, &format!("network {}", network.name))?;
        facts.halt = mark.as_ref().and_then(|mark| mark.remembers.halt.clone());
        facts.network = match mark {
            None => NetworkState::Foreign,
            Some(Mark { owner, remembers, .. }) => NetworkState::Ours {
                subnet: remembers.subnet,
                active: network.active,
                settings: Settings { owner, autostart: network.autostart, persistent: network.persistent },
            },
        };
    }

    for domain in libvirt.domains()? {
        let hardware = Hardware::read(&domain)?;
        let Some(Mark { owner, remembers, .. }) = domain::mark_of(&domain, lab)? else {
            if !matches!(domain.power, Power::Off | Power::Saved) {
                facts.other_memory_mib = facts.other_memory_mib.saturating_add(hardware.memory_mib);
            }
            facts.other_domains.insert(domain.name);
            continue;
        };
        for (name, part) in snapshots::read(libvirt, &domain)? {
            facts.snapshots.entry(name).or_default().insert(remembers.node.clone(), part);
        }
        let disk = libvirt.disk_bytes(&domain.name, xml::ROOT_DISK);
        let root = Volume::Root(remembers.node.clone());
        let vm = Vm {
            size: Size {
                cpus: hardware.cpus,
                memory_mib: hardware.memory_mib,
                disk_gib: disk.as_ref().map_or(0, |bytes| bytes / GIB),
            },
            address: remembers.address.addr(),
            running: domain.power == Power::Running,
            host_key: remembers.host_key,
            subnet: remembers.address.trunc(),
            power: domain.power,
            max_cpus: hardware.max_cpus,
            kvm: hardware.kvm,
            image: remembers.image,
            pool: volumes.iter().find(|stored| stored.volume == root).map(|stored| stored.pool.clone()),
            disk_error: disk.err().map(|error| error.to_string()),
            settings: Settings { owner, autostart: domain.autostart, persistent: domain.persistent },
        };
        facts.vms.insert(remembers.node, vm);
    }

    for Stored { pool, name, volume } in volumes {
        if let Volume::Root(node) = &volume
            && !facts.vms.contains_key(node)
        {
            facts.loose_disks.insert(node.clone(), storage::describe(libvirt, &pool, &name)?.bytes / GIB);
        }
        facts.volumes.insert(volume);
    }
    Ok(facts)
}
