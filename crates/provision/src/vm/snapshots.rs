//! A lab's snapshot is one libvirt snapshot on each VM, with memory, inside its root disk.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use quick_xml::escape::escape;
use serde::{Deserialize, Serialize};
use topology::{Name, Size};

use super::libvirt::{Domain, Libvirt, Power};
use super::mark::{VERSION, parse_versioned};

const PREFIX: &str = "homelab.";

/// The description of every part. Parts belong together only if theirs are equal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    pub taken: Timestamp,
    pub nodes: BTreeMap<Name, Size>,
}

impl Manifest {
    pub fn new(taken: Timestamp, nodes: BTreeMap<Name, Size>) -> Self {
        Self { version: VERSION, taken, nodes }
    }
}

/// The parts of one name, by node.
pub type Parts = BTreeMap<Name, Manifest>;

#[derive(Debug, Clone, Serialize)]
pub struct Snapshot {
    pub name: Name,
    pub taken: Timestamp,
    /// The VMs that the lab had, and their sizes.
    pub nodes: BTreeMap<Name, Size>,
    /// Those of them that do not hold their part: a save or a delete was cut short, or the VM was removed since.
    pub missing: Vec<Name>,
    /// The VMs that the lab has gained since.
    pub added: Vec<Name>,
}

impl Snapshot {
    pub(super) fn of<'a>(name: &Name, parts: &Parts, vms: impl Iterator<Item = &'a Name>) -> Option<Self> {
        let newest = parts.values().max_by_key(|part| part.taken)?;
        Some(Self {
            name: name.clone(),
            taken: newest.taken,
            nodes: newest.nodes.clone(),
            missing: newest.nodes.keys().filter(|node| parts.get(*node) != Some(newest)).cloned().collect(),
            added: vms.filter(|node| !newest.nodes.contains_key(*node)).cloned().collect(),
        })
    }

    pub fn is_whole(&self) -> bool {
        self.missing.is_empty()
    }

    /// Why it cannot be restored.
    pub fn obstacle(&self) -> Option<String> {
        match (self.missing.as_slice(), self.added.as_slice()) {
            ([], []) => None,
            ([], added) => Some(format!("older than {}", list(added))),
            (missing, _) => Some(format!("incomplete: it lacks {}", list(missing))),
        }
    }
}

pub fn list(names: &[Name]) -> String {
    names.iter().map(Name::as_str).collect::<Vec<_>>().join(", ")
}

/// The parts that one VM holds, by name. The user's own snapshots are left out.
pub fn read(libvirt: &dyn Libvirt, domain: &Domain) -> Result<BTreeMap<Name, Manifest>> {
    #[derive(Deserialize)]
    struct SnapshotXml {
        name: String,
        #[serde(default)]
        description: String,
    }

    let mut parts = BTreeMap::new();
    for xml in libvirt.snapshots(&domain.name)? {
        let SnapshotXml { name, description } =
            quick_xml::de::from_str(&xml).with_context(|| format!("cannot read a snapshot of VM {}", domain.name))?;
        if let Some(short) = name.strip_prefix(PREFIX).and_then(|short| short.parse().ok())
            && description.starts_with('{')
        {
            parts.insert(short, parse_versioned(&description, &format!("snapshot {name} of VM {}", domain.name))?);
        }
    }
    Ok(parts)
}

pub fn xml(name: &Name, manifest: &Manifest) -> Result<String> {
    let description = serde_json::to_string(manifest)?;
    Ok(format!(include_str!("templates/snapshot.xml"), name = in_libvirt(name), description = escape(description)))
}

fn in_libvirt(name: &Name) -> String {
    format!("{PREFIX}{name}")
}

/// Replaces what an unfinished save left under this name.
pub fn take(libvirt: &dyn Libvirt, domain: &Domain, name: &Name, manifest: &Manifest) -> Result<()> {
    ensure!(domain.power == Power::Paused, "VM {} is no longer paused, so it would not match the others", domain.name);
    delete(libvirt, domain, name)?;
    libvirt.take_snapshot(&domain.name, &xml(name, manifest)?)
}

/// Leaves the VM paused, with the definition and the disk size that it had.
pub fn revert(libvirt: &dyn Libvirt, domain: &Domain, name: &Name) -> Result<()> {
    ensure!(read(libvirt, domain)?.contains_key(name), "VM {} has lost its part of snapshot {name}", domain.name);
    // libvirt would keep it, and some later start would load it over a disk that it does not match.
    if domain.power == Power::Saved {
        libvirt.discard_memory(&domain.name)?;
    }
    libvirt.revert_paused(&domain.name, &in_libvirt(name))
}

pub fn delete(libvirt: &dyn Libvirt, domain: &Domain, name: &Name) -> Result<()> {
    if read(libvirt, domain)?.contains_key(name) {
        libvirt.delete_snapshot(&domain.name, &in_libvirt(name))?;
    }
    Ok(())
}
