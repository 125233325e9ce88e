//! What the lab established and no longer declares.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use topology::apps::{BlockId, Identity};

use super::{Finding, Observer, releases};
use crate::diff;
use crate::helm::record::ReleaseId;
use crate::leftover::{Claims, Fate, Leftover, is_claim_of};
use crate::object::{Fields, Object};

#[derive(Default)]
pub(crate) struct Undeclared {
    /// But for those that go with an upgrade or an uninstall.
    pub objects: Vec<Leftover>,
    pub releases: Vec<Removed>,
}

pub(crate) struct Removed {
    pub id: ReleaseId,
    pub block: Option<String>,
    /// The releases that it needed.
    pub needs: Vec<String>,
    pub delete_hooks: Vec<String>,
    /// What goes with it.
    pub objects: Vec<Identity>,
}

enum Goes {
    WithUpgrade(BlockId),
    WithRemoved(usize),
}

impl Observer<'_> {
    pub(super) async fn undeclared(&self, blocks: &mut BTreeMap<BlockId, Finding>) -> Result<Undeclared> {
        let wanted: Vec<_> = releases(self.session.lab).map(|(_, release)| ReleaseId::of(release)).collect();
        let mut undeclared = Undeclared::default();
        let mut candidates = Vec::new();
        let mut goes = HashMap::new();
        for (id, finding) in blocks.iter_mut() {
            goes.extend(finding.dropped.iter().map(|live| (live.id.clone(), Goes::WithUpgrade(id.clone()))));
            candidates.append(&mut finding.dropped);
        }
        for (id, history) in self.releases.iter().filter(|(id, _)| !wanted.contains(id)) {
            let Some(last) = history.last() else { continue };
            let objects = self.session.dropped_from(id, history, &[]).await?;
            goes.extend(objects.iter().map(|live| (live.id.clone(), Goes::WithRemoved(undeclared.releases.len()))));
            candidates.extend(objects);
            let receipt = last.receipt.as_ref();
            let has_hooks = receipt.is_none_or(|receipt| receipt.hooks);
            let hooks = has_hooks.then(|| last.revision.describe_hooks(["pre-delete", "post-delete"]));
            undeclared.releases.push(Removed {
                id: id.clone(),
                block: receipt.map(|receipt| receipt.block.clone()),
                needs: receipt.map(|receipt| receipt.needs.clone()).unwrap_or_default(),
                delete_hooks: hooks.unwrap_or_default(),
                objects: Vec::new(),
            });
        }

        let declared: Vec<_> = blocks.values().flat_map(|finding| &finding.objects).collect();
        let ids: HashSet<_> = declared.iter().map(|object| &object.id).collect();
        let sets: Vec<_> = declared.iter().filter(|object| object.id.is("StatefulSet")).collect();
        let is_declared = |id: &Identity| {
            ids.contains(id)
                || self.session.index.declared.contains(id)
                || (id.is("PersistentVolumeClaim") && sets.iter().any(|set| is_claim_of(id, set)))
        };
        candidates.extend(self.marked.values().filter(|live| !is_declared(&live.id)).cloned());
        candidates.retain(|live| !live.is_terminating());
        if candidates.is_empty() {
            return Ok(undeclared);
        }
        let mut leftovers = Claims::observe(&self.session.api).await?.judge(candidates);
        leftovers.retain(|leftover| !is_declared(&leftover.live.id));
        keep_what_is_in_use(&mut leftovers, &declared);

        for leftover in leftovers {
            let id = &leftover.live.id;
            match goes.get(id).filter(|_| leftover.fate == Fate::Delete) {
                Some(Goes::WithUpgrade(block)) => {
                    blocks.get_mut(block).into_iter().for_each(|finding| finding.changes.push(diff::removal(id)));
                }
                Some(Goes::WithRemoved(place)) => {
                    undeclared
                        .releases
                        .get_mut(*place)
                        .into_iter()
                        .for_each(|removed| removed.objects.push(id.clone()));
                }
                None => undeclared.objects.push(leftover),
            }
        }
        Ok(undeclared)
    }
}

/// Destroying undeclared data must not take along, or break, anything that stays.
fn keep_what_is_in_use(leftovers: &mut [Leftover], declared: &[&Object]) {
    // The first user in the order of the blocks, so that the plan is the same every time.
    let mut users = BTreeMap::new();
    let add = |users: &mut BTreeMap<Identity, Identity>, user: &Object| {
        for used in uses(user) {
            users.entry(used).or_insert_with(|| user.id.clone());
        }
    };
    declared.iter().for_each(|object| add(&mut users, object));
    leftovers
        .iter()
        .filter(|leftover| matches!(leftover.fate, Fate::Keep(_)))
        .for_each(|kept| add(&mut users, &kept.live));
    // A claim that stays keeps its volume, which the second round sees.
    for _ in 0..2 {
        for leftover in leftovers.iter_mut().filter(|leftover| matches!(leftover.fate, Fate::Data(_))) {
            if let Some(user) = users.get(&used_as(&leftover.live)) {
                leftover.fate = Fate::Keep(format!("{user} needs it"));
                add(&mut users, &leftover.live);
            }
        }
    }
}

fn uses(user: &Object) -> Vec<Identity> {
    let id = &user.id;
    let mut used = vec![Identity::builtin("Namespace", "", &id.namespace), definition_of(&id.group, &id.kind)];
    used.extend(user.claims().map(|claim| Identity::builtin("PersistentVolumeClaim", &id.namespace, claim)));
    if id.is("PersistentVolumeClaim") {
        used.push(Identity::builtin("PersistentVolume", "", user.body.text("/spec/volumeName")));
    }
    used
}

fn used_as(live: &Object) -> Identity {
    match live.id.is("CustomResourceDefinition") {
        true => definition_of(live.body.text("/spec/group"), live.body.text("/spec/names/kind")),
        false => live.id.clone(),
    }
}

/// A CRD is named after its plural, which its objects do not tell, so it goes by its kind here.
fn definition_of(group: &str, kind: &str) -> Identity {
    Identity::builtin("CustomResourceDefinition", "", &format!("{kind}.{group}"))
}
