//! What runs on the cluster.

mod model;

pub use model::*;
