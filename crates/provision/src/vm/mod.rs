//! A lab's VMs on libvirt: [`Hypervisor::observe`] reads, [`place`] and [`plan`] decide, [`run`] acts.

mod action;
mod doctor;
mod domain;
#[cfg(feature = "libvirt")]
mod driver;
mod facts;
mod host;
mod hypervisor;
mod libvirt;
mod mark;
mod names;
mod network;
mod place;
mod planner;
mod power;
mod power_plan;
mod seed;
mod snapshots;
mod storage;
#[cfg(test)]
mod tests;
mod xml;

pub use action::{Action, Guest, run};
pub use doctor::{Check, doctor};
pub use facts::{Capacity, Facts, Vm};
pub use hypervisor::Hypervisor;
pub use place::{Layout, place};
pub use planner::{ids, plan, plan_down};
pub use power::Halt;
pub use power_plan::{PowerGoal, plan_power};
pub use snapshots::Snapshot;

const GIB: u64 = 1 << 30;
