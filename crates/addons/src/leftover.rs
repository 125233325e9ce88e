//! What may become of an object that the lab no longer declares.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use topology::apps::Identity;

use crate::api::{Api, Kind};
use crate::mark;
use crate::object::{Fields, Object};

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fate {
    Delete,
    /// It was there before the lab: only the lab's marks go.
    Disown,
    /// Kept unless destroying it is asked for. Says what would be lost.
    Data(String),
    /// Kept in any case. Says why.
    Keep(String),
}

pub(crate) struct Leftover {
    pub live: Object,
    pub fate: Fate,
}

/// The cluster's claims, and whose deletion would take each of them along.
pub(crate) struct Claims {
    all: Vec<Object>,
    /// By the uid of an owner, direct or not.
    owned: HashMap<String, BTreeSet<String>>,
}

impl Claims {
    pub async fn observe(api: &Api) -> Result<Self> {
        const DEEPEST: usize = 8;
        let all = api.list(&Kind::CLAIM, "", &[]).await?.objects;
        let mut owned: HashMap<_, BTreeSet<_>> = HashMap::new();
        for claim in &all {
            let mut dependents = vec![(claim.clone(), 0)];
            while let Some((dependent, depth)) = dependents.pop() {
                for reference in dependent.body.items("/metadata/ownerReferences") {
                    // A pod's own claim is scratch space, which goes at every restart.
                    if reference.text("/kind") == "Pod" || depth == DEEPEST {
                        continue;
                    }
                    owned.entry(reference.text("/uid").to_owned()).or_default().insert(claim.id.name.clone());
                    let [version, kind, name] = ["/apiVersion", "/kind", "/name"].map(|field| reference.text(field));
                    let owner = api.locate(Object::named(version, kind, "", name).body, &claim.id.namespace).await?;
                    dependents.extend(api.get(&owner).await?.map(|owner| (owner, depth + 1)));
                }
            }
        }
        Ok(Self { all, owned })
    }

    /// The data that would go with this object.
    pub fn would_lose(&self, live: &Object) -> Option<String> {
        let id = &live.id;
        let listed = |names: Vec<&str>| names.join(", ");
        if id.is("PersistentVolumeClaim") || id.is("PersistentVolume") {
            Some(format!("{id} and what is stored in it"))
        } else if id.is("CustomResourceDefinition") {
            Some(format!("{id} and every object of that kind"))
        } else if id.is("Namespace") {
            let inside = self.all.iter().filter(|claim| claim.id.namespace == id.name);
            Some(match listed(inside.map(|claim| claim.id.name.as_str()).collect()) {
                claims if claims.is_empty() => format!("{id} and everything in it"),
                claims => format!("{id} and everything in it, with the claims {claims}"),
            })
        } else {
            let claims = self.owned.get(live.uid())?;
            Some(format!("{id} and its claims {}", listed(claims.iter().map(String::as_str).collect())))
        }
    }

    /// Adds the claims that a StatefulSet among them leaves behind.
    pub fn judge(&self, undeclared: Vec<Object>) -> Vec<Leftover> {
        let mut leftovers: Vec<_> =
            undeclared.into_iter().map(|live| Leftover { fate: self.fate(&live), live }).collect();
        let going = leftovers.iter().filter(|set| set.live.id.is("StatefulSet") && set.fate == Fate::Delete);
        let behind = going.flat_map(|set| self.all.iter().filter(|claim| is_claim_of(&claim.id, &set.live)));
        let behind: Vec<_> = behind.map(|claim| Leftover { fate: self.fate(claim), live: claim.clone() }).collect();
        leftovers.extend(behind);
        leftovers.sort_by(|a, b| a.live.id.cmp(&b.live.id));
        leftovers.dedup_by(|a, b| a.live.id == b.live.id);
        leftovers
    }

    fn fate(&self, live: &Object) -> Fate {
        let system = live.id.is("Namespace") && SYSTEM_NAMESPACES.contains(&live.id.name.as_str());
        let policy = live.annotation("helm.sh/resource-policy").unwrap_or_default();
        if system || live.annotation(mark::ADOPTED).is_some() {
            Fate::Disown
        } else if policy.trim().eq_ignore_ascii_case("keep") {
            Fate::Keep("it is marked `helm.sh/resource-policy: keep`".into())
        } else {
            self.would_lose(live).map_or(Fate::Delete, Fate::Data)
        }
    }
}

/// A StatefulSet names its claims TEMPLATE-SET-ORDINAL.
pub(crate) fn is_claim_of(claim: &Identity, set: &Object) -> bool {
    let Some((stem, ordinal)) = claim.name.rsplit_once('-') else { return false };
    let mut templates = set.body.items("/spec/volumeClaimTemplates").iter();
    claim.namespace == set.id.namespace
        && ordinal.parse::<u32>().is_ok()
        && templates.any(|template| stem == format!("{}-{}", template.text("/metadata/name"), set.id.name))
}
