//! A block while the lab's apps are checked against each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

use super::field::{ObjectName, Scalar};
use super::object::{Identity, compact};
use super::{Block, BlockId, Content, HostNeed, Release, Secret, SecretSource, Stage};
use crate::Name;
use crate::label::{self, LabelKey, Labels};
use crate::read::{At, Int, Item, Place, Raw, Report, block, choice};

pub const DEFAULT_TIMEOUT_SECONDS: u64 = 300;

choice! {
    pub enum Warning {
        NoLimits = "no-limits",
        NoLivenessProbe = "no-liveness-probe",
        FloatingTag = "floating-tag",
        Privileged = "privileged",
        SharedClaim = "shared-claim",
        OpenEgress = "open-egress",
        NoStorageClass = "no-storage-class",
        NoIngressController = "no-ingress-controller",
        NoLoadBalancer = "no-load-balancer",
        UnknownKind = "unknown-kind",
    }
}

/// A job that some block does for the whole cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    PodNetwork,
    PolicyEnforcer,
    LoadBalancer,
}

choice! { impl Role { PodNetwork = "pod-network", PolicyEnforcer = "policy-enforcer", LoadBalancer = "load-balancer" } }

/// What one block can give to others, besides objects.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Role(Role),
    ApiGroup(String),
    /// With no name, the default one.
    StorageClass(Option<String>),
    IngressClass(Option<String>),
}

block! {
    pub struct Control {
        /// Blocks to apply first, as `kind.key`, beyond those that it refers to or uses.
        needs: Vec<At<String>>,
        /// Whether to wait until it is ready. Default: true, but false for a volume, which binds with its first pod.
        wait: Option<bool>,
        /// How long to wait. Default: 300, and more for the catalog's larger entries.
        timeout_seconds: Option<Int<1, 86400>>,
        /// Warnings not to give for this block. On a namespace, for all that is in it.
        allow: Vec<Warning>,
    }

    pub struct Naming {
        /// The object's name. Default: the block's key.
        name: Option<At<ObjectName>>,
        /// The object's labels.
        labels: Labels,
        /// The object's annotations.
        annotations: BTreeMap<LabelKey, Scalar>,
    }

    pub struct Namespaced includes naming: Naming, control: Control {
        /// The namespace that it is in.
        namespace: Name = "default",
    }
}

impl Naming {
    pub fn name(&self, key: &Name) -> String {
        self.name.as_ref().map_or_else(|| key.to_string(), |name| name.0.clone())
    }

    /// For the kinds whose names go into host names and labels.
    pub fn short_name(&self, key: &Name, longest: usize, block: &Place, report: &mut Report) -> String {
        let name = self.name(key);
        if name.len() > longest || name.contains('.') {
            let place = self.name.as_ref().map_or_else(|| block.child("name"), |name| name.place.clone());
            report.error(&place, format!("can have up to {longest} characters, and no dots"));
        }
        name
    }

    /// An object with this block's metadata, and these fields but for the ones that were not given.
    pub fn object(&self, key: &Name, kind: (&str, &str), namespace: Option<&str>, fields: Value) -> Value {
        let annotations: BTreeMap<_, _> = self.annotations.iter().map(|(key, value)| (&key.0, value)).collect();
        let mut object = json!({
            "apiVersion": kind.0,
            "kind": kind.1,
            "metadata": {
                "name": self.name(key),
                "namespace": namespace,
                "labels": label::plain(&self.labels),
                "annotations": annotations,
            },
        });
        super::patch(&mut object, &fields);
        compact(object)
    }
}

impl Namespaced {
    pub fn object(&self, key: &Name, kind: (&str, &str), fields: Value) -> Value {
        self.naming.object(key, kind, Some(self.namespace.as_str()), fields)
    }
}

#[derive(Debug)]
pub struct Draft {
    pub id: BlockId,
    pub place: Place,
    /// The block as it was written.
    pub written: Option<Item>,
    /// What it names in `needs`.
    pub needs: Vec<At<BlockId>>,
    /// The blocks that it reads a value of.
    pub references: Vec<At<BlockId>>,
    /// It comes after whatever provides these.
    pub uses: Vec<Role>,
    pub wait: bool,
    pub timeout_seconds: u64,
    pub allow: Vec<Warning>,
    pub provides: BTreeSet<Feature>,
    pub host_needs: Vec<HostNeed>,
    pub objects: Vec<Object>,
    pub body: Body,
}

#[derive(Debug)]
pub struct Object {
    pub identity: Identity,
    pub value: Value,
    /// Where it is, if in a file of its own.
    pub place: Option<Place>,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { identity: Identity::of(&value), value, place: None }
    }
}

#[derive(Debug)]
pub enum Body {
    Objects,
    /// The one object is the Secret.
    Secret(BTreeMap<String, SecretSource>),
    /// The objects are an operator's resources.
    Release(Box<Release>),
    /// The one object describes something that the lab does not own.
    External,
}

impl Draft {
    pub fn new(id: BlockId, place: &Place, control: &Control, objects: Vec<Value>) -> Self {
        let need = |text: &At<String>| {
            let (kind, key) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
            At { value: BlockId::new(kind, key), place: text.place.clone() }
        };
        Self {
            needs: control.needs.iter().map(need).collect(),
            wait: control.wait.unwrap_or(true),
            timeout_seconds: control.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, |seconds| seconds.0.into()),
            allow: control.allow.clone(),
            ..Self::implied(id, place, objects)
        }
    }

    /// A block that nobody wrote.
    pub fn implied(id: BlockId, place: &Place, objects: Vec<Value>) -> Self {
        Self {
            id,
            place: place.clone(),
            written: None,
            needs: Vec::new(),
            references: Vec::new(),
            uses: Vec::new(),
            wait: true,
            timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
            allow: Vec::new(),
            provides: BTreeSet::new(),
            host_needs: Vec::new(),
            objects: objects.into_iter().map(Object::from).collect(),
            body: Body::Objects,
        }
    }

    pub fn release(&self) -> Option<&Release> {
        match &self.body {
            Body::Release(release) => Some(release),
            _ => None,
        }
    }

    /// Where and how to say something of an object: at the value `typed` under one of these keys, if there is one.
    pub fn locate(&self, object: &Object, (keys, typed): (&[&str], &str), cause: impl fmt::Display) -> (Place, String) {
        fn find<'a>(item: &'a Item, typed: &str) -> Option<&'a Place> {
            match &item.raw {
                Raw::Table(table) => table.values().find_map(|item| find(item, typed)),
                Raw::List(list) => list.iter().find_map(|item| find(item, typed)),
                Raw::Text(text) => {
                    (text.trim().rsplit('.').next() == Some(typed) || text.trim() == typed).then_some(&item.place)
                }
                Raw::Number(number) => (number.to_string() == typed).then_some(&item.place),
                Raw::Bool(_) => None,
            }
        }
        if let Some(place) = &object.place {
            return (place.clone(), format!("{} {cause}", object.identity));
        }
        let place = match self.written.as_ref().map(|item| &item.raw) {
            Some(Raw::Table(fields)) => keys.iter().find_map(|key| find(fields.get(*key)?, typed)),
            _ => None,
        };
        (place.unwrap_or(&self.place).clone(), cause.to_string())
    }

    /// `None` for what the lab does not own.
    pub fn finish(self, needs: BTreeSet<BlockId>, stage: Stage) -> Option<Block> {
        let mut objects: Vec<_> = self.objects.into_iter().map(|object| object.value).collect();
        let content = match self.body {
            Body::Objects => Content::Objects(objects),
            Body::Secret(sources) => Content::Secret(Secret { object: objects.pop()?, sources }),
            Body::Release(mut release) => {
                release.resources = release.resources.map(|_| objects);
                Content::Release(release)
            }
            Body::External => return None,
        };
        Some(Block { needs, stage, wait: self.wait, timeout_seconds: self.timeout_seconds, content })
    }
}
