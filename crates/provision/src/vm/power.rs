//! Halting all of a lab's VMs, and letting them run again. Each function can be killed and run again.

use std::fmt;

use anyhow::{Context as _, Result};
use plan::Fault;
use serde::{Deserialize, Serialize};
use topology::Name;

use super::libvirt::{Domain, Libvirt, Power};
use super::snapshots::{self, Manifest};
use super::{domain, network};

/// Why a lab's VMs stand still, from before the first one does until every clock is right again.
///
/// It is in the network's mark: that is one write for the whole lab, and no restore takes it back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Halt {
    Stopped,
    Saving(Name),
    Restoring(Name),
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => write!(f, "stopped on purpose"),
            Self::Saving(name) => write!(f, "in the middle of saving snapshot {name}"),
            Self::Restoring(name) => write!(f, "in the middle of restoring snapshot {name}"),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub enum Task {
    /// Marks the lab, and keeps its VMs from starting with the hypervisor.
    Hold {
        halt: Halt,
        nodes: Vec<Name>,
    },
    Release {
        autostart: bool,
        nodes: Vec<Name>,
    },
    Pause {
        nodes: Vec<Name>,
    },
    Resume {
        nodes: Vec<Name>,
    },
    SaveMemory {
        node: Name,
    },
    /// Leaves the VM paused.
    Load {
        node: Name,
    },
    TakeSnapshot {
        node: Name,
        name: Name,
        manifest: Manifest,
    },
    Revert {
        node: Name,
        name: Name,
    },
    DeleteSnapshot {
        node: Name,
        name: Name,
    },
}

pub fn run(libvirt: &dyn Libvirt, lab: &Name, task: Task) -> Result<()> {
    let vm = |node: &Name| domain::require(libvirt, lab, node).map(|ours| ours.domain);
    match task {
        Task::Hold { halt, nodes } => {
            network::mark_halt(libvirt, lab, Some(halt))?;
            set_autostart(libvirt, lab, &nodes, false)
        }
        Task::Release { autostart, nodes } => {
            set_autostart(libvirt, lab, &nodes, autostart)?;
            network::mark_halt(libvirt, lab, None)
        }
        Task::Pause { nodes } => nodes.iter().try_for_each(|node| pause(libvirt, &vm(node)?)),
        Task::Resume { nodes } => nodes.iter().try_for_each(|node| domain::start(libvirt, lab, node, None)),
        Task::SaveMemory { node } => match vm(&node)? {
            Domain { power: Power::Off | Power::Saved, .. } => Ok(()),
            // libvirt carries on with the save of a run that was killed, and this one then finds the VM gone.
            Domain { name, .. } => match libvirt.save_memory(&name) {
                Err(error) if vm(&node)?.power != Power::Saved => Err(error),
                _ => Ok(()),
            },
        },
        Task::Load { node } => load(libvirt, &vm(&node)?),
        Task::TakeSnapshot { node, name, manifest } => snapshots::take(libvirt, &vm(&node)?, &name, &manifest),
        Task::Revert { node, name } => snapshots::revert(libvirt, &vm(&node)?, &name),
        Task::DeleteSnapshot { node, name } => snapshots::delete(libvirt, &vm(&node)?, &name),
    }
}

fn set_autostart(libvirt: &dyn Libvirt, lab: &Name, nodes: &[Name], autostart: bool) -> Result<()> {
    nodes
        .iter()
        .try_for_each(|node| domain::update(libvirt, &domain::require(libvirt, lab, node)?.mark.owner, node, autostart))
}

fn pause(libvirt: &dyn Libvirt, Domain { name, power, .. }: &Domain) -> Result<()> {
    match power {
        Power::Running => libvirt.pause(name),
        // libvirt neither pauses nor saves a guest that sleeps.
        Power::Asleep => libvirt.wake(name).and_then(|()| libvirt.pause(name)),
        Power::Paused | Power::Saved | Power::Off => Ok(()),
    }
}

fn load(libvirt: &dyn Libvirt, Domain { name, power, .. }: &Domain) -> Result<()> {
    match power {
        Power::Off => libvirt.start_paused(name),
        Power::Saved => libvirt.start_paused(name).context(Fault::new("the saved VM does not load").hint(format!(
            "if its saved memory is at fault, `virsh managedsave-remove {name}` lets it boot as after a power cut"
        ))),
        Power::Running | Power::Paused | Power::Asleep => Ok(()),
    }
}
