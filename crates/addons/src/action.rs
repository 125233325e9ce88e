//! What a step does, and doing it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use plan::Context;
use serde::Serialize;
use tokio::time::Instant;
use topology::Lab;
use topology::apps::{Block, BlockId, Content, Release, Stage};

use crate::api::{Api, Ledger};
use crate::apply::Intents;
use crate::apply::remove::Seen;
use crate::bundle::Bundle;
use crate::helm::record::ReleaseId;
use crate::helm::{self, Wanted};
use crate::session::{Index, Purpose, Session};
use crate::{Cluster, Workspace, secret};

/// What must be up before a step can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Phase {
    /// Nothing.
    Local,
    /// The API, with the nodes joined but not Ready.
    Network,
    /// A Ready cluster with DNS.
    Apps,
}

/// Holds no secret value, and no unsalted digest of one.
#[derive(Debug, Clone, Serialize)]
pub struct Action(pub(crate) Work);

#[derive(Debug, Clone, Serialize)]
pub(crate) enum Work {
    DownloadHelm,
    DownloadChart(BlockId),
    SaveRecovered(Vec<String>),
    OnCluster {
        task: Task,
        stage: Stage,
        timeout: Duration,
        #[serde(skip)]
        known: Known,
    },
}

#[derive(Debug, Clone, Serialize)]
pub(crate) enum Task {
    Apply { block: BlockId, inputs: Vec<String>, render: bool, intents: Intents },
    Prune(Vec<Seen>),
    Uninstall { release: ReleaseId, hooks: bool },
    Destroy(Vec<Seen>),
}

/// What every step would otherwise work out or read again.
#[derive(Clone)]
pub(crate) struct Known {
    pub index: Arc<Index>,
    pub ledger: Option<Arc<Ledger>>,
}

impl std::fmt::Debug for Known {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Action {
    pub fn phase(&self) -> Phase {
        match self.0 {
            Work::DownloadHelm | Work::DownloadChart(_) | Work::SaveRecovered(_) => Phase::Local,
            Work::OnCluster { stage: Stage::Network, .. } => Phase::Network,
            Work::OnCluster { stage: Stage::Apps, .. } => Phase::Apps,
        }
    }
}

/// `cluster` may be `None` for an action of the local phase.
pub async fn run(
    action: &Action,
    lab: &Lab,
    workspace: &Workspace,
    cluster: Option<&Cluster>,
    context: &Context,
) -> Result<()> {
    let work: futures::future::BoxFuture<'_, _> = Box::pin(work(&action.0, lab, workspace, cluster, context));
    work.await.map_err(|error| workspace.secrets.redact_error(&error))
}

async fn work(
    work: &Work,
    lab: &Lab,
    workspace: &Workspace,
    cluster: Option<&Cluster>,
    context: &Context,
) -> Result<()> {
    match work {
        Work::DownloadHelm => helm::program::install(lab, workspace, context).await.map(drop),
        Work::DownloadChart(id) => match &block(lab, id)?.content {
            Content::Release(release) => helm::chart::fetch(release, workspace, context).await.map(drop),
            Content::Objects(_) | Content::Secret(_) => bail!("{id} has no chart"),
        },
        Work::SaveRecovered(keys) => {
            for (key, source) in secret::declared(lab).collect::<Vec<_>>() {
                if keys.contains(&key) {
                    workspace.secrets.resolve(source).await?;
                }
            }
            Ok(())
        }
        Work::OnCluster { task, timeout, known, .. } => {
            let cluster = cluster.context("this step needs a cluster")?;
            let api = Api::new(cluster.client.clone());
            let ledger = match &known.ledger {
                Some(ledger) => ledger.clone(),
                None => Arc::new(Ledger::read_or_create(&api).await?),
            };
            let (purpose, started, timeout, index) = (Purpose::Apply, Instant::now(), *timeout, &known.index);
            Session { lab, workspace, cluster, context, index, api, ledger, purpose, started, timeout }.run(task).await
        }
    }
}

fn block<'a>(lab: &'a Lab, id: &BlockId) -> Result<&'a Block> {
    lab.apps.blocks.get(id).with_context(|| format!("the lab has no block {id}"))
}

impl Session<'_> {
    async fn run(&self, task: &Task) -> Result<()> {
        match task {
            Task::Apply { block: id, render, intents, .. } => {
                let block = block(self.lab, id)?;
                if let Content::Release(release) = &block.content {
                    Box::pin(self.release(id, block, release, *render, intents)).await?;
                }
                let bundle = Bundle::of_block(self, id, &block.content).await?;
                let applied = self.apply(&bundle, intents).await?;
                self.settle(&bundle, &applied, block.wait).await
            }
            Task::Prune(seen) => self.remove_sparing_data(self.still_as_seen(seen).await?).await,
            Task::Uninstall { release, hooks } => Box::pin(self.uninstall(release, *hooks)).await,
            Task::Destroy(seen) => self.delete(&self.still_as_seen(seen).await?).await,
        }
    }

    async fn release(
        &self,
        id: &BlockId,
        block: &Block,
        release: &Release,
        render: bool,
        intents: &Intents,
    ) -> Result<()> {
        let wanted = Wanted::new(self, id, block, release).await?;
        let bodies = if render { self.deploy(&wanted, intents).await? } else { self.repair(&wanted, intents).await? };
        if release.resources.is_some() && block.wait {
            self.until_webhooks_answer(&bodies).await?;
        }
        self.api.forget_kinds().await;
        Ok(())
    }
}
