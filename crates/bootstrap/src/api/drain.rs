use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, EvictParams, GroupVersionKind, ListParams, Patch, PatchParams,
    PostParams,
};
use kube::{Client, ResourceExt};
use plan::{Context, Poll};
use serde::Serialize;
use serde_json::json;
use topology::Name;

use super::node::CORDONED_BY_US;
use super::{NodeFacts, SYSTEM, await_daemon_set, patiently, unless_gone};

const RETRY_AFTER: Duration = Duration::from_millis(400);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Departure {
    /// The node comes back, so a pod that nothing would make again is left on it.
    Restart,
    Removal,
}

/// Cordons the node and moves its pods away, as fast as their disruption budgets allow.
pub async fn drain(client: &Client, name: &Name, departure: Departure, context: &Context) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    let all = patiently(context, || async { Ok(Poll::Ready(nodes.list(&ListParams::default()).await?.items)) }).await?;
    let (this, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|node| node.name_any() == name.as_str());
    let Some(node) = this.into_iter().next() else { return Ok(()) };
    // Pods on a dead node never finish terminating, and the storage that it held never heals.
    let alive = NodeFacts::from(node.clone()).ready.is_ok();
    if alive && !others.is_empty() {
        patiently(context, || await_replicas(client)).await?;
        protect_dns(client).await?;
        // An upgrade replaces kube-proxy, and a node without it goes on sending traffic to pods that are gone.
        let proxy = Api::<DaemonSet>::namespaced(client.clone(), SYSTEM).get_metadata_opt("kube-proxy").await?;
        let all_ready = others.iter().all(|other| NodeFacts::from(other.clone()).ready.is_ok());
        if proxy.is_some() && all_ready && departure == Departure::Restart {
            await_daemon_set(client, "kube-proxy", context).await?;
        }
    }
    // A node that the user cordoned stays cordoned afterwards.
    if !is_cordoned(&node) {
        let cordon = json!({"metadata": {"annotations": {CORDONED_BY_US: "true"}}, "spec": {"unschedulable": true}});
        nodes.patch(name.as_str(), &PatchParams::default(), &Patch::Merge(cordon)).await?;
    }
    if !alive {
        return Ok(());
    }

    patiently(context, || async {
        let pods: Vec<_> = pods_on(client, name).await?.into_iter().filter(|pod| moves(pod, departure)).collect();
        let Some(first) = pods.first() else { return Ok(Poll::Ready(())) };
        if NodeFacts::from(nodes.get(name.as_str()).await?).ready.is_err() {
            return Ok(Poll::Ready(()));
        }
        let running = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let refusals =
            join_all(running.map(|pod| evict(client, pod, !others.iter().any(|node| takes(node, pod))))).await;
        tokio::time::sleep(RETRY_AFTER).await;
        let stopping = || format!("{} pods are stopping, such as {}", pods.len(), full_name(first));
        Ok(Poll::Pending(refusals.into_iter().find_map(Result::err).unwrap_or_else(stopping)))
    })
    .await
}

pub async fn uncordon(client: &Client, name: &Name) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    if nodes.get(name.as_str()).await?.annotations().contains_key(CORDONED_BY_US) {
        let patch = json!({"metadata": {"annotations": {CORDONED_BY_US: null}}, "spec": {"unschedulable": null}});
        nodes.patch(name.as_str(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

pub(super) async fn pods_on(client: &Client, node: &Name) -> Result<Vec<Pod>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    Ok(Api::<Pod>::all(client.clone()).list(&on_node).await?.items)
}

/// Static pods and those of DaemonSets belong to the node itself.
pub(super) fn belongs_to_node(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
}

fn full_name(pod: &Pod) -> String {
    format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

fn moves(pod: &Pod, departure: Departure) -> bool {
    let finished =
        matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"));
    !finished && !belongs_to_node(pod) && (departure == Departure::Removal || !pod.owner_references().is_empty())
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

fn takes(node: &Node, pod: &Pod) -> bool {
    let tolerations = || pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten());
    let tolerated =
        |taint: &Taint| tolerations().any(|toleration| toleration.key.as_ref().is_none_or(|key| *key == taint.key));
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    // A node that is only down for now is no reason to ignore a budget.
    let is_passing = |taint: &Taint| taint.key.starts_with("node.kubernetes.io/");
    !is_cordoned(node)
        && taints.all(|taint| taint.effect == "PreferNoSchedule" || is_passing(taint) || tolerated(taint))
}

/// With no other node to go to, no budget could ever be met, so the pod is only stopped gracefully.
async fn evict(client: &Client, pod: &Pod, alone: bool) -> Result<(), String> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let result = if alone {
        unless_gone(pods.delete(&pod.name_any(), &DeleteParams::default()).await)
    } else {
        unless_gone(pods.evict(&pod.name_any(), &EvictParams::default()).await)
    };
    result.map_err(|error| match error {
        kube::Error::Api(status) => format!("{}: {}", full_name(pod), status.message),
        error => format!("{}: {error}", full_name(pod)),
    })
}

/// Both DNS pods start on the first node. Without a budget, draining it would stop both at once.
async fn protect_dns(client: &Client) -> Result<()> {
    let (budgets, name) = (Api::<PodDisruptionBudget>::namespaced(client.clone(), SYSTEM), "homelab-dns");
    let covers_dns =
        |budget: &PodDisruptionBudget| json!(budget.spec)["selector"]["matchLabels"]["k8s-app"] == "kube-dns";
    // A pod with two budgets cannot be evicted at all.
    if !budgets.list(&ListParams::default()).await?.iter().any(covers_dns) {
        let spec = json!({
            "selector": {"matchLabels": {"k8s-app": "kube-dns"}},
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        });
        budgets
            .create(&PostParams::default(), &serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec}))?)
            .await?;
    }
    Ok(())
}

/// Longhorn rebuilds a volume's copies after a node was away. Taking the next one away before that risks the last.
async fn await_replicas(client: &Client) -> Result<Poll<()>> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("longhorn.io", "v1beta2", "Volume"));
    let volumes = match Api::<DynamicObject>::all_with(client.clone(), &resource).list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Poll::Ready(())),
        volumes => volumes?,
    };
    Ok(match volumes.iter().find(|volume| volume.data["status"]["robustness"] == "degraded") {
        Some(volume) => Poll::Pending(format!("Longhorn volume {} is degraded", volume.name_any())),
        None => Poll::Ready(()),
    })
}
