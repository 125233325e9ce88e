//! Lab file to a validated [`Lab`]: sized nodes, addresses and declared apps.

pub mod apps;
mod lab;
mod name;
mod owner;
mod version;

pub use lab::*;
pub use name::Name;
pub use owner::Owner;
pub use version::Version;
