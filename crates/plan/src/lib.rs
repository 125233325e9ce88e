//! Steps, their graph and hash, the executor and its events. Knows nothing of Kubernetes.

mod context;
mod digest;
mod event;
mod execute;
mod fact;
mod fault;
mod graph;
mod step;
mod wait;

pub use context::Context;
pub use digest::digest;
pub use event::{Event, Outcome, Report};
pub use execute::execute;
pub use fact::Fact;
pub use fault::{Failure, Fault};
pub use graph::{GraphError, GraphFormat, Plan};
pub use step::{Change, Draft, Effect, Note, Step, StepId};
pub use wait::{Poll, wait_until};
