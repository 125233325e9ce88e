//! Comparing a declared release with its history. Helm runs only if the inputs have changed.

use anyhow::Result;
use plan::Change;
use serde_json::Value;
use topology::apps::{Block, BlockId, Release};

use super::objects::definition;
use super::{ChartWork, Finding, Observer};
use crate::diff::Veil;
use crate::helm::program::Helm;
use crate::helm::record::{History, Receipt, ReleaseId};
use crate::helm::{Rendered, Wanted, chart, crd_names};

impl Finding {
    pub(super) fn install(&mut self, release: &Release) {
        self.chart = ChartWork::Unseen;
        self.tell(&ReleaseId::of(release), format!("chart {}", chart::describe(&release.chart)));
    }

    fn tell(&mut self, release: &ReleaseId, what: impl Into<String>) {
        self.changes.push(Change { field: format!("release {release}"), old: None, new: Some(what.into()) });
    }
}

impl Observer<'_> {
    pub(super) async fn release(
        &self,
        finding: &mut Finding,
        id: &BlockId,
        block: &Block,
        release: &Release,
    ) -> Result<()> {
        let wanted = Wanted::new(&self.session, id, block, release).await?;
        finding.inputs.extend(self.has_ledger.then(|| wanted.receipt.inputs.clone()));
        let Some(history) = self.releases.get(&wanted.id) else {
            finding.install(release);
            return Ok(());
        };
        let receipts = || history.0.iter().filter_map(|record| record.receipt.as_ref());
        let had_secrets = receipts().any(|receipt| receipt.secret_values);
        let mut veil = Veil { all_text: wanted.receipt.secret_values || had_secrets, ..Veil::default() };
        let crds: Vec<_> = receipts().flat_map(|receipt| &receipt.crds).map(|name| definition(name)).collect();
        finding.exists = history.deployed().is_some();

        if let Some(deployed) = history.settled()
            && deployed.receipt.clone().is_some_and(|receipt| Receipt { crds: Vec::new(), ..receipt } == wanted.receipt)
        {
            let unmarked: Vec<_> = crds.iter().filter(|crd| !self.marked.contains_key(&crd.id)).collect();
            if self.session.api.get_all(&unmarked).await?.len() == unmarked.len() {
                finding.objects.extend(crds);
                return self.objects(finding, &wanted.templates(&deployed.revision), block.wait, &veil).await;
            }
        }

        if let Some(last) = history.last().filter(|_| history.settled().is_none()) {
            let (number, status) = (last.revision.number(), last.revision.status());
            finding.tell(&wanted.id, format!("revision {number} is {status}, so another is made"));
        }
        let preview = match history.deployed().is_some() && !history.is_pending() {
            true => self.render(&wanted, history).await.map(Some),
            false => Ok(None),
        };
        match preview {
            Ok(Some((rendered, crds))) => {
                veil.generated = rendered.generated.clone();
                return self.upgrade(finding, &wanted, history, &rendered, &crds, &veil).await;
            }
            Ok(None) => {}
            Err(error) => self.warn(finding, &format!("{id} cannot be previewed, and may fail"), &error),
        }
        finding.install(release);
        finding.objects.extend(crds);
        finding.objects.extend(self.session.objects_of(&wanted.id, history).await?);
        Ok(())
    }

    async fn render(&self, wanted: &Wanted<'_>, history: &History) -> Result<(Rendered, Vec<Value>)> {
        let helm = Helm::new(&self.session, wanted.release, &wanted.values).await?;
        let (rendered, crds) = tokio::try_join!(helm.next_revision(history), helm.crds())?;
        self.session.newcomers(&wanted.id, history, &rendered.revision).await?;
        Ok((rendered, crds))
    }

    async fn upgrade(
        &self,
        finding: &mut Finding,
        wanted: &Wanted<'_>,
        history: &History,
        Rendered { revision, .. }: &Rendered,
        crds: &[Value],
        veil: &Veil,
    ) -> Result<()> {
        let id = &wanted.id;
        finding.chart = ChartWork::Previewed;
        match history.settled().filter(|deployed| revision.repeats(&deployed.revision)) {
            Some(deployed) if deployed.receipt.is_none() => finding.tell(id, "is taken over as it is"),
            Some(_) => finding.tell(id, "stays at its revision"),
            None => {
                if let Some(old) = history.deployed().map(|deployed| &deployed.revision) {
                    finding.changes.push(Change::new(
                        format!("release {id} revision"),
                        old.number(),
                        revision.number(),
                    ));
                    let chart = Change::new(format!("release {id} chart"), old.chart(), revision.chart());
                    finding.changes.extend((chart.old != chart.new).then_some(chart));
                }
                for hook in revision.describe_hooks(["pre-upgrade", "post-upgrade"]) {
                    if wanted.release.hooks {
                        finding.tell(id, format!("runs the {hook}"));
                    }
                }
            }
        }
        self.objects(finding, &wanted.own_crds(&self.session, crds).await?, false, &Veil::default()).await?;
        self.objects(finding, &wanted.templates(revision), wanted.block.wait, veil).await?;
        finding.objects.extend(crd_names(crds).iter().map(|name| definition(name)));
        finding.dropped = self.session.dropped_from(id, history, &finding.objects).await?;
        Ok(())
    }
}
