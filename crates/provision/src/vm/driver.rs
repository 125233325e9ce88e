//! The only user of the `virt` crate.

use std::io::Read;

use anyhow::{Context as _, Result, anyhow, ensure};
use virt::connect::Connect;
use virt::domain::Domain;
use virt::domain_snapshot::DomainSnapshot;
use virt::error::{Error, ErrorNumber};
use virt::network::Network;
use virt::storage_pool::StoragePool;
use virt::storage_vol::StorageVol;
use virt::stream::Stream;
use virt::sys;

use super::libvirt::{self, Libvirt, Power};

/// The largest stream packet that every daemon takes.
const CHUNK: usize = 262_120;

pub struct Driver(Connect);

impl Driver {
    pub fn open(uri: &str) -> Result<Self> {
        // Otherwise libvirt prints every error itself, the expected ones too.
        virt::error::clear_error_callback();
        Connect::open(Some(uri)).map(Self).map_err(plain)
    }

    fn with_domain<T>(&self, verb: &str, name: &str, call: impl FnOnce(&Domain) -> Result<T, Error>) -> Result<()> {
        let done = Domain::lookup_by_name(&self.0, name).and_then(|domain| call(&domain));
        done.map(drop).map_err(plain).with_context(|| format!("cannot {verb} VM {name}"))
    }

    fn with_network<T>(&self, verb: &str, name: &str, call: impl FnOnce(&Network) -> Result<T, Error>) -> Result<()> {
        let done = Network::lookup_by_name(&self.0, name).and_then(|network| call(&network));
        done.map(drop).map_err(plain).with_context(|| format!("cannot {verb} network {name}"))
    }

    fn with_pool<T>(&self, verb: &str, name: &str, call: impl FnOnce(&StoragePool) -> Result<T, Error>) -> Result<()> {
        let done = StoragePool::lookup_by_name(&self.0, name).and_then(|pool| call(&pool));
        done.map(drop).map_err(plain).with_context(|| format!("cannot {verb} storage pool {name}"))
    }

    fn volume(&self, pool: &str, name: &str) -> Result<StorageVol, Error> {
        StorageVol::lookup_by_name(&StoragePool::lookup_by_name(&self.0, pool)?, name)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.0.close();
    }
}

impl Libvirt for Driver {
    fn capabilities(&self) -> Result<String> {
        self.0.get_capabilities().map_err(plain)
    }

    fn domain_capabilities(&self, arch: &str, machine: &str) -> Result<String> {
        self.0.get_domain_capabilities(None, Some(arch), Some(machine), None, 0).map_err(plain)
    }

    fn cpus_and_memory_kib(&self) -> Result<(u32, u64)> {
        self.0.get_node_info().map(|node| (node.cpus, node.memory)).map_err(plain)
    }

    fn interfaces(&self) -> Result<Vec<String>> {
        describe_all(self.0.list_all_interfaces(sys::VIR_CONNECT_LIST_INTERFACES_ACTIVE), |it| it.get_xml_desc(0))
    }

    fn domains(&self) -> Result<Vec<libvirt::Domain>> {
        describe_all(self.0.list_all_domains(0), describe_domain).context("cannot list VMs")
    }

    fn domain(&self, name: &str) -> Result<Option<libvirt::Domain>> {
        found(Domain::lookup_by_name(&self.0, name).and_then(|domain| describe_domain(&domain)))
    }

    fn define_domain(&self, xml: &str) -> Result<()> {
        Domain::define_xml(&self.0, xml).map(drop).map_err(plain).context("cannot define the VM")
    }

    fn set_domain_autostart(&self, name: &str, autostart: bool) -> Result<()> {
        self.with_domain("set autostart of", name, |domain| domain.set_autostart(autostart))
    }

    fn start_paused(&self, name: &str) -> Result<()> {
        self.with_domain("start", name, |domain| domain.create_with_flags(sys::VIR_DOMAIN_START_PAUSED))
    }

    fn resume(&self, name: &str) -> Result<()> {
        self.with_domain("resume", name, Domain::resume)
    }

    fn wake(&self, name: &str) -> Result<()> {
        self.with_domain("wake", name, |domain| domain.pm_wakeup(0))
    }

    fn pause(&self, name: &str) -> Result<()> {
        self.with_domain("pause", name, Domain::suspend)
    }

    fn save_memory(&self, name: &str) -> Result<()> {
        // It is paused by now, and a plain `virsh start` would bring it back so.
        self.with_domain("save", name, |domain| domain.managed_save(sys::VIR_DOMAIN_SAVE_RUNNING))
    }

    fn discard_memory(&self, name: &str) -> Result<()> {
        self.with_domain("discard the saved memory of", name, |domain| domain.managed_save_remove(0))
    }

    fn press_power_button(&self, name: &str) -> Result<()> {
        self.with_domain("shut down", name, |domain| unless_stopped(domain, domain.shutdown()))
    }

    fn pull_plug(&self, name: &str) -> Result<()> {
        self.with_domain("stop", name, |domain| unless_stopped(domain, domain.destroy()))
    }

    fn undefine_domain(&self, name: &str) -> Result<()> {
        let flags = sys::VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
            | sys::VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
            | sys::VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
            | sys::VIR_DOMAIN_UNDEFINE_NVRAM;
        self.with_domain("undefine", name, |domain| domain.undefine_flags(flags))
    }

    fn configure(&self, name: &str, cpus: u32, max_cpus: u32, memory_kib: u64) -> Result<()> {
        self.with_domain("resize", name, |domain| {
            domain.set_vcpus_flags(max_cpus, sys::VIR_DOMAIN_VCPU_CONFIG | sys::VIR_DOMAIN_VCPU_MAXIMUM)?;
            domain.set_vcpus_flags(cpus, sys::VIR_DOMAIN_VCPU_CONFIG)?;
            domain.set_memory_flags(memory_kib, sys::VIR_DOMAIN_MEM_CONFIG | sys::VIR_DOMAIN_MEM_MAXIMUM)?;
            domain.set_memory_flags(memory_kib, sys::VIR_DOMAIN_MEM_CONFIG)
        })
    }

    fn plug_cpus(&self, name: &str, cpus: u32) -> Result<()> {
        let flags = sys::VIR_DOMAIN_VCPU_LIVE | sys::VIR_DOMAIN_VCPU_CONFIG;
        self.with_domain("add cpus to", name, |domain| domain.set_vcpus_flags(cpus, flags))
    }

    fn disk_bytes(&self, name: &str, disk: &str) -> Result<u64> {
        let info = Domain::lookup_by_name(&self.0, name).and_then(|domain| domain.get_block_info(disk, 0));
        info.map(|info| info.capacity).map_err(plain)
    }

    fn resize_disk(&self, name: &str, disk: &str, bytes: u64) -> Result<()> {
        let flags = sys::VIR_DOMAIN_BLOCK_RESIZE_BYTES;
        self.with_domain("grow the disk of", name, |domain| domain.block_resize(disk, bytes, flags))
    }

    fn snapshots(&self, domain: &str) -> Result<Vec<String>> {
        let all = Domain::lookup_by_name(&self.0, domain).and_then(|domain| domain.list_all_snapshots(0));
        describe_all(all, |it| it.get_xml_desc(0)).with_context(|| format!("cannot list the snapshots of VM {domain}"))
    }

    fn take_snapshot(&self, domain: &str, xml: &str) -> Result<()> {
        self.with_domain("take a snapshot of", domain, |domain| DomainSnapshot::create_xml(domain, xml, 0))
    }

    fn revert_paused(&self, domain: &str, snapshot: &str) -> Result<()> {
        // Without force, older daemons refuse a VM that was resized since.
        let flags = sys::VIR_DOMAIN_SNAPSHOT_REVERT_PAUSED | sys::VIR_DOMAIN_SNAPSHOT_REVERT_FORCE;
        self.with_domain("restore", domain, |domain| DomainSnapshot::lookup_by_name(domain, snapshot, 0)?.revert(flags))
    }

    fn delete_snapshot(&self, domain: &str, snapshot: &str) -> Result<()> {
        let delete = |domain: &Domain| DomainSnapshot::lookup_by_name(domain, snapshot, 0)?.delete(0);
        self.with_domain("delete a snapshot of", domain, delete)
    }

    fn networks(&self) -> Result<Vec<libvirt::Network>> {
        let describe = |network: &Network| {
            Ok(libvirt::Network {
                name: network.get_name()?,
                definition: network.get_xml_desc(sys::VIR_NETWORK_XML_INACTIVE)?,
                active: network.is_active()?,
                persistent: network.is_persistent()?,
                autostart: network.get_autostart()?,
            })
        };
        describe_all(self.0.list_all_networks(0), describe).context("cannot list networks")
    }

    fn define_network(&self, xml: &str) -> Result<()> {
        Network::define_xml(&self.0, xml).map(drop).map_err(plain).context("cannot define the network")
    }

    fn set_network_autostart(&self, name: &str, autostart: bool) -> Result<()> {
        self.with_network("set autostart of", name, |network| network.set_autostart(autostart))
    }

    fn start_network(&self, name: &str) -> Result<()> {
        self.with_network("start", name, Network::create)
    }

    fn stop_network(&self, name: &str) -> Result<()> {
        self.with_network("stop", name, Network::destroy)
    }

    fn undefine_network(&self, name: &str) -> Result<()> {
        self.with_network("undefine", name, Network::undefine)
    }

    fn pools(&self) -> Result<Vec<libvirt::Pool>> {
        let describe = |pool: &StoragePool| {
            let active = pool.is_active()?;
            let volumes = if active { pool.list_all_volumes(0)? } else { Vec::new() };
            let volumes = volumes.iter().map(StorageVol::get_name).collect::<Result<_, _>>()?;
            Ok(libvirt::Pool { name: pool.get_name()?, xml: pool.get_xml_desc(0)?, active, volumes })
        };
        describe_all(self.0.list_all_storage_pools(0), describe).context("cannot list storage pools")
    }

    fn define_pool(&self, xml: &str) -> Result<()> {
        let defined = StoragePool::define_xml(&self.0, xml, 0).and_then(|pool| pool.set_autostart(true));
        defined.map(drop).map_err(plain).context("cannot define the storage pool")
    }

    fn start_pool(&self, name: &str, make_folder: bool) -> Result<()> {
        let flags = if make_folder { sys::VIR_STORAGE_POOL_CREATE_WITH_BUILD } else { 0 };
        self.with_pool("start", name, |pool| pool.create(flags))
    }

    fn refresh_pool(&self, name: &str) -> Result<()> {
        self.with_pool("refresh", name, |pool| pool.refresh(0))
    }

    fn volume_xml(&self, pool: &str, name: &str) -> Result<Option<String>> {
        found(self.volume(pool, name).and_then(|volume| volume.get_xml_desc(0)))
            .with_context(|| format!("cannot read volume {name}"))
    }

    fn create_volume(&self, pool: &str, xml: &str) -> Result<()> {
        self.with_pool("create a volume in", pool, |pool| StorageVol::create_xml(pool, xml, 0))
    }

    fn upload(&self, pool: &str, name: &str, data: &mut dyn Read, progress: &dyn Fn(u64)) -> Result<()> {
        let stream = Stream::new(&self.0, 0).map_err(plain)?;
        self.volume(pool, name).and_then(|volume| volume.upload(&stream, 0, 0, 0)).map_err(plain)?;
        let sent = match send(&stream, data, progress) {
            Ok(()) => stream.finish().map_err(plain),
            Err(error) => {
                let _ = stream.abort();
                Err(error)
            }
        };
        sent.with_context(|| format!("cannot upload volume {name}"))
    }

    fn delete_volume(&self, pool: &str, name: &str) -> Result<()> {
        let deleted = found(self.volume(pool, name).and_then(|volume| volume.delete(0)));
        deleted.map(drop).with_context(|| format!("cannot delete volume {name}"))
    }
}

fn send(stream: &Stream, data: &mut dyn Read, progress: &dyn Fn(u64)) -> Result<()> {
    let (mut buffer, mut total) = (vec![0; CHUNK], 0);
    loop {
        let length = data.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let sent = stream.send(rest).map_err(plain)?;
            ensure!(sent > 0, "libvirt takes no more data");
            rest = rest.get(sent..).unwrap_or_default();
        }
        total += length as u64;
        progress(total);
    }
}

fn describe_domain(domain: &Domain) -> Result<libvirt::Domain, Error> {
    let power = match domain.get_state()?.0 {
        sys::VIR_DOMAIN_PAUSED => Power::Paused,
        sys::VIR_DOMAIN_PMSUSPENDED => Power::Asleep,
        sys::VIR_DOMAIN_SHUTOFF if domain.has_managed_save(0)? => Power::Saved,
        sys::VIR_DOMAIN_SHUTOFF => Power::Off,
        _ => Power::Running,
    };
    Ok(libvirt::Domain {
        name: domain.get_name()?,
        xml: domain.get_xml_desc(0)?,
        // With its secrets, or defining it again would drop a console password that the user set.
        definition: domain.get_xml_desc(sys::VIR_DOMAIN_XML_INACTIVE | sys::VIR_DOMAIN_XML_SECURE)?,
        power,
        persistent: domain.is_persistent()?,
        autostart: domain.get_autostart()?,
    })
}

/// A guest may finish shutting down just before it is told to.
fn unless_stopped<T>(domain: &Domain, result: Result<T, Error>) -> Result<(), Error> {
    match result {
        Err(error) if domain.is_active()? => Err(error),
        _ => Ok(()),
    }
}

/// Leaves out what went away between the listing and the look at it.
fn describe_all<T, D>(list: Result<Vec<T>, Error>, describe: impl Fn(&T) -> Result<D, Error>) -> Result<Vec<D>> {
    list.map_err(plain)?.iter().filter_map(|item| found(describe(item)).transpose()).collect()
}

fn found<T>(result: Result<T, Error>) -> Result<Option<T>> {
    use ErrorNumber::{NoDomain, NoDomainSnapshot, NoInterface, NoNetwork, NoStoragePool, NoStorageVolume};
    match result {
        Err(error)
            if matches!(
                error.code(),
                NoDomain | NoDomainSnapshot | NoInterface | NoNetwork | NoStoragePool | NoStorageVolume
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some).map_err(plain),
    }
}

/// libvirt's message, without its numeric codes.
fn plain(error: Error) -> anyhow::Error {
    anyhow!("{}", error.message().trim())
}
