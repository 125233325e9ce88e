//! What the rest of this module needs of libvirt. Every call blocks.

use std::io::Read;

use anyhow::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "libvirt"), allow(dead_code))]
pub enum Power {
    Running,
    Paused,
    /// The guest suspended itself to memory.
    Asleep,
    /// Its memory is on disk, and a start restores it.
    Saved,
    Off,
}

pub struct Domain {
    pub name: String,
    /// What it runs as now.
    pub xml: String,
    /// What it will start as next.
    pub definition: String,
    pub power: Power,
    pub persistent: bool,
    pub autostart: bool,
}

pub struct Network {
    pub name: String,
    pub definition: String,
    pub active: bool,
    pub persistent: bool,
    pub autostart: bool,
}

pub struct Pool {
    pub name: String,
    pub xml: String,
    pub active: bool,
    /// Empty, and so unknown, while the pool is not active.
    pub volumes: Vec<String>,
}

pub trait Libvirt: Send + Sync {
    fn capabilities(&self) -> Result<String>;
    fn domain_capabilities(&self, arch: &str, machine: &str) -> Result<String>;
    fn cpus_and_memory_kib(&self) -> Result<(u32, u64)>;
    /// The XML of the hypervisor's active interfaces.
    fn interfaces(&self) -> Result<Vec<String>>;

    fn domains(&self) -> Result<Vec<Domain>>;
    fn domain(&self, name: &str) -> Result<Option<Domain>>;
    fn define_domain(&self, xml: &str) -> Result<()>;
    fn set_domain_autostart(&self, name: &str, autostart: bool) -> Result<()>;
    fn start_paused(&self, name: &str) -> Result<()>;
    fn resume(&self, name: &str) -> Result<()>;
    fn wake(&self, name: &str) -> Result<()>;
    fn pause(&self, name: &str) -> Result<()>;
    /// Leaves it [`Power::Saved`].
    fn save_memory(&self, name: &str) -> Result<()>;
    /// Leaves a saved VM [`Power::Off`].
    fn discard_memory(&self, name: &str) -> Result<()>;
    fn press_power_button(&self, name: &str) -> Result<()>;
    fn pull_plug(&self, name: &str) -> Result<()>;
    fn undefine_domain(&self, name: &str) -> Result<()>;
    /// Takes effect at the next start.
    fn configure(&self, name: &str, cpus: u32, max_cpus: u32, memory_kib: u64) -> Result<()>;
    /// Takes effect at once, and lasts.
    fn plug_cpus(&self, name: &str, cpus: u32) -> Result<()>;
    fn disk_bytes(&self, name: &str, disk: &str) -> Result<u64>;
    fn resize_disk(&self, name: &str, disk: &str, bytes: u64) -> Result<()>;

    /// The XML of each.
    fn snapshots(&self, domain: &str) -> Result<Vec<String>>;
    fn take_snapshot(&self, domain: &str, xml: &str) -> Result<()>;
    fn revert_paused(&self, domain: &str, snapshot: &str) -> Result<()>;
    /// Later snapshots stay.
    fn delete_snapshot(&self, domain: &str, snapshot: &str) -> Result<()>;

    fn networks(&self) -> Result<Vec<Network>>;
    fn define_network(&self, xml: &str) -> Result<()>;
    fn set_network_autostart(&self, name: &str, autostart: bool) -> Result<()>;
    fn start_network(&self, name: &str) -> Result<()>;
    fn stop_network(&self, name: &str) -> Result<()>;
    fn undefine_network(&self, name: &str) -> Result<()>;

    fn pools(&self) -> Result<Vec<Pool>>;
    /// The pool also starts with the hypervisor.
    fn define_pool(&self, xml: &str) -> Result<()>;
    fn start_pool(&self, name: &str, make_folder: bool) -> Result<()>;
    fn refresh_pool(&self, name: &str) -> Result<()>;
    fn volume_xml(&self, pool: &str, name: &str) -> Result<Option<String>>;
    /// Never replaces a volume.
    fn create_volume(&self, pool: &str, xml: &str) -> Result<()>;
    /// Writes from the start of the volume, without truncating it.
    fn upload(&self, pool: &str, name: &str, data: &mut dyn Read, progress: &dyn Fn(u64)) -> Result<()>;
    /// A volume that is not there is no error.
    fn delete_volume(&self, pool: &str, name: &str) -> Result<()>;
}
