//! Deleting what is no longer declared.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;

use super::wave;
use crate::leftover::{Claims, Fate};
use crate::mark;
use crate::object::{Fields, Object};
use crate::session::Session;

/// An object as a plan saw it.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Seen {
    object: Object,
    uid: String,
    digest: Option<String>,
}

impl Seen {
    pub fn of(live: &Object) -> Self {
        let object = Object::named(live.api_version(), &live.id.kind, &live.id.namespace, &live.id.name);
        Self { object, uid: live.uid().to_owned(), digest: live.annotation(mark::DIGEST).map(str::to_owned) }
    }
}

impl Session<'_> {
    /// Those that nothing has replaced or applied again since the plan.
    pub async fn still_as_seen(&self, seen: &[Seen]) -> Result<Vec<Object>> {
        let mut live = self.api.get_all(&seen.iter().map(|seen| &seen.object).collect::<Vec<_>>()).await?;
        let same = seen.iter().filter_map(|seen| {
            let live = live.remove(&seen.object.id)?;
            (live.uid() == seen.uid && live.annotation(mark::DIGEST) == seen.digest.as_deref()).then_some(live)
        });
        Ok(same.collect())
    }

    /// Deletes those that hold no data, as of now. The others get the lab's mark, so that plans report them.
    pub async fn remove_sparing_data(&self, undeclared: Vec<Object>) -> Result<()> {
        if undeclared.is_empty() {
            return Ok(());
        }
        let mut doomed = Vec::new();
        for leftover in Claims::observe(&self.api).await?.judge(undeclared) {
            let live = leftover.live;
            match leftover.fate {
                Fate::Delete => doomed.push(live),
                Fate::Disown => self.disown(&live).await?,
                Fate::Data(_) | Fate::Keep(_) if mark::is_established(&live) => {}
                Fate::Data(_) | Fate::Keep(_) => {
                    self.ledger.note_kinds(&self.api, &[&live]).await?;
                    self.api.patch(&live, &json!({ "metadata": { "labels": { mark::OWNER: self.owner() } } })).await?;
                }
            }
        }
        self.delete(&doomed).await
    }

    /// In the reverse of the order of applying, so that a controller outlives the resources that it finalizes.
    pub async fn delete(&self, doomed: &[Object]) -> Result<()> {
        let mut waves: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for live in doomed {
            waves.entry(wave(&live.id)).or_default().push(live);
        }
        for objects in waves.into_values().rev() {
            try_join_all(objects.iter().map(|live| self.api.delete(live))).await?;
            for live in
                self.api.get_all(&objects).await?.into_values().filter(Object::is_terminating).collect::<Vec<_>>()
            {
                self.until_gone(&live).await?;
            }
        }
        Ok(())
    }

    async fn disown(&self, live: &Object) -> Result<()> {
        let mut patch = json!({});
        for place in ["labels", "annotations"] {
            let keys = live.body.at("/metadata").get(place).into_iter().flat_map(|marks| marks.entries(""));
            for (key, _) in keys.filter(|(key, _)| key.starts_with(mark::PREFIX)) {
                patch.set(&["metadata", place, key], ());
            }
        }
        self.api.patch(live, &patch).await.map(drop)
    }
}
