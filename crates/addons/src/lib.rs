//! What runs on a cluster: charts, operators and typed objects.

mod action;
mod api;
mod apply;
mod bundle;
mod diff;
mod drift;
mod helm;
mod kept;
mod leftover;
mod mark;
mod object;
mod observe;
mod order;
mod planner;
pub mod render;
pub mod secret;
mod session;

use secrecy::SecretString;
use topology::Owner;

pub use action::{Action, Phase, run};
pub use observe::{Facts, observe};
pub use planner::plan;
pub use secret::Secrets;

/// What this machine brings to the work.
#[derive(Clone)]
pub struct Workspace {
    pub cache: artifacts::Cache,
    pub secrets: Secrets,
}

/// The lab's cluster, and the only credentials that are used for it.
#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    /// The text of a kubeconfig, for helm.
    pub kubeconfig: SecretString,
    pub owner: Owner,
}
