//! Helm releases: helm renders, and this module does the rest as Helm would.

pub(crate) mod chart;
mod deploy;
mod hooks;
pub(crate) mod program;
pub(crate) mod record;
pub(crate) mod revision;
mod stable;

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context as _, Result, ensure};
use plan::Fault;
use serde_json::{Value, json};
use topology::apps::{Block, BlockId, Content, Identity, Release, SecretSource};

use crate::bundle::{Bundle, Origin};
use crate::mark;
use crate::object::{Fields, Object, merge};
use crate::secret::as_text;
use crate::session::Session;
use program::Helm;
use record::{History, Receipt, ReleaseId};
use revision::Revision;

/// A release as the lab declares it, with its secret values read.
pub(crate) struct Wanted<'a> {
    pub id: ReleaseId,
    pub block_id: &'a BlockId,
    pub block: &'a Block,
    pub release: &'a Release,
    pub values: Value,
    /// But for `crds`, which only a render tells.
    pub receipt: Receipt,
}

pub(crate) struct Rendered {
    pub revision: Revision,
    /// Text that the chart made up, and that the next render will not repeat.
    pub generated: HashSet<String>,
}

/// The release's layers of values as one, merged as helm merges several files. Secret values are not among them.
pub(crate) fn plain_values(release: &Release) -> Value {
    let mut values = json!({});
    release.values.iter().for_each(|layer| merge(&mut values, &layer.clone().into()));
    values
}

impl<'a> Wanted<'a> {
    pub async fn new(
        session: &Session<'_>,
        block_id: &'a BlockId,
        block: &'a Block,
        release: &'a Release,
    ) -> Result<Self> {
        let mut values = plain_values(release);
        for (path, source) in &release.secret_values {
            let text = match (session.secret(source).await?, source) {
                (Some(value), _) => {
                    as_text(&value).with_context(|| format!("{block_id}: {}", path.join(".")))?.to_owned()
                }
                (None, SecretSource::Generate { length, .. }) => "x".repeat(*length),
                (None, _) => String::new(),
            };
            values.set(path, text);
        }
        let receipt = Receipt {
            block: block_id.to_string(),
            needs: releases_needed(session, block),
            inputs: session.ledger.digest(&(chart::digest(&release.chart)?, &values)),
            crds: Vec::new(),
            hooks: release.hooks,
            secret_values: !release.secret_values.is_empty(),
        };
        Ok(Self { id: ReleaseId::of(release), block_id, block, release, values, receipt })
    }

    pub fn templates(&self, revision: &Revision) -> Bundle<'a> {
        Bundle::of_templates(self.block_id, self.release, revision.bodies.clone())
    }

    /// Those of `crds` that are missing, or that this block put there. The others are somebody else's to upgrade.
    pub async fn own_crds(&self, session: &Session<'_>, crds: &[Value]) -> Result<Bundle<'a>> {
        let namespace = self.release.namespace.as_str();
        let mut objects = Vec::new();
        for crd in crds {
            objects.push(session.api.locate(crd.clone(), namespace).await?);
        }
        let live = session.api.get_all(&objects.iter().collect::<Vec<_>>()).await?;
        let is_ours = |live: &Object| live.annotation(mark::BLOCK) == Some(self.block_id.as_str());
        let own = objects.into_iter().filter(|crd| live.get(&crd.id).is_none_or(is_ours));
        Ok(Bundle::new(self.block_id, Origin::Crds, namespace, own.map(|crd| crd.body).collect()))
    }
}

/// Also through blocks that are no releases.
fn releases_needed(session: &Session<'_>, block: &Block) -> Vec<String> {
    let (mut seen, mut next) = (HashSet::new(), block.needs.iter().collect::<Vec<_>>());
    let mut releases = Vec::new();
    while let Some(id) = next.pop() {
        match session.lab.apps.blocks.get(id).filter(|_| seen.insert(id)) {
            Some(Block { content: Content::Release(release), .. }) => releases.push(ReleaseId::of(release).to_string()),
            Some(block) => next.extend(&block.needs),
            None => {}
        }
    }
    releases.sort();
    releases
}

pub(crate) fn crd_names(crds: &[Value]) -> Vec<String> {
    let ids = crds.iter().map(Identity::of);
    ids.filter(|id| id.is("CustomResourceDefinition")).map(|id| id.name).collect()
}

impl Helm<'_> {
    /// The revision that follows `history`.
    pub async fn next_revision(&self, history: &History) -> Result<Rendered> {
        let upgrade = history.deployed().is_some();
        let Some(last) = history.last() else {
            return Ok(Rendered { revision: self.render(upgrade).await?, generated: HashSet::new() });
        };
        let (mut revision, twin) = tokio::try_join!(self.render(upgrade), self.render(upgrade))?;
        revision.json.set(&["version"], last.revision.number().saturating_add(1));
        let generated = stable::carry_over(&mut revision, &twin, &history.revisions().collect::<Vec<_>>())?;
        Ok(Rendered { revision, generated })
    }
}

impl Session<'_> {
    /// Every object that some revision in `history` has.
    pub async fn objects_of(&self, id: &ReleaseId, history: &History) -> Result<Vec<Object>> {
        let mut objects = BTreeMap::new();
        for body in history.revisions().flat_map(|revision| &revision.bodies) {
            let object = self.api.locate(body.clone(), &id.namespace).await?;
            objects.entry(object.id.clone()).or_insert(object);
        }
        Ok(objects.into_values().collect())
    }

    /// The objects that `revision` adds and the cluster lacks. As in Helm, it may not take those of others.
    pub async fn newcomers(&self, id: &ReleaseId, history: &History, revision: &Revision) -> Result<Vec<Identity>> {
        let had: HashSet<_> = self.objects_of(id, history).await?.into_iter().map(|object| object.id).collect();
        let mut added = Vec::new();
        for body in &revision.bodies {
            added.push(self.api.locate(body.clone(), &id.namespace).await?);
        }
        added.retain(|object| !had.contains(&object.id) && !object.id.is("Namespace"));
        let live = self.api.get_all(&added.iter().collect::<Vec<_>>()).await?;
        for object in &added {
            let is_declared = self.index.declared.contains(&object.id);
            ensure!(!is_declared, "the chart has {}, which the lab declares too", object.id);
            let is_left_by_lab =
                |live: &Object| mark::is_established(live) && live.annotation(mark::RELEASE_NAME).is_none();
            let is_free = live.get(&object.id).is_none_or(|live| id.holds(live) || is_left_by_lab(live));
            let fault = Fault::new(format!("{} exists, and is not part of release {id}", object.id));
            ensure!(is_free, fault.hint("delete it, or have the chart use another name"));
        }
        Ok(added.into_iter().map(|object| object.id).filter(|id| !live.contains_key(id)).collect())
    }

    /// The live objects that the release had, and that neither `staying` nor the rest of the lab has.
    pub async fn dropped_from(&self, id: &ReleaseId, history: &History, staying: &[Object]) -> Result<Vec<Object>> {
        let staying: HashSet<_> = staying.iter().map(|object| &object.id).collect();
        let had = self.objects_of(id, history).await?;
        let dropped = had.iter().filter(|old| !staying.contains(&old.id) && !self.index.declared.contains(&old.id));
        let live = self.api.get_all(&dropped.collect::<Vec<_>>()).await?;
        Ok(live.into_values().filter(|live| id.holds(live)).collect())
    }
}
