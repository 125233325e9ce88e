//! The app blocks of a lab file. Each one turns itself into a [`Draft`].

mod argocd;
mod config;
mod external;
mod ingress;
mod manifest;
mod namespace;
mod pod;
mod policy;
mod release;
mod service;
mod volume;
mod workload;

use std::collections::BTreeMap;

pub use namespace::{BUILT_IN_NAMESPACES, implied_namespace};
pub use policy::{Peer, in_namespace, network_policy, pods_in, rule};
pub use release::ChartSettings;
pub use service::Type as ServiceType;
pub use workload::{Workload, pod_label};

use super::addon::Addon;
use super::draft::Draft;
use crate::Name;
use crate::read::{At, Report, block};

type Blocks<T> = BTreeMap<Name, At<T>>;

block! {
    pub struct AppBlocks {
        /// Settings of an entry of the built-in catalog.
        addon: Blocks<Addon>,
        /// A Helm release.
        helm: Blocks<release::Helm>,
        /// A Helm release, and the custom resources that are applied once it answers.
        operator: Blocks<release::Operator>,
        /// A namespace.
        namespace: Blocks<namespace::Namespace>,
        /// A container, and what runs it.
        workload: Blocks<Workload>,
        /// A name and an address for a workload's pods.
        service: Blocks<service::Service>,
        /// Sends the HTTP requests for a host name to Services.
        ingress: Blocks<ingress::Ingress>,
        /// A claim for storage, or an NFS export.
        volume: Blocks<volume::Volume>,
        /// Settings and files for pods.
        config_map: Blocks<config::ConfigMap>,
        /// Where secret values come from.
        secret: Blocks<config::Secret>,
        /// Traffic to allow, beyond the rules that the lab implies.
        network_policy: Blocks<policy::NetworkPolicy>,
        /// A folder of a Git repository, for Argo CD to apply.
        argocd_application: Blocks<argocd::Application>,
        /// Objects in plain YAML.
        manifest: Blocks<manifest::Manifest>,
        /// Something that a chart or the cluster provides. The lab refers to it, and never touches it.
        external: Blocks<external::External>,
    }
}

/// What a block may ask about the others.
pub struct Scope<'a> {
    pub blocks: &'a AppBlocks,
    pub lab: &'a crate::Lab,
    /// The keys of workloads and of volumes, by namespace and object name.
    workloads: BTreeMap<(&'a str, String), &'a Name>,
    volumes: BTreeMap<(&'a str, String), &'a Name>,
}

impl<'a> Scope<'a> {
    pub fn new(blocks: &'a AppBlocks, lab: &'a crate::Lab) -> Self {
        let entry =
            |key: &'a Name, it: &'a super::draft::Namespaced| ((it.namespace.as_str(), it.naming.name(key)), key);
        Self {
            blocks,
            lab,
            workloads: blocks.workload.iter().map(|(key, block)| entry(key, &block.common)).collect(),
            volumes: blocks.volume.iter().map(|(key, block)| entry(key, &block.common)).collect(),
        }
    }

    /// The name of the workload of a namespace that has this name, or else this key.
    fn workload_name(&self, namespace: &str, typed: &str) -> Option<String> {
        let key = self.workloads.get(&(namespace, typed.to_owned())).map_or(typed, |key| key.as_str());
        let (key, workload) = self.blocks.workload.get_key_value(key)?;
        (workload.common.namespace.as_str() == namespace).then(|| workload.common.naming.name(key))
    }

    /// Whether a claim is known to take pods on several nodes at once.
    fn is_shared_claim(&self, namespace: &str, name: &str) -> bool {
        let key = self.volumes.get(&(namespace, name.to_owned()));
        key.and_then(|key| self.blocks.volume.get(*key)).is_some_and(|volume| volume.is_shared())
    }

    /// Every block but the catalog's.
    pub fn drafts(&self, report: &mut Report) -> Vec<Draft> {
        let mut drafts = Vec::new();
        macro_rules! draft {
            ($($kind:ident),+) => {$(
                for (key, block) in &self.blocks.$kind {
                    let id = super::BlockId::new(stringify!($kind), key);
                    let site = Site { id, key, place: &block.place, scope: self };
                    let draft = block.draft(&site, report);
                    // Under a stand-in name or namespace, it would only cause more errors.
                    let is_lost = ["name", "namespace"].iter().any(|it| report.is_broken(&[stringify!($kind), key.as_str(), it]));
                    drafts.extend(draft.filter(|_| !is_lost));
                }
            )+};
        }
        draft!(namespace, helm, operator, workload, service, ingress, volume, config_map, secret);
        draft!(network_policy, argocd_application, manifest, external);
        drafts
    }
}

/// One block's place in the lab.
pub struct Site<'a> {
    pub id: super::BlockId,
    pub key: &'a Name,
    pub place: &'a crate::read::Place,
    pub scope: &'a Scope<'a>,
}

impl Site<'_> {
    pub fn draft(&self, control: &super::draft::Control, objects: Vec<serde_json::Value>) -> Draft {
        Draft::new(self.id.clone(), self.place, control, objects)
    }
}

/// Reports a setting that was given where it would have no effect.
fn unused<T>(setting: &At<Option<T>>, applies: bool, only_to: &str, report: &mut Report) {
    if setting.is_some() && !applies {
        report.error(&setting.place, format!("applies only to {only_to}"));
    }
}
