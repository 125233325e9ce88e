//! Lab file to a validated [`Lab`]: sized nodes, addresses and declared apps.

pub mod apps;
mod file;
mod find;
pub mod k3s;
mod lab;
pub mod label;
mod load;
mod name;
mod owner;
pub mod read;
mod resolve;
mod slots;
mod sources;
mod ssh_target;
mod starter;
mod tables;
mod text;
mod version;
mod words;

pub use find::{FindError, all, find};
pub use lab::*;
pub use load::{Loaded, load, schema};
pub use name::Name;
pub use owner::Owner;
pub use read::{Diagnostic, Diagnostics};
pub use resolve::{MAX_LAB_NAME, MAX_NODES, local_hypervisor};
pub use slots::assign_slots;
pub use sources::{MAX_BLOCKS, MAX_BYTES, MAX_FILES};
pub use ssh_target::InvalidSshTarget;
pub use starter::starter;
pub use version::Version;
