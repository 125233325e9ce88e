//! What is read from and done to a cluster through its API, whatever its distribution.

mod data;
mod drain;
mod facts;
mod node;
mod ready;
mod token;

pub use data::local_data;
pub use drain::{Departure, drain, uncordon};
pub use facts::{Facts, record_proxy_settings};
pub(crate) use node::taint;
pub use node::{NodeFacts, Registration, delete_node, register};
pub(crate) use ready::await_daemon_set;
pub use ready::{await_api, await_dns, await_node, patiently};
pub(crate) use token::JoinToken;

const SYSTEM: &str = "kube-system";

/// Success also where the object is gone already.
fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}
