//! What may become of an object that the lab no longer declares.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::Value;
use topology::apps::Identity;

use crate::api::{Api, Kind};
use crate::mark;
use crate::object::{Fields, Object};

/// The kinds whose objects are data in themselves.
static STORES: [Kind; 4] = [Kind::CLAIM, Kind::VOLUME, Kind::NAMESPACE, Kind::DEFINITION];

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

/// The cluster's claims, and whose deletion would take a claim, a volume, a namespace or a CRD along.
pub(crate) struct Claims {
    all: Vec<Object>,
    /// By the uid of an owner, direct or not.
    owned: HashMap<String, BTreeSet<Identity>>,
    /// By an owner's group and kind.
    owned_by_kind: HashMap<(String, String), BTreeSet<Identity>>,
}

impl Claims {
    pub async fn observe(api: &Api) -> Result<Self> {
        const DEEPEST: usize = 8;
        let stores = try_join_all(STORES.iter().map(|kind| api.list_metadata(kind))).await?.concat();
        let mut claims = Self { all: Vec::new(), owned: HashMap::new(), owned_by_kind: HashMap::new() };
        for store in stores {
            let mut dependents = vec![(store.clone(), 0)];
            while let Some((dependent, depth)) = dependents.pop() {
                for reference in dependent.body.items("/metadata/ownerReferences") {
                    // A pod's own claim is scratch space, which goes at every restart.
                    if reference.text("/kind") == "Pod" || depth == DEEPEST {
                        continue;
                    }
                    let [version, kind, name] = ["/apiVersion", "/kind", "/name"].map(|field| reference.text(field));
                    let owner = api.locate(Object::named(version, kind, "", name).body, &store.id.namespace).await?;
                    let kind = (owner.id.group.clone(), owner.id.kind.clone());
                    claims.owned_by_kind.entry(kind).or_default().insert(store.id.clone());
                    claims.owned.entry(reference.text("/uid").to_owned()).or_default().insert(store.id.clone());
                    dependents.extend(api.get(&owner).await?.map(|owner| (owner, depth + 1)));
                }
            }
            claims.all.extend(store.id.is("PersistentVolumeClaim").then_some(store));
        }
        Ok(claims)
    }

    /// The data that would go with this object.
    pub fn would_lose(&self, live: &Object) -> Option<String> {
        let id = &live.id;
        let (what, along): (_, Vec<_>) = if id.is("PersistentVolumeClaim") || id.is("PersistentVolume") {
            ("what is stored in it", Vec::new())
        } else if id.is("CustomResourceDefinition") {
            let kind = (live.body.text("/spec/group").to_owned(), live.body.text("/spec/names/kind").to_owned());
            ("every object of that kind", self.owned_by_kind.get(&kind).into_iter().flatten().collect())
        } else if id.is("Namespace") {
            let claims = self.all.iter().map(|claim| &claim.id);
            ("everything in it", claims.filter(|claim| claim.namespace == id.name).collect())
        } else if let Some(owned) = self.owned.get(live.uid()) {
            ("all that it owns", owned.iter().collect())
        } else {
            (erased_by_controller(live)?, Vec::new())
        };
        let along: Vec<_> = along.iter().map(ToString::to_string).collect();
        Some(format!("{id} and {what}{}{}", if along.is_empty() { "" } else { ", with " }, along.join(", ")))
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
        keep_passwords(&mut leftovers);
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

/// A database that is kept is no use without the password that its chart made up.
fn keep_passwords(leftovers: &mut [Leftover]) {
    let data = leftovers.iter().filter(|leftover| matches!(leftover.fate, Fate::Data(_)));
    let data: HashMap<_, _> = data.map(|data| (data.live.id.namespace.clone(), data.live.id.clone())).collect();
    for Leftover { live, fate } in leftovers {
        let is_a_charts_secret = live.id.is("Secret") && live.annotation(mark::RELEASE_NAME).is_some();
        if let Some(data) = data.get(&live.id.namespace).filter(|_| is_a_charts_secret && *fate == Fate::Delete) {
            *fate = Fate::Data(format!("{}, which may hold the password to {data}", live.id));
        }
    }
}

pub(crate) fn is_store(id: &Identity) -> bool {
    STORES.iter().any(|kind| id.is(&kind.name))
}

/// What a well-known controller deletes along with this object, though no owner reference says so.
fn erased_by_controller(live: &Object) -> Option<&'static str> {
    const DEPLOYED: &str = "all that it has deployed, claims included";
    const STORED: &str = "the data that it stands for";
    let mut finalizers = live.body.items("/metadata/finalizers").iter().map(|name| name.text(""));
    match (live.id.group.as_str(), live.id.kind.as_str()) {
        ("argoproj.io", "Application") => {
            finalizers.any(|name| name.starts_with("resources-finalizer.argocd.argoproj.io")).then_some(DEPLOYED)
        }
        ("argoproj.io", "ApplicationSet")
        | ("helm.cattle.io", "HelmChart")
        | ("helm.toolkit.fluxcd.io", "HelmRelease")
        | ("kustomize.toolkit.fluxcd.io", "Kustomization") => Some(DEPLOYED),
        ("postgresql.cnpg.io", "Database") => {
            (live.body.text("/spec/databaseReclaimPolicy") == "delete").then_some(STORED)
        }
        ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent")
        | ("longhorn.io", "Volume" | "Snapshot" | "Backup" | "BackupVolume")
        | ("ceph.rook.io", "CephCluster" | "CephBlockPool" | "CephFilesystem" | "CephObjectStore") => Some(STORED),
        _ => None,
    }
}

/// Whether Kubernetes deletes claims when `live` becomes `object` with so many replicas. Some charts ask for that.
pub(crate) fn sheds_claims(object: &Object, live: &Object, replicas: &Value) -> bool {
    let deletes = |set: &&Object| set.body.text("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete";
    replicas.as_i64().is_some_and(|replicas| replicas < live.body.number("/spec/replicas"))
        && !live.body.items("/spec/volumeClaimTemplates").is_empty()
        && [object, live].iter().any(deletes)
}

/// A StatefulSet names its claims TEMPLATE-SET-ORDINAL.
pub(crate) fn is_claim_of(claim: &Identity, set: &Object) -> bool {
    let Some((stem, ordinal)) = claim.name.rsplit_once('-') else { return false };
    let mut templates = set.body.items("/spec/volumeClaimTemplates").iter();
    claim.namespace == set.id.namespace
        && ordinal.parse::<u32>().is_ok()
        && templates.any(|template| stem == format!("{}-{}", template.text("/metadata/name"), set.id.name))
}
