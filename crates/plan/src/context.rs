use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context as _;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Event, StepId};

pub(crate) type Values = Arc<Mutex<HashMap<StepId, Arc<dyn Any + Send + Sync>>>>;

/// A running step's link to the user and to the steps around it.
#[derive(Clone)]
pub struct Context {
    step: StepId,
    needs: Arc<BTreeSet<StepId>>,
    values: Values,
    events: UnboundedSender<Event>,
    status: Arc<Mutex<Option<String>>>,
}

impl Context {
    pub(crate) fn new(step: StepId, needs: BTreeSet<StepId>, values: Values, events: UnboundedSender<Event>) -> Self {
        Self { step, needs: Arc::new(needs), values, events, status: Arc::default() }
    }

    /// For work outside a plan, where nobody shows progress.
    pub fn detached() -> Self {
        Self::new(StepId::new("observe"), BTreeSet::new(), Values::default(), tokio::sync::mpsc::unbounded_channel().0)
    }

    /// Says what the step is doing or waiting for. A missed deadline quotes the last one.
    pub fn status(&self, text: impl Into<String>) {
        let text = text.into();
        if lock(&self.status).replace(text.clone()).as_ref() != Some(&text) {
            tracing::debug!("{text}");
            self.send(Event::Status { step: self.step.clone(), text });
        }
    }

    pub fn transfer(&self, bytes: u64, total: Option<u64>) {
        self.send(Event::Transfer { step: self.step.clone(), bytes, total });
    }

    pub fn notice(&self, text: impl Into<String>) {
        let text = text.into();
        tracing::info!("{text}");
        self.send(Event::Notice { step: self.step.clone(), text });
    }

    /// Passes a value to the steps that need this one.
    pub fn publish<T: Any + Send + Sync>(&self, value: T) {
        lock(&self.values).insert(self.step.clone(), Arc::new(value));
    }

    /// The value that `from` published. Only a step's own needs can be read, so that no order is left to luck.
    pub fn input<T: Any + Send + Sync>(&self, from: &StepId) -> anyhow::Result<Arc<T>> {
        anyhow::ensure!(self.needs.contains(from), "step {} reads {from} without needing it", self.step);
        let value = lock(&self.values).get(from).cloned();
        value.and_then(|value| value.downcast().ok()).with_context(|| format!("step {from} passed no value"))
    }

    pub(crate) fn last_status(&self) -> Option<String> {
        lock(&self.status).clone()
    }

    fn send(&self, event: Event) {
        // A front that stopped listening must not stop the work.
        let _ = self.events.send(event);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
