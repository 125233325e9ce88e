//! A chart's hooks, run as Helm runs them: one at a time, by weight and then by name.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::revision::Revision;
use crate::apply::ready;
use crate::leftover::Claims;
use crate::mark;
use crate::object::{Fields, Object};
use crate::session::Session;

struct Hook {
    objects: Vec<Object>,
    policies: Vec<Value>,
}

impl Hook {
    fn is_deleted(&self, when: &str) -> bool {
        self.policies.iter().any(|policy| policy == when)
            || (self.policies.is_empty() && when == "before-hook-creation")
    }
}

impl Session<'_> {
    /// Notes each hook's outcome in `revision`.
    pub(super) async fn run_hooks(&self, revision: &mut Revision, event: &str) -> Result<()> {
        let order: Vec<_> = revision.hooks_at(event).into_iter().map(|(place, hook)| (place, hook.clone())).collect();
        let mut succeeded = Vec::new();
        let mut outcome = Ok(());
        for (place, declared) in order {
            let mut hook = Hook { objects: Vec::new(), policies: declared.items("/delete_policies").to_vec() };
            for body in revision.hook_bodies.get(place).into_iter().flatten() {
                hook.objects.push(self.api.locate(body.clone(), revision.json.text("/namespace")).await?);
            }
            let started = Timestamp::now();
            outcome = self.run_hook(&hook).await.with_context(|| format!("{event} hook {}", declared.text("/name")));
            if let Some(noted) = revision.json.pointer_mut(&format!("/hooks/{place}")) {
                let phase = if outcome.is_ok() { "Succeeded" } else { "Failed" };
                noted.set(
                    &["last_run"],
                    json!({ "started_at": started, "completed_at": Timestamp::now(), "phase": phase }),
                );
            }
            if outcome.is_err() {
                if hook.is_deleted("hook-failed") {
                    // The hook's own failure is the one to report.
                    let _ = self.delete_hook(hook.objects.iter().collect()).await;
                }
                break;
            }
            succeeded.push(hook);
        }
        let done = succeeded.iter().filter(|hook| hook.is_deleted("hook-succeeded"));
        let cleaned = self.delete_hook(done.flat_map(|hook| &hook.objects).collect()).await;
        outcome.and(cleaned)
    }

    async fn run_hook(&self, hook: &Hook) -> Result<()> {
        // A Job that is left from a failed or killed run would never run again.
        let runs_once = |object: &Object| object.id.is("Job") || object.id.is("Pod");
        let stale = hook.objects.iter().filter(|object| hook.is_deleted("before-hook-creation") || runs_once(object));
        self.delete_hook(stale.collect()).await?;
        for object in &hook.objects {
            let live = self.apply_patiently(object, mark::HELM_MANAGER).await?;
            let is_definition = live.id.is("CustomResourceDefinition");
            self.until_ready(&live, if is_definition { ready::state } else { ready::finished }).await?;
            if is_definition {
                self.api.forget_kinds().await;
            }
        }
        Ok(())
    }

    /// Helm spares only CRDs. Here, no delete policy costs any data.
    async fn delete_hook(&self, objects: Vec<&Object>) -> Result<()> {
        let mut live: Vec<_> = self.api.get_all(&objects).await?.into_values().collect();
        if !live.is_empty() {
            let claims = Claims::observe(&self.api).await?;
            live.retain(|object| claims.would_lose(object).is_none());
        }
        self.delete(&live).await
    }
}
