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
mod seed;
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

const GIB: u64 = 1 << 30;
