use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::Serialize;

/// Names a step the same way in every plan, such as `join/worker-1` or `helm.traefik`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct StepId(String);

impl StepId {
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    /// `verb/subject`.
    pub fn of(verb: &str, subject: impl fmt::Display) -> Self {
        Self(format!("{verb}/{subject}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a step costs the user, mildest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Create,
    Update,
    /// A restart or a drain.
    Disrupt,
    /// Data is lost.
    Destroy,
}

/// One field's old and new value, as shown in a plan. Never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Change {
    pub fn new(field: impl Into<String>, old: impl ToString, new: impl ToString) -> Self {
        Self { field: field.into(), old: Some(old.to_string()), new: Some(new.to_string()) }
    }

    /// The fields that were added, removed or changed.
    pub fn between(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Vec<Self> {
        let fields: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed = fields.into_iter().filter(|field| old.get(*field) != new.get(*field));
        changed
            .map(|field| Self { field: field.clone(), old: old.get(field).cloned(), new: new.get(field).cloned() })
            .collect()
    }
}

/// One unit of work, as plain data. `A` says what to do; the plan's hash covers it, and no output shows it.
#[derive(Debug, Clone, Serialize)]
pub struct Step<A> {
    pub id: StepId,
    /// The node or block that the step works on. Progress is grouped by it.
    pub target: String,
    pub effect: Effect,
    pub summary: String,
    pub needs: BTreeSet<StepId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The data that goes with the step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loses: Vec<String>,
    /// A failure warns, and dependents go on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub best_effort: bool,
    #[serde(skip)]
    pub deadline: Duration,
    #[serde(skip)]
    pub action: A,
}

impl<A> Step<A> {
    const DEFAULT_DEADLINE: Duration = Duration::from_secs(600);

    pub fn new(id: StepId, target: impl ToString, effect: Effect, summary: impl Into<String>, action: A) -> Self {
        Self {
            id,
            target: target.to_string(),
            effect,
            summary: summary.into(),
            needs: BTreeSet::new(),
            changes: Vec::new(),
            loses: Vec::new(),
            best_effort: false,
            deadline: Self::DEFAULT_DEADLINE,
            action,
        }
    }

    /// Runs after these steps. One that is not in the plan is done already, so it is dropped.
    pub fn after(mut self, needs: impl IntoIterator<Item = StepId>) -> Self {
        self.needs.extend(needs);
        self
    }

    pub fn changing(mut self, changes: impl IntoIterator<Item = Change>) -> Self {
        self.changes.extend(changes);
        self
    }

    /// Naming any loss makes this a `destroy` step.
    pub fn losing(mut self, data: impl IntoIterator<Item = String>) -> Self {
        self.loses.extend(data);
        if !self.loses.is_empty() {
            self.effect = Effect::Destroy;
        }
        self
    }

    pub fn best_effort(mut self) -> Self {
        self.best_effort = true;
        self
    }

    pub fn within(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    pub fn map<B>(self, wrap: impl FnOnce(A) -> B) -> Step<B> {
        let Self { id, target, effect, summary, needs, changes, loses, best_effort, deadline, action } = self;
        Step { id, target, effect, summary, needs, changes, loses, best_effort, deadline, action: wrap(action) }
    }
}

/// Something that the reader of a plan should know, and that is no step.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", content = "text", rename_all = "lowercase")]
pub enum Note {
    Info(String),
    Warning(String),
    /// Work that the planner left out because a fact is unknown. The lab has not converged while one stands.
    Held(String),
}

/// What one planner contributes to a plan.
#[derive(Debug, Clone)]
pub struct Draft<A> {
    pub steps: Vec<Step<A>>,
    pub notes: Vec<Note>,
}

impl<A> Default for Draft<A> {
    fn default() -> Self {
        Self { steps: Vec::new(), notes: Vec::new() }
    }
}
