//! Putting a bundle of objects on the cluster, and taking objects off it.

pub(crate) mod ready;
pub(crate) mod remove;
mod wait;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use plan::Fault;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use topology::apps::Identity;

use crate::api::Kind;
use crate::bundle::{Bundle, Origin};
use crate::object::{Fields, Object, is_custom, merge};
use crate::session::Session;
use crate::{drift, leftover, mark};

/// What the plan found of an object. One that it says nothing of is looked up, and applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) enum Intent {
    Leave,
    Create,
    Replace,
    /// Scale down a StatefulSet that then deletes claims.
    Shrink,
}

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Intents(BTreeMap<String, Intent>);

impl Intents {
    pub fn insert(&mut self, id: &Identity, intent: Intent) {
        self.0.insert(Self::key(id), intent);
    }

    /// For objects that are rendered again, and so may differ from the ones that the plan saw.
    pub fn only_permissions(&self) -> Self {
        Self(
            self.0
                .clone()
                .into_iter()
                .filter(|(_, intent)| matches!(intent, Intent::Replace | Intent::Shrink))
                .collect(),
        )
    }

    fn of(&self, object: &Object) -> Option<Intent> {
        self.0.get(&Self::key(&object.id)).copied()
    }

    fn key(id: &Identity) -> String {
        format!("{id} {}", id.group)
    }
}

/// Objects of one wave go at the same time. The order is Helm's, in fewer steps.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    Foundations,
    Settings,
    Workloads,
    Extensions,
    Custom,
}

fn wave(id: &Identity) -> Wave {
    match id.kind.as_str() {
        _ if is_custom(id) => Wave::Custom,
        "Namespace" | "CustomResourceDefinition" | "PriorityClass" | "StorageClass" | "IngressClass" => {
            Wave::Foundations
        }
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "CronJob" | "Pod" => Wave::Workloads,
        "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => Wave::Extensions,
        _ => Wave::Settings,
    }
}

/// The API server fills in `rollingUpdate`, which an apply cannot take away, and which `Recreate` forbids.
pub(crate) fn turns_to_recreate(object: &Object, live: &Object) -> bool {
    object.body.text("/spec/strategy/type") == "Recreate" && !live.body.at("/spec/strategy/rollingUpdate").is_null()
}

impl Session<'_> {
    /// Returns the objects that it applied, as the cluster then had them.
    pub async fn apply(&self, bundle: &Bundle<'_>, intents: &Intents) -> Result<Vec<Object>> {
        let mut waves: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for body in &bundle.bodies {
            waves.entry(wave(&Identity::of(body))).or_default().push(body);
        }
        let mut applied = Vec::new();
        for bodies in waves.into_values() {
            let mut objects = Vec::new();
            for body in bodies {
                self.until_served(bundle, body).await?;
                objects.push(bundle.stamp(self, body).await?);
            }
            objects.retain(|object| intents.of(object) != Some(Intent::Leave));
            self.ledger.note_kinds(&self.api, &objects.iter().collect::<Vec<_>>()).await?;
            let unknown: Vec<_> = objects.iter().filter(|object| intents.of(object) != Some(Intent::Create)).collect();
            let live = self.api.get_all(&unknown).await?;
            let work = objects.into_iter().map(|object| {
                let (intent, live) = (intents.of(&object), live.get(&object.id));
                self.apply_one(bundle, object, live, intent)
            });
            let done = try_join_all(work).await?;
            for definition in done.iter().filter(|object| object.id.is("CustomResourceDefinition")) {
                self.until_ready(definition, ready::state).await?;
            }
            applied.extend(done);
        }
        Ok(applied)
    }

    /// Waits, if the block does, and leaves a mark of it: a later plan tells a rollout that never finished by that.
    pub async fn settle(&self, bundle: &Bundle<'_>, applied: &[Object], wait: bool) -> Result<()> {
        for live in applied.iter().filter(|live| wait && is_awaited(bundle, live)) {
            self.until_ready(live, ready::state).await?;
            let digest = live.annotation(mark::DIGEST);
            if live.rolls() && live.label(mark::READY) != digest {
                self.api.patch(live, &json!({ "metadata": { "labels": { mark::READY: digest } } })).await?;
            }
        }
        self.ledger.note_jobs(&self.api, applied).await
    }

    /// A webhook that fails open would let resources in unchecked, so a refusal alone is no sign to go by.
    pub async fn until_webhooks_answer(&self, bodies: &[Value]) -> Result<()> {
        let kind = Kind::known("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true);
        let webhooks = bodies.iter().flat_map(|body| body.items("/webhooks"));
        let services: Vec<_> = webhooks.filter_map(|webhook| webhook.pointer("/clientConfig/service")).collect();
        for service in services {
            let (namespace, name) = (service.text("/namespace"), service.text("/name"));
            let selector = format!("kubernetes.io/service-name={name}");
            loop {
                let slices = self.api.list(&kind, namespace, &[("labelSelector", &selector)]).await?.objects;
                let is_ready = |endpoint: &Value| endpoint.at("/conditions/ready") != false;
                if slices.iter().any(|slice| slice.body.items("/endpoints").iter().any(is_ready)) {
                    break;
                }
                self.pause(&format!("the webhook behind Service {namespace}/{name} has no ready pod")).await?;
            }
        }
        Ok(())
    }

    async fn until_served(&self, bundle: &Bundle<'_>, body: &Value) -> Result<()> {
        // Discovery lags a moment behind a new CRD. An operator may take much longer, if it registers its own.
        const LAG: Duration = Duration::from_secs(10);
        let (api_version, kind, since) = (body.text("/apiVersion"), body.text("/kind"), Instant::now());
        while !kind.is_empty() && self.api.kind(api_version, kind).await?.is_none() {
            let missing = format!("the cluster has no kind {kind} in {api_version}");
            let hint = "check the spelling, and that the block `needs` the one that brings this kind";
            ensure!(since.elapsed() < LAG || self.is_operator(bundle), Fault::new(missing).hint(hint));
            self.pause(&missing).await?;
            self.api.forget_kinds().await;
        }
        Ok(())
    }

    fn is_operator(&self, bundle: &Bundle<'_>) -> bool {
        let block = self.lab.apps.blocks.get(bundle.block);
        block.is_some_and(|block| matches!(block.content, topology::apps::Content::Release(_)))
    }

    async fn apply_one(
        &self,
        bundle: &Bundle<'_>,
        object: Object,
        live: Option<&Object>,
        intent: Option<Intent>,
    ) -> Result<Object> {
        let Some(live) = live else { return self.apply_patiently(&object, bundle.manager()).await };
        if intent == Some(Intent::Replace) {
            let holds_data = leftover::Claims::observe(&self.api).await?.would_lose(live).is_some();
            ensure!(!holds_data, "{} would have to be replaced, and it holds data", live.id);
            self.api.delete(live).await?;
        }
        if intent == Some(Intent::Replace) || live.is_terminating() {
            self.until_gone(live).await?;
            return self.apply_patiently(&object, bundle.manager()).await;
        }
        if let Some(entries) = as_applied_by_helm(live).filter(|_| matches!(bundle.origin, Origin::Templates(_))) {
            self.api.patch(live, &json!({ "metadata": { "managedFields": entries } })).await?;
        }
        if turns_to_recreate(&object, live) {
            let strategy = json!({ "type": "Recreate", "rollingUpdate": null });
            self.api.patch(live, &json!({ "spec": { "strategy": strategy } })).await?;
        }
        let fitted = drift::fit(&self.api, bundle, object, live).await?;
        let sheds = leftover::sheds_claims(&fitted.object, live, fitted.object.body.at("/spec/replicas"));
        ensure!(
            !sheds || intent == Some(Intent::Shrink),
            Fault::new(format!("scaling {} down would delete claims, which the plan did not say", live.id))
                .hint("run `up` again, for a plan that does")
        );
        self.apply_patiently(&fitted.object, bundle.manager()).await
    }
}

/// As in Helm, a release does not wait for the Jobs among its templates.
pub(crate) fn is_awaited(bundle: &Bundle<'_>, object: &Object) -> bool {
    matches!(bundle.origin, Origin::Lab) || !object.id.is("Job")
}

/// `managedFields` with what Helm 3 set client-side counted as applied. Else a field dropped later would stay.
fn as_applied_by_helm(live: &Object) -> Option<Vec<Value>> {
    let entries = live.body.items("/metadata/managedFields").iter().cloned();
    let (helms, mut others): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.text("/manager") == mark::HELM_MANAGER && entry.get("subresource").is_none());
    let mut joined = helms.iter().find(|entry| entry.text("/operation") == "Update")?.clone();
    helms.iter().for_each(|entry| merge(&mut joined, entry));
    joined.set(&["operation"], "Apply");
    others.push(joined);
    Some(others)
}
