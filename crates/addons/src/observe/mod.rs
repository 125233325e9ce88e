//! Reading the cluster, and finding what each block would change in it. Nothing is written.

mod objects;
mod recover;
mod release;
mod undeclared;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures::future::try_join_all;
use plan::{Change, Context, Fact, Note};
use tokio::time::Instant;
use topology::Lab;
use topology::apps::{Block, BlockId, Content, Identity};

use crate::api::{Api, Kind, Ledger, Live, Refusal, TYPED_KINDS};
use crate::apply::Intents;
use crate::bundle::Bundle;
use crate::diff::{self, Veil};
use crate::helm::record::{History, ReleaseId};
use crate::object::{Object, identity_in};
use crate::session::{Index, Purpose, Session, spelled_out};
use crate::{Cluster, Workspace, helm, mark};

pub(crate) use undeclared::{Removed, Undeclared};

/// What [`observe`] found.
pub struct Facts {
    /// Or why the cluster could not be read.
    pub(crate) findings: Result<Findings, String>,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub blocks: BTreeMap<BlockId, Finding>,
    pub undeclared: Undeclared,
    /// The keys of generated values that only the cluster still has.
    pub recovered: Vec<String>,
    pub notes: Vec<Note>,
    pub index: Arc<Index>,
    pub ledger: Option<Arc<Ledger>>,
}

/// What one block would change. It has work to do if it has `changes`.
#[derive(Default)]
pub(crate) struct Finding {
    pub changes: Vec<Change>,
    pub notes: Vec<Note>,
    /// Some part of it is in the cluster.
    pub exists: bool,
    pub restarts: bool,
    /// The data that applying it destroys.
    pub loses: Vec<String>,
    pub intents: Intents,
    /// Digests of what it applies. Those of secrets are salted.
    pub inputs: Vec<String>,
    pub chart: ChartWork,
    /// The blocks whose Secrets and ConfigMaps must be in place before its pods restart.
    pub restarts_after: BTreeSet<BlockId>,
    /// All its objects, as far as they are known.
    objects: Vec<Object>,
    /// The live objects that an upgrade takes out of its release.
    dropped: Vec<Object>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum ChartWork {
    /// The deployed revision stands, or the block is no release.
    #[default]
    None,
    /// A new render, which the plan has seen.
    Previewed,
    /// A new render, whose objects only the step will know.
    Unseen,
}

/// With an absent cluster, nothing is contacted.
pub async fn observe(lab: &Lab, workspace: &Workspace, cluster: Fact<&Cluster>) -> Result<Facts> {
    let notes = recover::check_sources(lab, &workspace.secrets).await?;
    let index = Arc::new(Index::of(lab));
    let findings = match cluster {
        Fact::Unknown(why) => return Ok(Facts { findings: Err(why) }),
        Fact::Absent => from_nothing(lab),
        Fact::Present(cluster) => compare(lab, workspace, cluster, &index).await,
    };
    let findings = match findings {
        Ok(findings) => Ok(Findings { notes, index, ..findings }),
        Err(error) if is_outage(&error) => Err(workspace.secrets.redact(&format!("{error:#}"))),
        Err(error) => return Err(workspace.secrets.redact_error(&error)),
    };
    Ok(Facts { findings })
}

/// That leaves the apps unknown, and must not stop the steps that may mend the cluster.
fn is_outage(error: &anyhow::Error) -> bool {
    error.is::<kube::Error>() || error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.code >= 500)
}

fn from_nothing(lab: &Lab) -> Result<Findings> {
    let mut findings = Findings::default();
    for (id, block) in &lab.apps.blocks {
        let mut finding = Finding::new(block)?;
        if let Content::Release(release) = &block.content {
            finding.install(release);
        }
        let (bodies, namespace) = spelled_out(&block.content);
        finding.changes.extend(bodies.iter().map(|body| diff::event(&identity_in(body, namespace), "new")));
        findings.blocks.insert(id.clone(), finding);
    }
    Ok(findings)
}

impl Finding {
    fn new(block: &Block) -> Result<Self> {
        let bodies = spelled_out(&block.content).0.iter();
        let mut inputs =
            vec![plan::digest(&bodies.filter(|body| !Identity::of(body).is("Secret")).collect::<Vec<_>>())];
        if let Content::Release(release) = &block.content {
            inputs.push(plan::digest(&(helm::chart::digest(&release.chart)?, helm::plain_values(release))));
        }
        Ok(Self { inputs, ..Self::default() })
    }
}

/// What the lab has put in the cluster so far.
struct Established {
    api: Api,
    ledger: Option<Ledger>,
    objects: Live,
    releases: BTreeMap<ReleaseId, History>,
}

impl Established {
    async fn read(lab: &Lab, cluster: &Cluster) -> Result<Self> {
        let (api, owner) = (Api::new(cluster.client.clone()), cluster.owner.id.as_str());
        let wanted: Vec<_> = releases(lab).map(|(_, release)| ReleaseId::of(release)).collect();
        let others = async {
            let ledger = Ledger::read(&api).await?;
            let mut kinds = Vec::new();
            for (api_version, name) in ledger.iter().flat_map(Ledger::kinds).collect::<Vec<_>>() {
                kinds.extend(api.kind(api_version, name).await?);
            }
            Ok((ledger, marked(&api, owner, &kinds).await?))
        };
        let (mut objects, (ledger, others), releases) =
            tokio::try_join!(marked(&api, owner, &TYPED_KINDS), others, History::all(&api, owner, &wanted))?;
        objects.extend(others);
        Ok(Self { api, ledger, objects, releases })
    }
}

async fn marked(api: &Api, owner: &str, kinds: &[Kind]) -> Result<Live> {
    let selector = format!("{}={owner}", mark::OWNER);
    let query = [("labelSelector", selector.as_str())];
    let lists = try_join_all(kinds.iter().map(|kind| api.list(kind, "", &query))).await?;
    let objects = lists.into_iter().flat_map(|list| list.objects).filter(mark::is_established);
    Ok(objects.map(|live| (live.id.clone(), live)).collect())
}

fn releases(lab: &Lab) -> impl Iterator<Item = (&BlockId, &topology::apps::Release)> {
    lab.apps.blocks.iter().filter_map(|(id, block)| match &block.content {
        Content::Release(release) => Some((id, &**release)),
        Content::Objects(_) | Content::Secret(_) => None,
    })
}

struct Observer<'a> {
    session: Session<'a>,
    marked: Live,
    releases: BTreeMap<ReleaseId, History>,
    /// Without a stored salt, a salted digest would differ from plan to plan.
    has_ledger: bool,
}

async fn compare(lab: &Lab, workspace: &Workspace, cluster: &Cluster, index: &Index) -> Result<Findings> {
    let Established { api, ledger, objects, releases } = Established::read(lab, cluster).await?;
    let session = Session {
        lab,
        workspace,
        cluster,
        context: &Context::detached(),
        index,
        api,
        ledger: Arc::new(ledger.clone().unwrap_or_else(Ledger::fresh)),
        purpose: Purpose::Observe,
        started: Instant::now(),
        timeout: Duration::ZERO,
    };
    let observer = Observer { session, marked: objects, releases, has_ledger: ledger.is_some() };
    let recovered = observer.recover_generated().await?;
    let blocks = try_join_all(lab.apps.blocks.iter().map(|(id, block)| observer.block(id, block))).await?;
    let mut blocks = lab.apps.blocks.keys().cloned().zip(blocks).collect();
    refuse_shared_objects(&blocks)?;
    let undeclared = observer.undeclared(&mut blocks).await?;
    Ok(Findings { blocks, undeclared, recovered, ledger: ledger.map(Arc::new), ..Findings::default() })
}

/// Two blocks would take such an object from each other at every run. The lab file cannot show what a chart has.
fn refuse_shared_objects(blocks: &BTreeMap<BlockId, Finding>) -> Result<()> {
    let mut holders = HashMap::new();
    for (block, finding) in blocks.iter().filter(|(_, finding)| finding.chart != ChartWork::Unseen) {
        for object in finding.objects.iter().filter(|object| object.annotation(mark::BLOCK).is_some()) {
            let first = *holders.entry(&object.id).or_insert(block);
            ensure!(first == block, "{first} and {block} both have {}", object.id);
        }
    }
    Ok(())
}

impl Observer<'_> {
    async fn block(&self, id: &BlockId, block: &Block) -> Result<Finding> {
        let look = async {
            let mut finding = Finding::new(block)?;
            if let Content::Release(release) = &block.content {
                Box::pin(self.release(&mut finding, id, block, release)).await?;
            }
            let bundle = Bundle::of_block(&self.session, id, &block.content).await?;
            finding.inputs.extend(self.has_ledger.then(|| self.session.ledger.digest(&bundle.bodies)));
            self.objects(&mut finding, &bundle, block.wait, &Veil::default()).await?;
            if !self.session.lab.apps.enforces_policies && finding.objects.iter().any(|it| it.id.is("NetworkPolicy")) {
                let text =
                    format!("{id} has a NetworkPolicy that nothing enforces; add kube-network-policies to `addons`");
                finding.notes.push(Note::Warning(text));
            }
            anyhow::Ok(finding)
        };
        look.await.with_context(|| id.to_string())
    }

    fn warn(&self, finding: &mut Finding, about: &str, error: &anyhow::Error) {
        let failure = plan::Failure::from(error);
        let said: Vec<_> =
            [about, &failure.message].into_iter().chain(failure.output.iter().map(|line| line.trim())).collect();
        finding.notes.push(Note::Warning(self.session.workspace.secrets.redact(&said.join(": "))));
    }
}
