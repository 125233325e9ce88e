//! One VM's life. Each function looks first and does what is left, so it can be killed and run again.

use anyhow::{Context as _, Result, bail, ensure};
use ipnet::Ipv4Net;
use plan::Fault;
use serde::{Deserialize, Serialize};
use topology::{Arch, Name, Owner, Size};

use super::GIB;
use super::action::Guest;
use super::libvirt::{Domain, Libvirt, Power};
use super::mark::{Mark, OfVm};
use super::names::{self, Volume};
use super::seed::Seed;
use super::storage::{self, Dependents, Disk, Stored};
use super::xml::{self, Platform};

#[derive(Debug, Clone, Serialize)]
pub struct NewVm {
    pub node: Name,
    pub size: Size,
    pub address: Ipv4Net,
    pub platform: Platform,
    pub pool: String,
    pub autostart: bool,
    /// `None` where the node's root disk exists already.
    pub image: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Hardware {
    pub kvm: bool,
    pub cpus: u32,
    pub max_cpus: u32,
    pub memory_mib: u64,
}

impl Hardware {
    pub fn read(domain: &Domain) -> Result<Self> {
        #[derive(Deserialize)]
        struct DomainXml {
            #[serde(rename = "@type")]
            kind: String,
            memory: Count<u64>,
            vcpu: Count<u32>,
        }
        #[derive(Deserialize)]
        struct Count<T> {
            #[serde(rename = "@current")]
            current: Option<T>,
            #[serde(rename = "$text")]
            most: T,
        }

        let DomainXml { kind, memory, vcpu } =
            quick_xml::de::from_str(&domain.xml).with_context(|| format!("cannot read VM {}", domain.name))?;
        Ok(Self {
            kvm: kind == "kvm",
            cpus: vcpu.current.unwrap_or(vcpu.most),
            max_cpus: vcpu.most,
            memory_mib: memory.most / 1024,
        })
    }

    pub fn can_become_live(self, size: Size) -> bool {
        self.memory_mib == size.memory_mib && (self.cpus..=self.max_cpus).contains(&size.cpus)
    }
}

pub struct Ours {
    pub domain: Domain,
    pub mark: Mark<OfVm>,
}

/// A clone of a lab's VM carries its mark under another name, and is not the lab's.
pub fn mark_of(domain: &Domain, lab: &Name) -> Result<Option<Mark<OfVm>>> {
    if !domain.name.starts_with(&format!("{lab}-")) {
        return Ok(None);
    }
    let mark = Mark::<OfVm>::read(&domain.definition, lab, &format!("VM {}", domain.name))?;
    Ok(mark.filter(|mark| domain.name == names::domain(lab, &mark.remembers.node)))
}

pub fn clash(lab: &Name, node: &Name) -> Fault {
    Fault::new(format!("a VM named {} exists, and is not this lab's", names::domain(lab, node)))
        .hint("rename that VM with `virsh domrename`, or give the lab another `name`")
}

fn find(libvirt: &dyn Libvirt, lab: &Name, node: &Name) -> Result<Option<Ours>> {
    let Some(domain) = libvirt.domain(&names::domain(lab, node))? else { return Ok(None) };
    match mark_of(&domain, lab)? {
        Some(mark) => Ok(Some(Ours { domain, mark })),
        None => bail!(clash(lab, node)),
    }
}

pub fn require(libvirt: &dyn Libvirt, lab: &Name, node: &Name) -> Result<Ours> {
    find(libvirt, lab, node)?.with_context(|| format!("there is no VM {}", names::domain(lab, node)))
}

fn disks(libvirt: &dyn Libvirt, lab: &Name, node: &Name) -> Result<Vec<Stored>> {
    let mut volumes = storage::volumes_of(&libvirt.pools()?, lab)?;
    volumes.retain(|stored| matches!(&stored.volume, Volume::Root(of) | Volume::Seed(of) if of == node));
    Ok(volumes)
}

/// The domain is defined last, so one that exists has both its disks, and the key in its mark is the seed's.
pub fn create(libvirt: &dyn Libvirt, guest: &Guest, vm: &NewVm, base: Option<&Disk>) -> Result<()> {
    let (lab, node) = (&guest.owner.lab, &vm.node);
    if find(libvirt, lab, node)?.is_none() {
        let seed = Seed::new(node, vm.address, &guest.authorized_keys)?;
        let kept = clear_leftovers(libvirt, lab, node)?;
        let image = vm.image.clone().filter(|_| kept.is_none());
        let root = kept.map_or_else(|| create_root(libvirt, lab, vm, base), Ok)?;
        let seed_disk = storage::write_private(libvirt, &vm.pool, &Volume::Seed(node.clone()).name(lab), &seed.image)?;
        let remembers = OfVm { node: node.clone(), address: vm.address, host_key: seed.host_key, image };
        let mark = Mark::new(&guest.owner, remembers);
        libvirt.define_domain(&xml::domain(&mark, vm.platform, vm.size, &root.path, &seed_disk.path)?)?;
    }
    libvirt.set_domain_autostart(&names::domain(lab, node), vm.autostart)?;
    start(libvirt, lab, node, Some(vm.size.disk_gib))
}

/// Deletes an old seed, and returns the root disk if there is one: it may hold data.
fn clear_leftovers(libvirt: &dyn Libvirt, lab: &Name, node: &Name) -> Result<Option<Disk>> {
    let mut root = None;
    for Stored { pool, name, volume } in unshared_disks(libvirt, lab, node)? {
        match volume {
            Volume::Root(_) => root = Some(storage::describe(libvirt, &pool, &name)?),
            Volume::Seed(_) | Volume::Claim(_) => libvirt.delete_volume(&pool, &name)?,
        }
    }
    Ok(root)
}

fn unshared_disks(libvirt: &dyn Libvirt, lab: &Name, node: &Name) -> Result<Vec<Stored>> {
    let disks = disks(libvirt, lab, node)?;
    if !disks.is_empty() {
        let (dependents, domain) = (Dependents::read(libvirt)?, names::domain(lab, node));
        disks.iter().try_for_each(|disk| dependents.require_none(&disk.name, Some(&domain)))?;
    }
    Ok(disks)
}

fn create_root(libvirt: &dyn Libvirt, lab: &Name, vm: &NewVm, base: Option<&Disk>) -> Result<Disk> {
    let name = Volume::Root(vm.node.clone()).name(lab);
    let base = base.with_context(|| format!("volume {name} is gone since the plan was made"))?;
    let least_gib = base.bytes.div_ceil(GIB);
    if vm.size.disk_gib < least_gib {
        let message = format!("the OS image is {least_gib} GiB, and {}'s disk only {} GiB", vm.node, vm.size.disk_gib);
        bail!(Fault::new(message).hint(format!("set `disk = \"{least_gib}GiB\"` or more")));
    }
    libvirt.create_volume(&vm.pool, &xml::overlay(&name, vm.size.disk_gib, &base.path))?;
    storage::describe(libvirt, &vm.pool, &name)
}

/// Ends with the VM running. QEMU grows the disk before a stopped guest runs, so its boot grows the file system.
pub fn start(libvirt: &dyn Libvirt, lab: &Name, node: &Name, disk_gib: Option<u64>) -> Result<()> {
    let Domain { name, power, .. } = require(libvirt, lab, node)?.domain;
    if matches!(power, Power::Off | Power::Saved) {
        libvirt.start_paused(&name)?;
    }
    let grown = disk_gib.map_or(Ok(()), |gib| grow_disk(libvirt, &name, gib));
    match power {
        Power::Running => {}
        Power::Asleep => libvirt.wake(&name)?,
        Power::Off | Power::Saved | Power::Paused => libvirt.resume(&name)?,
    }
    grown
}

fn grow_disk(libvirt: &dyn Libvirt, name: &str, gib: u64) -> Result<()> {
    let bytes = gib.saturating_mul(GIB);
    // QEMU would shrink a disk just as readily.
    if libvirt.disk_bytes(name, xml::ROOT_DISK)? < bytes {
        libvirt.resize_disk(name, xml::ROOT_DISK, bytes)?;
    }
    Ok(())
}

/// Whether the VM can take `size` as it is. If not, `press` asks it to shut down.
pub fn make_resizable(libvirt: &dyn Libvirt, lab: &Name, node: &Name, size: Size, press: bool) -> Result<bool> {
    let domain = require(libvirt, lab, node)?.domain;
    if domain.power == Power::Off || Hardware::read(&domain)?.can_become_live(size) {
        return Ok(true);
    }
    if press {
        if domain.power != Power::Running {
            start(libvirt, lab, node, None)?;
        }
        libvirt.press_power_button(&domain.name)?;
    }
    Ok(false)
}

pub fn resize(libvirt: &dyn Libvirt, lab: &Name, node: &Name, size: Size, arch: Arch) -> Result<()> {
    let domain = require(libvirt, lab, node)?.domain;
    let hardware = Hardware::read(&domain)?;
    if domain.power == Power::Off {
        let max_cpus = Platform { arch, kvm: hardware.kvm }.max_cpus(size.cpus);
        libvirt.configure(&domain.name, size.cpus, max_cpus, size.memory_mib.saturating_mul(1024))?;
        return start(libvirt, lab, node, Some(size.disk_gib));
    }
    let unplanned = Fault::new(format!("resizing {node} now takes a restart, which the plan did not show"));
    ensure!(hardware.can_become_live(size), unplanned.hint("run `homelab up` again"));
    start(libvirt, lab, node, Some(size.disk_gib))?;
    if hardware.cpus < size.cpus {
        libvirt.plug_cpus(&domain.name, size.cpus)?;
    }
    Ok(())
}

pub fn update(libvirt: &dyn Libvirt, owner: &Owner, node: &Name, autostart: bool) -> Result<()> {
    let Ours { domain, mark } = require(libvirt, &owner.lab, node)?;
    if mark.owner != *owner || !domain.persistent {
        libvirt.define_domain(&Mark::new(owner, mark.remembers).replace_in(&domain.definition)?)?;
    }
    libvirt.set_domain_autostart(&domain.name, autostart)
}

/// Volumes are found by their names, never through the domain, so a disk that the user attached stays.
/// The domain goes last: while it is there, the next plan finishes the removal.
pub fn remove(libvirt: &dyn Libvirt, lab: &Name, node: &Name) -> Result<()> {
    let Some(Ours { domain, .. }) = find(libvirt, lab, node)? else { return Ok(()) };
    let disks = unshared_disks(libvirt, lab, node)?;
    if !matches!(domain.power, Power::Off | Power::Saved) {
        libvirt.pull_plug(&domain.name)?;
    }
    for Stored { pool, name, .. } in disks {
        libvirt.delete_volume(&pool, &name)?;
    }
    if domain.persistent {
        libvirt.undefine_domain(&domain.name)?;
    }
    Ok(())
}
