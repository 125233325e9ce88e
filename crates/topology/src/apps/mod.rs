//! What runs on the cluster.
//!
//! References are filled in, each block becomes a draft of Kubernetes objects, the catalog's entries and the allow
//! rules join them, and the objects are checked against each other and put in order.

mod addon;
mod allow;
mod blocks;
mod bundled;
mod catalog;
mod check;
mod draft;
mod field;
mod index;
mod model;
mod object;
mod order;
mod pool;
mod reference;
mod resolve;
mod selection;
mod yaml;

pub use model::*;
pub use object::{Identity, patch};
pub use pool::AddressRange;

pub(crate) use blocks::AppBlocks;
pub(crate) use resolve::{Declared, fill_references, resolve};

/// How many names are compared with a mistyped one, so that many mistakes in a large lab stay quick to report.
const MAX_SUGGESTED: usize = 200;
