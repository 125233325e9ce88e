//! Watching objects until they are ready or gone.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kube::core::WatchEvent;
use plan::Fault;
use tokio::time::{sleep, timeout};

use super::ready::{self, State};
use crate::api::{Kind, Refusal};
use crate::object::{Fields, Object};
use crate::session::Session;

/// How often a wait stops watching to find out what is in the way.
const ROUND: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

impl Session<'_> {
    pub async fn until_ready(&self, live: &Object, judge: fn(&Object) -> State) -> Result<()> {
        if matches!(judge(live), State::Ready) {
            return Ok(());
        }
        let cleans_up = !live.body.at("/spec/ttlSecondsAfterFinished").is_null();
        self.watch(live, &|seen| match seen {
            Some(seen) => judge(seen),
            None if cleans_up => State::Ready,
            None => State::Failed("it was deleted".into()),
        })
        .await
    }

    pub async fn until_gone(&self, live: &Object) -> Result<()> {
        self.watch(live, &|seen| match seen.filter(|seen| seen.uid() == live.uid()) {
            None => State::Ready,
            Some(seen) => {
                let finalizers = seen.body.items("/metadata/finalizers").iter().map(|name| name.text(""));
                State::Pending(
                    finalizers.fold("it is being deleted".into(), |text, name| format!("{text}, held by {name}")),
                )
            }
        })
        .await
    }

    /// For waits on what cannot be watched. Fails once the time is up.
    pub async fn pause(&self, waiting_for: &str) -> Result<()> {
        self.report(waiting_for)?;
        sleep(RETRY).await;
        Ok(())
    }

    /// Tries again for as long as a webhook is not answering.
    pub async fn apply_patiently(&self, object: &Object, manager: &str) -> Result<Object> {
        loop {
            match self.api.apply(object, manager).await {
                Err(error) if Refusal::is_passing(&error) => self.pause(&format!("{}: {error}", object.id)).await?,
                Err(error) if Refusal::is_immutable(&error) => {
                    let fault = Fault::new(format!("{} cannot be changed in this way", object.id));
                    return Err(error.context(fault.hint("undo the edit, or declare it under a new name")));
                }
                other => return other.map_err(|error| error.context(format!("cannot apply {}", object.id))),
            }
        }
    }

    fn report(&self, seen: &str) -> Result<()> {
        self.status(seen);
        if self.started.elapsed() < self.timeout {
            return Ok(());
        }
        let fault = Fault::new(format!("gave up after {} s: {seen}", self.timeout.as_secs()));
        Err(fault.hint("fix the cause, or give the block more `timeout_seconds`, and run `up` again").into())
    }

    async fn watch(&self, object: &Object, judge: &(dyn Fn(Option<&Object>) -> State + Sync)) -> Result<()> {
        let Some(kind) = self.api.kind_of(object).await? else { return Ok(()) };
        self.status(&format!("waiting for {}", object.id));
        loop {
            let seen = match self.watch_one_round(&kind, object, judge).await {
                Ok(seen) => seen,
                Err(error) => {
                    self.pause(&format!("{}: {error:#}", object.id)).await?;
                    continue;
                }
            };
            let seen_or_first = seen.as_ref().unwrap_or(object);
            match judge(seen.as_ref()) {
                State::Ready => return Ok(()),
                State::Failed(why) => return Err(self.failure(seen_or_first, &why).await.into()),
                State::Pending(progress) => {
                    let obstacle = ready::obstacle(&self.api, seen_or_first).await.ok().flatten();
                    let obstacle = obstacle.map(|obstacle| format!("; {obstacle}")).unwrap_or_default();
                    self.pause(&format!("{}: {progress}{obstacle}", object.id)).await?;
                }
            }
        }
    }

    /// The object once it is no longer pending, or as it is when the round ends.
    async fn watch_one_round(
        &self,
        kind: &Kind,
        object: &Object,
        judge: &(dyn Fn(Option<&Object>) -> State + Sync),
    ) -> Result<Option<Object>> {
        let name = format!("metadata.name={}", object.id.name);
        let mut listing = self.api.list(kind, &object.id.namespace, &[("fieldSelector", &name)]).await?;
        let mut seen = listing.objects.pop();
        let pending = |seen: &Option<Object>| matches!(judge(seen.as_ref()), State::Pending(_));
        if !pending(&seen) {
            return Ok(seen);
        }
        let query = [("fieldSelector", name.as_str()), ("resourceVersion", &listing.version)];
        let mut events = self.api.watch(kind, &object.id.namespace, &query).await?;
        let follow = async {
            while pending(&seen) {
                seen = match events.next().await {
                    Some(WatchEvent::Added(body) | WatchEvent::Modified(body)) => Some(Object::new(body)),
                    Some(WatchEvent::Deleted(_)) => None,
                    _ => break,
                };
            }
        };
        let _ = timeout(ROUND, follow).await;
        Ok(seen)
    }

    async fn failure(&self, live: &Object, why: &str) -> Fault {
        let fault = Fault::new(format!("{} failed: {why}", live.id));
        let Some(pod) = ready::pods_of(&self.api, live).await.unwrap_or_default().into_iter().next() else {
            return fault;
        };
        fault.output(&self.api.log_tail(&pod.id).await.unwrap_or_default())
    }
}
