use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::{Failure, StepId};

/// One stream of these feeds the terminal, the log and JSON.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Started {
        step: StepId,
    },
    /// What the step is doing or waiting for now.
    Status {
        step: StepId,
        text: String,
    },
    Transfer {
        step: StepId,
        bytes: u64,
        total: Option<u64>,
    },
    /// Something to leave on the screen, such as a new host key.
    Notice {
        step: StepId,
        text: String,
    },
    /// Sent once for every step, also for one that never started.
    Finished {
        step: StepId,
        outcome: Outcome,
        took: Duration,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// A best-effort step failed.
    Warned(Failure),
    Failed(Failure),
    Skipped {
        because: StepId,
    },
    /// The run was stopped before the step started.
    Cancelled,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub outcomes: BTreeMap<StepId, Outcome>,
}

impl Report {
    pub fn succeeded(&self) -> bool {
        self.outcomes.values().all(|outcome| matches!(outcome, Outcome::Done | Outcome::Warned(_)))
    }
}
