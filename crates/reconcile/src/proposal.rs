use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use plan::{Effect, Fault, Note, Plan};
use provision::vm::{Capacity, PowerGoal};
use serde::Serialize;
use topology::{Lab, Name, Role};

use crate::action::ids;
use crate::run::Setting;
use crate::{Action, Backup, BackupTarget};

/// What the user asked for.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub goal: Goal,
    /// Plan as if nothing existed, and contact nothing.
    pub offline: bool,
    /// Take over a lab of this name that another file made.
    pub adopt: bool,
    /// Also remove the data that would be kept.
    pub destroy_data: bool,
    /// Blocks, such as `workload.web`. Empty for the whole lab.
    pub only: BTreeSet<String>,
    /// Nodes to rebuild.
    pub replace: BTreeSet<Name>,
}

#[derive(Debug, Clone, Default)]
pub enum Goal {
    #[default]
    Up,
    Down,
    Power(PowerGoal),
    Backup(BackupTarget),
    Restore(Arc<Backup>),
}

/// A plan, with all that is shown beside it and all that is needed to run it.
#[derive(Serialize)]
pub struct Proposal {
    pub lab: Name,
    pub hash: String,
    pub nodes: Vec<NodeRow>,
    #[serde(rename = "steps")]
    pub plan: Plan<Action>,
    pub notes: Vec<Note>,
    /// The hypervisor's.
    pub capacity: Option<Capacity>,
    #[serde(skip)]
    pub(crate) setting: Setting,
}

/// What is not known of a machine that was not reached is `None`.
#[derive(Debug, Clone, Serialize)]
pub struct NodeRow {
    pub name: Name,
    pub role: Role,
    pub backend: Backend,
    pub cpus: Option<u32>,
    pub memory_mib: Option<u64>,
    pub disk_gib: Option<u64>,
    pub address: Option<Ipv4Addr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Libvirt,
    Ssh,
}

impl Request {
    /// The one to restore.
    pub(crate) fn backup(&self) -> Option<&Arc<Backup>> {
        match &self.goal {
            Goal::Restore(backup) => Some(backup),
            _ => None,
        }
    }

    /// Whether it names only what the lab has.
    pub fn check(&self, lab: &Lab) -> Result<()> {
        for node in &self.replace {
            ensure!(lab.nodes.contains_key(node), "--replace: {} has no node {node}", lab.name);
        }
        let blocks: Vec<_> = lab.apps.blocks.keys().map(|block| block.as_str()).collect();
        if let Some(block) = self.only.iter().find(|block| !blocks.contains(&block.as_str())) {
            bail!(
                Fault::new(format!("--only: {} has no block {block}", lab.name))
                    .hint(format!("it has: {}", blocks.join(", ")))
            );
        }
        Ok(())
    }
}

impl Proposal {
    /// Some work had to be left out, because a fact is unknown.
    pub fn is_held(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::Held(_)))
    }

    pub fn is_converged(&self) -> bool {
        self.plan.is_empty() && !self.is_held()
    }

    pub fn joins(&self, node: &Name) -> bool {
        let target = |step: &&plan::Step<Action>| step.target == node.as_str();
        self.plan.steps().iter().filter(target).any(|step| step.id == ids::join(node) || step.id == ids::init())
    }

    pub fn count(&self, effect: Effect) -> usize {
        self.plan.steps().iter().filter(|step| step.effect == effect).count()
    }
}
