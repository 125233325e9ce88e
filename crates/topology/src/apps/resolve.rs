//! From the app blocks of a lab file to [`Apps`].

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::{AppBlocks, BUILT_IN_NAMESPACES, Scope, implied_namespace};
use super::draft::{Draft, Object};
use super::object::{at, items};
use super::reference::{self, References};
use super::yaml::MAX_OBJECTS;
use super::{Apps, BlockId, HostNeed, addon, allow, bundled, check, index, order, pool, selection};
use crate::read::{At, Block, Item, Place, Raw, Report};
use crate::{Lab, Name};

/// Fills in the references of a lab's app blocks, before they are read.
pub(crate) fn fill_references(root: &mut Item, report: &mut Report) -> References {
    let kinds: Vec<_> = AppBlocks::members().iter().map(|member| member.key).collect();
    match &mut root.raw {
        Raw::Table(root) => reference::fill(root, &kinds, report),
        _ => References::new(),
    }
}

/// What a lab file says about apps.
pub(crate) struct Declared<'a> {
    pub root: Item,
    pub references: References,
    pub blocks: &'a AppBlocks,
    pub addons: &'a [At<Name>],
    pub cluster: &'a Place,
}

pub(crate) fn resolve(declared: Declared<'_>, lab: &Lab, report: &mut Report) -> Apps {
    let Declared { root, mut references, blocks, addons, cluster } = declared;
    let scope = Scope::new(blocks, lab);
    let mut drafts = scope.drafts(report);
    if index::all(&drafts).count() > MAX_OBJECTS {
        report.error(&root.place, format!("a lab has at most {MAX_OBJECTS} objects"));
        return Apps::default();
    }
    let selection = selection::select(addons, cluster, &drafts, &scope, report);
    drafts.extend(addon::drafts(&selection, &drafts, &scope, report));
    let mut written = by_id(root);
    for draft in &mut drafts {
        draft.written = written.remove(&draft.id);
        draft.references = references.remove(&draft.id).unwrap_or_default();
    }
    drafts.extend(implied_namespaces(&drafts));
    let (bundled_off, bundled) = bundled::select(lab, cluster, &drafts);
    drafts.extend(bundled);

    let mut rules = allow::derive(&drafts, &scope, report);
    for draft in &mut drafts {
        // First, so that a new pod never starts shut off.
        draft.objects.splice(0..0, rules.policies.remove(&draft.id).into_iter().flatten().map(Object::from));
    }
    rules.implied.extend(check::all(&drafts, &scope, report));
    let mut settled = order::settle(&drafts, &rules.implied, report);
    let host_needs = host_needs(&drafts);
    let finish = |draft: Draft| {
        let (id, (needs, stage)) = settled.remove_entry(&draft.id)?;
        Some((id, draft.finish(needs, stage)?))
    };
    Apps {
        blocks: drafts.into_iter().filter_map(finish).collect(),
        host_needs,
        notes: rules.notes,
        enforces_policies: selection.policies_enforced,
        bundled_off,
        pool: pool::declared(&scope).iter().map(|range| range.value).collect(),
    }
}

fn by_id(root: Item) -> BTreeMap<BlockId, Item> {
    let entries = |item: Item| if let Raw::Table(table) = item.raw { table } else { BTreeMap::new() };
    let blocks =
        |(kind, all): (String, Item)| entries(all).into_iter().map(move |(key, it)| (BlockId::new(&kind, key), it));
    entries(root).into_iter().flat_map(blocks).collect()
}

/// The namespaces of releases that the lab does not declare.
fn implied_namespaces(drafts: &[Draft]) -> Vec<Draft> {
    let declared = index::all(drafts).filter(|it| it.object.identity.is("Namespace")).map(|it| it.name());
    let mut names: BTreeSet<_> = declared.chain(BUILT_IN_NAMESPACES).collect();
    let ids: BTreeSet<_> = drafts.iter().map(|draft| &draft.id).collect();
    let implied = drafts.iter().filter_map(|draft| {
        let name = Some(draft.release()?.namespace.as_str()).filter(|name| names.insert(name))?;
        // A block with this key may name another namespace. No key has a dot.
        let id = Some(BlockId::new("namespace", name)).filter(|id| !ids.contains(id));
        let id = id.unwrap_or_else(|| BlockId::new("namespace", format!("{name}.implied")));
        Some(implied_namespace(id, name, &draft.place))
    });
    implied.collect()
}

fn host_needs(drafts: &[Draft]) -> BTreeSet<HostNeed> {
    let mut needs: BTreeSet<_> = drafts.iter().flat_map(|draft| &draft.host_needs).copied().collect();
    for found in index::all(drafts) {
        let volume = found.object.identity.is("PersistentVolume").then(|| at(&found.object.value, "/spec"));
        for volume in found.pod_template().into_iter().flat_map(|pod| items(pod, "/spec/volumes")).chain(volume) {
            needs.extend(volume.get("nfs").map(|_| HostNeed::NfsClient));
            needs.extend(volume.get("iscsi").map(|_| HostNeed::Iscsi));
        }
    }
    needs
}
