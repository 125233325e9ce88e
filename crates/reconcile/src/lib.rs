//! Observe, plan and apply for one lab. Every edge between the steps of machines, cluster and apps is drawn here.

mod access;
mod action;
mod backup;
mod doctor;
mod facts;
mod folders;
mod hosts;
mod observe;
mod ownership;
mod planner;
mod power;
mod proposal;
mod run;
mod session;
mod status;

pub use access::SshLogin;
pub use action::Action;
pub use backup::{Backup, BackupTarget};
pub use doctor::{Check, doctor};
pub use folders::{Folders, LabLock};
pub use proposal::{Backend, Goal, NodeRow, Proposal, Request};
pub use provision::vm::{Capacity, PowerGoal, Snapshot};
pub use session::Session;
pub use status::{NodeStatus, Status};
