//! Pools, shared bases and the lab's volumes, all through libvirt's storage API.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use plan::{Context, Fault};
use serde::Deserialize;
use topology::Name;

use super::libvirt::{Libvirt, Pool};
use super::names::{Base, Volume};
use super::{GIB, xml};

const DEFAULT_POOL: &str = "default";
const DEFAULT_FOLDER: &str = "/var/lib/libvirt/images";

/// The pool that new disks go to.
#[derive(Debug, Clone)]
pub enum PoolState {
    /// Nobody looked.
    Unknown,
    Absent,
    /// Its volumes are not files, so it cannot hold copy-on-write disks.
    Unfit {
        kind: String,
    },
    Inactive {
        name: String,
    },
    Active {
        name: String,
        free_gib: u64,
    },
}

#[derive(Deserialize)]
struct PoolXml {
    #[serde(rename = "@type")]
    kind: String,
    available: Option<Bytes>,
    target: Option<Target>,
}

#[derive(Deserialize)]
struct VolumeXml {
    capacity: Bytes,
    target: Target,
}

#[derive(Deserialize)]
struct Bytes {
    #[serde(rename = "$text")]
    count: u64,
}

#[derive(Deserialize)]
struct Target {
    path: Option<String>,
}

impl PoolState {
    pub fn find(pools: &[Pool], wanted: &str) -> Result<Self> {
        let read = |pool: &Pool| {
            quick_xml::de::from_str::<PoolXml>(&pool.xml).with_context(|| format!("cannot read pool {}", pool.name))
        };
        // libvirt allows a folder only one pool, so one of another name in the default folder stands in.
        let stands_in = |pool: &&Pool| {
            let folder = read(pool).ok().and_then(|pool| pool.target?.path);
            wanted == DEFAULT_POOL && folder.as_deref() == Some(DEFAULT_FOLDER)
        };
        let named = pools.iter().find(|pool| pool.name == wanted);
        let Some(pool) = named.or_else(|| pools.iter().find(stands_in)) else { return Ok(Self::Absent) };
        let (PoolXml { kind, available, .. }, name) = (read(pool)?, pool.name.clone());
        Ok(match kind.as_str() {
            "dir" | "fs" | "netfs" if pool.active => {
                Self::Active { name, free_gib: available.map_or(0, |bytes| bytes.count / GIB) }
            }
            "dir" | "fs" | "netfs" => Self::Inactive { name },
            _ => Self::Unfit { kind },
        })
    }

    pub fn free_gib(&self) -> Option<u64> {
        if let Self::Active { free_gib, .. } = self { Some(*free_gib) } else { None }
    }

    /// The name of the pool to use for `wanted`, once it is created and started.
    pub fn usable<'a>(&'a self, wanted: &'a str) -> Result<&'a str> {
        let hint = "set the hypervisor's `pool` to a pool of type dir from `virsh pool-list --all`, or leave it out";
        match self {
            Self::Active { name, .. } | Self::Inactive { name } => Ok(name),
            Self::Unknown => Ok(wanted),
            Self::Absent if wanted == DEFAULT_POOL => Ok(wanted),
            Self::Absent => bail!(Fault::new(format!("the hypervisor has no storage pool {wanted:?}")).hint(hint)),
            Self::Unfit { kind } => {
                bail!(Fault::new(format!("storage pool {wanted} is of type {kind}, which holds no files")).hint(hint))
            }
        }
    }
}

pub fn ensure_pool(libvirt: &dyn Libvirt, name: &str) -> Result<()> {
    let state = || PoolState::find(&libvirt.pools()?, name);
    state()?.usable(name)?;
    // Another lab may be at the same work, so a failure counts only if it leaves the work undone.
    if matches!(state()?, PoolState::Absent)
        && let Err(error) = libvirt.define_pool(&xml::pool(name, DEFAULT_FOLDER))
        && matches!(state()?, PoolState::Absent)
    {
        return Err(error);
    }
    if let PoolState::Inactive { name } = state()?
        && let Err(error) = libvirt.start_pool(&name, name == DEFAULT_POOL)
        && !matches!(state()?, PoolState::Active { .. })
    {
        return Err(error);
    }
    Ok(())
}

pub struct Stored {
    pub pool: String,
    pub name: String,
    pub volume: Volume,
}

pub fn volumes_of(pools: &[Pool], lab: &Name) -> Result<Vec<Stored>> {
    let mut stored = Vec::new();
    for (pool, name) in all_volumes(pools) {
        let volume = Volume::parse(name, lab)?;
        stored.extend(volume.map(|volume| Stored { pool: pool.to_owned(), name: name.to_owned(), volume }));
    }
    Ok(stored)
}

fn all_volumes(pools: &[Pool]) -> impl Iterator<Item = (&str, &str)> {
    pools.iter().flat_map(|pool| pool.volumes.iter().map(|name| (pool.name.as_str(), name.as_str())))
}

#[derive(Clone)]
pub struct Disk {
    pub path: String,
    /// As a guest sees it.
    pub bytes: u64,
}

pub fn describe(libvirt: &dyn Libvirt, pool: &str, name: &str) -> Result<Disk> {
    let xml = libvirt.volume_xml(pool, name)?.with_context(|| format!("pool {pool} has no volume {name}"))?;
    let volume: VolumeXml = quick_xml::de::from_str(&xml).with_context(|| format!("cannot read volume {name}"))?;
    let path = volume.target.path.with_context(|| format!("volume {name} has no path"))?;
    Ok(Disk { path, bytes: volume.capacity.count })
}

fn ensure_raw(libvirt: &dyn Libvirt, pool: &str, name: &str, bytes: u64) -> Result<()> {
    match libvirt.create_volume(pool, &xml::raw_volume(name, bytes)) {
        Err(error) if libvirt.volume_xml(pool, name)?.is_none() => Err(error),
        _ => Ok(()),
    }
}

/// Labs that race here write the same bytes to the same places, so neither can harm the other.
pub fn ensure_base(
    libvirt: &dyn Libvirt,
    lab: &Name,
    pool: &str,
    (image, digest): (&Path, &str),
    context: &Context,
) -> Result<Disk> {
    let mut file = File::open(image).with_context(|| format!("cannot open {}", image.display()))?;
    let (bytes, length) = (virtual_size(&mut file)?, file.metadata()?.len());
    let base = Base { digest };
    let name = base.to_string();
    ensure_raw(libvirt, pool, &Volume::Claim(digest.to_owned()).name(lab), 0)?;
    refresh(libvirt, pool);
    if libvirt.volume_xml(pool, &name)?.is_none() {
        libvirt.delete_volume(pool, &base.seal())?;
        ensure_raw(libvirt, pool, &name, length)?;
    }
    if libvirt.volume_xml(pool, &base.seal())?.is_none() {
        context.status(format!("copying the image to pool {pool}"));
        file.rewind()?;
        libvirt.upload(pool, &name, &mut BufReader::new(file), &|sent| context.transfer(sent, Some(length)))?;
        ensure_raw(libvirt, pool, &base.seal(), 0)?;
    }
    Ok(Disk { bytes, ..describe(libvirt, pool, &name)? })
}

/// Also refuses an image that names another file, which would show that file of the hypervisor's to the guest.
pub(super) fn virtual_size(image: &mut impl Read) -> Result<u64> {
    const EXTERNAL_DATA_FILE: u64 = 1 << 2;
    let refuse = |why: &str| {
        Fault::new(format!("the OS image {why}")).hint("make one that fits with `qemu-img convert -O qcow2 OLD NEW`")
    };
    let mut words = [[0; 8]; 10];
    image.read_exact(words.as_flattened_mut()).context(refuse("is not a qcow2 file"))?;
    let [[b'Q', b'F', b'I', 0xfb, 0, 0, 0, version @ (2 | 3)], backing, _, size, .., features] = words else {
        bail!(refuse("is not a qcow2 file"));
    };
    if backing != [0; 8] || (version == 3 && u64::from_be_bytes(features) & EXTERNAL_DATA_FILE != 0) {
        bail!(refuse("depends on another file"));
    }
    Ok(u64::from_be_bytes(size))
}

pub fn write_private(libvirt: &dyn Libvirt, pool: &str, name: &str, mut data: &[u8]) -> Result<Disk> {
    libvirt.create_volume(pool, &xml::raw_volume(name, data.len() as u64))?;
    libvirt.upload(pool, name, &mut data, &|_| {})?;
    describe(libvirt, pool, name)
}

/// Makes libvirt see files that came or went behind its back. It declines while a volume is being made.
fn refresh(libvirt: &dyn Libvirt, pool: &str) {
    if let Err(error) = libvirt.refresh_pool(pool) {
        tracing::debug!("{error:#}");
    }
}

/// Everything that could depend on a volume. Our volumes' names are so particular that any mention is a use.
pub struct Dependents {
    domains: Vec<(String, String)>,
    volumes: Vec<(String, String)>,
}

impl Dependents {
    pub fn read(libvirt: &dyn Libvirt) -> Result<Self> {
        let mut volumes = Vec::new();
        for (pool, name) in all_volumes(&libvirt.pools()?) {
            match libvirt.volume_xml(pool, name) {
                Ok(xml) => volumes.extend(xml.map(|xml| (name.to_owned(), xml))),
                // Such as a file that was deleted by hand. What libvirt cannot open, no VM can.
                Err(error) => tracing::debug!("{error:#}"),
            }
        }
        let domains = libvirt.domains()?.into_iter().map(|domain| (domain.name, domain.xml + &domain.definition));
        Ok(Self { domains: domains.collect(), volumes })
    }

    fn of(&self, volume: &str, own_domain: Option<&str>) -> Option<String> {
        let domain = self.domains.iter().find(|(name, xml)| Some(name.as_str()) != own_domain && xml.contains(volume));
        let overlay = self.volumes.iter().find(|(name, xml)| !name.contains(volume) && xml.contains(volume));
        domain.map(|(name, _)| format!("VM {name}")).or_else(|| overlay.map(|(name, _)| format!("volume {name}")))
    }

    pub fn require_none(&self, volume: &str, own_domain: Option<&str>) -> Result<()> {
        match self.of(volume, own_domain) {
            None => Ok(()),
            Some(user) => bail!(
                Fault::new(format!("volume {volume} is used by {user}, which is not the lab's"))
                    .hint(format!("remove {user} or give it a copy of its own, then run this again"))
            ),
        }
    }
}

/// Deletes the volumes that the lab has left, then the bases that nothing needs.
pub fn sweep(libvirt: &dyn Libvirt, lab: &Name) -> Result<()> {
    for pool in libvirt.pools()?.iter().filter(|pool| pool.active) {
        refresh(libvirt, &pool.name);
    }
    let dependents = Dependents::read(libvirt)?;
    for Stored { pool, name, .. } in volumes_of(&libvirt.pools()?, lab)? {
        dependents.require_none(&name, None)?;
        libvirt.delete_volume(&pool, &name)?;
    }
    let dependents = Dependents::read(libvirt)?;
    for pool in libvirt.pools()? {
        for base in pool.volumes.iter().filter_map(|name| Base::parse(name)) {
            let claimed = pool.volumes.iter().any(|volume| base.is_claimed_by(volume));
            if !claimed && dependents.of(&base.to_string(), None).is_none() {
                libvirt.delete_volume(&pool.name, &base.seal())?;
                libvirt.delete_volume(&pool.name, &base.to_string())?;
            }
        }
    }
    Ok(())
}
