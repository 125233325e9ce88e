//! Installing, upgrading, repairing and uninstalling a release.

use anyhow::{Context as _, Result};
use plan::Fault;
use serde_json::Value;

use super::program::Helm;
use super::record::{History, Receipt, Record, ReleaseId};
use super::revision::Revision;
use super::{Wanted, crd_names};
use crate::apply::{Intent, Intents};
use crate::object::Fields;
use crate::session::Session;

impl Session<'_> {
    /// Renders the chart and makes that the deployed revision. Returns its objects.
    pub async fn deploy(&self, wanted: &Wanted<'_>, intents: &Intents) -> Result<Vec<Value>> {
        let id = &wanted.id;
        let (helm, mut history) =
            tokio::try_join!(Helm::new(self, wanted.release, &wanted.values), History::of(&self.api, id))?;
        if let Some(last) =
            history.0.last_mut().filter(|last| !["deployed", "failed", "uninstalled"].contains(&last.revision.status()))
        {
            last.revision.set_status("failed", "Interrupted");
            self.update_record(id, last).await?;
        }

        self.status("rendering");
        let crds = helm.crds().await?;
        self.apply(&wanted.own_crds(self, &crds).await?, &Intents::default()).await?;
        self.api.forget_kinds().await;
        let revision = helm.next_revision(&history).await?.revision;
        let receipt = Some(Receipt { crds: crd_names(&crds), ..wanted.receipt.clone() });
        let mut intents = intents.only_permissions();
        for new in self.newcomers(id, &history, &revision).await? {
            intents.insert(&new, Intent::Create);
        }

        if history.settled().is_some_and(|deployed| revision.repeats(&deployed.revision)) {
            self.put(wanted, &revision, &intents).await?;
            let deployed = history.0.pop().context("the deployed revision is gone")?;
            self.update_record(id, &Record { receipt, ..deployed }).await?;
            return Ok(revision.bodies);
        }

        let (verb, title) = if history.deployed().is_some() { ("upgrade", "Upgrade") } else { ("install", "Install") };
        let mut record = Record { revision, receipt };
        record.revision.set_status(&format!("pending-{verb}"), &format!("{title} underway"));
        record.revision.json.set(&["apply_method"], "ssa");
        self.create_record(id, &record).await?;

        if let Err(error) = self.roll_out(wanted, &mut record.revision, &history, verb, &intents).await {
            record.revision.set_status("failed", &self.workspace.secrets.redact(&format!("{title} failed: {error:#}")));
            // If this fails too, the revision stays pending, which the next run deals with.
            let _ = self.update_record(id, &record).await;
            return Err(error);
        }
        record.revision.set_status("deployed", &format!("{title} complete"));
        self.update_record(id, &record).await?;
        if let Some(old) =
            history.0.first_mut().filter(|old| ["deployed", "uninstalled"].contains(&old.revision.status()))
        {
            old.revision.json.set(&["info", "status"], "superseded");
            self.update_record(id, old).await?;
        }
        self.trim_records(id, record.revision.number()).await?;
        Ok(record.revision.bodies)
    }

    /// Applies the deployed revision again, with no render, no hooks and no new revision. Returns its objects.
    pub async fn repair(&self, wanted: &Wanted<'_>, intents: &Intents) -> Result<Vec<Value>> {
        let history = History::of(&self.api, &wanted.id).await?;
        let changed = || Fault::new(format!("release {} has changed since the plan", wanted.id)).hint("run `up` again");
        let deployed = history.settled().filter(|deployed| deployed.receipt.is_some()).ok_or_else(changed)?;
        self.put(wanted, &deployed.revision, intents).await?;
        Ok(deployed.revision.bodies.clone())
    }

    /// `hooks` is whether the plan announced its delete hooks.
    pub async fn uninstall(&self, id: &ReleaseId, hooks: bool) -> Result<()> {
        let mut history = History::of(&self.api, id).await?;
        let objects = self.dropped_from(id, &history, &[]).await?;
        let Some(last) = history.0.last_mut() else { return Ok(()) };
        let skip = || {
            let command = format!("helm uninstall {} --namespace {} --no-hooks", id.name, id.namespace);
            Fault::new(format!("cannot uninstall {id}")).hint(format!("to go on without its hooks: {command}"))
        };
        // A second attempt must not run these again: what they need may be gone.
        if last.revision.status() != "uninstalling" {
            if hooks {
                self.run_hooks(&mut last.revision, "pre-delete").await.with_context(skip)?;
            }
            last.revision.set_status("uninstalling", "Deletion underway");
            self.update_record(id, last).await?;
        }
        self.remove_sparing_data(objects).await?;
        if hooks {
            self.run_hooks(&mut last.revision, "post-delete").await.with_context(skip)?;
        }
        self.delete_records(id).await
    }

    async fn put(&self, wanted: &Wanted<'_>, revision: &Revision, intents: &Intents) -> Result<()> {
        let templates = wanted.templates(revision);
        let applied = self.apply(&templates, intents).await?;
        self.settle(&templates, &applied, wanted.block.wait).await
    }

    async fn roll_out(
        &self,
        wanted: &Wanted<'_>,
        revision: &mut Revision,
        history: &History,
        verb: &str,
        intents: &Intents,
    ) -> Result<()> {
        if wanted.release.hooks {
            self.run_hooks(revision, &format!("pre-{verb}")).await?;
        }
        let templates = wanted.templates(revision);
        let applied = self.apply(&templates, intents).await?;
        // Before the wait, as in Helm: a renamed workload may need the port or the claim that the old one holds.
        self.remove_sparing_data(self.dropped_from(&wanted.id, history, &applied).await?).await?;
        self.settle(&templates, &applied, wanted.block.wait).await?;
        if wanted.release.hooks {
            self.run_hooks(revision, &format!("post-{verb}")).await?;
        }
        Ok(())
    }
}
