//! Lab file to a validated [`Lab`]: sized nodes, addresses and declared apps.

pub mod apps;
mod lab;
pub mod label;
mod name;
mod owner;
pub mod read;
mod slots;
mod ssh_target;
mod version;
mod words;

pub use lab::*;
pub use name::Name;
pub use owner::Owner;
pub use read::{Diagnostic, Diagnostics};
pub use slots::assign_slots;
pub use ssh_target::InvalidSshTarget;
pub use version::Version;
