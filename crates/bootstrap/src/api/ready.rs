//! Waiting for the cluster. The API may be away for any of it.

use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::StreamExt;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{Api, ListParams};
use kube::runtime::watcher::watch_object;
use kube::{Resource, ResourceExt};
use plan::{Context, Poll, wait_until};
use serde::de::DeserializeOwned;
use topology::Name;

use super::{NodeFacts, SYSTEM};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const ANSWER_WITHIN: Duration = Duration::from_secs(20);

/// Looks until the answer is ready. An error or a silence is one more thing seen.
pub async fn patiently<T, F>(context: &Context, mut look: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Poll<T>>>,
{
    let tolerant = || {
        let answer = tokio::time::timeout(ANSWER_WITHIN, look());
        async {
            let answer = answer.await.context("no answer").flatten();
            Ok(answer.unwrap_or_else(|error| Poll::Pending(format!("the API: {}", error.root_cause()))))
        }
    };
    wait_until(context, LOOK_EVERY, tolerant).await
}

/// Watches one object until `check` passes.
async fn watch<K>(api: Api<K>, name: &str, context: &Context, check: impl Fn(K) -> Result<(), String>) -> Result<()>
where
    K: Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let mut changes = std::pin::pin!(watch_object(api, name));
    loop {
        match changes.next().await.context("the watch ended")?.map(|object| object.map(&check)) {
            Ok(Some(Ok(()))) => return Ok(()),
            Ok(Some(Err(seen))) => context.status(seen),
            Ok(None) => context.status(format!("{name} does not exist")),
            Err(error) => {
                context.status(format!("the API: {}", anyhow::Error::from(error).root_cause()));
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }
}

pub async fn await_api(client: &kube::Client, context: &Context) -> Result<()> {
    patiently(context, || async {
        match client.request_text(http::Request::get("/readyz").body(Vec::new())?).await {
            // The answer has a line for every check, and marks those that fail.
            Err(kube::Error::Api(status)) if status.message.contains("[-]") => {
                let failing: Vec<_> = status.message.lines().filter_map(|line| line.strip_prefix("[-]")).collect();
                Ok(Poll::Pending(format!("the API is not ready: {}", failing.join("; "))))
            }
            answer => Ok(answer.map(|_| Poll::Ready(()))?),
        }
    })
    .await
}

/// A Node stays Ready for a while after its kubelet is gone. So after a restart, a new heartbeat is awaited first.
pub async fn await_node(client: &kube::Client, name: &Name, restarted: bool, context: &Context) -> Result<()> {
    if restarted {
        let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
        let version = |lease: Option<Lease>| lease.and_then(|lease| lease.resource_version());
        let old =
            patiently(context, || async { Ok(Poll::Ready(version(leases.get_opt(name.as_str()).await?))) }).await?;
        let beats =
            |lease| if version(Some(lease)) == old { Err("waiting for a heartbeat".to_owned()) } else { Ok(()) };
        watch(leases.clone(), name.as_str(), context, beats).await?;
    }
    let is_ready = |node: Node| NodeFacts::from(node).ready.map_err(|why| format!("not Ready: {why}"));
    watch(Api::all(client.clone()), name.as_str(), context, is_ready).await
}

pub(super) fn is_available(deployment: &Deployment) -> bool {
    let conditions = deployment.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.into_iter().any(|condition| condition.type_ == "Available" && condition.status == "True")
}

pub async fn await_dns(client: &kube::Client, context: &Context) -> Result<()> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), SYSTEM);
    let check = |dns| if is_available(&dns) { Ok(()) } else { Err("CoreDNS is not available".to_owned()) };
    let explain = async {
        let (pods, dns) =
            (Api::<Pod>::namespaced(client.clone(), SYSTEM), ListParams::default().labels("k8s-app=kube-dns"));
        loop {
            tokio::time::sleep(Duration::from_secs(10)).await;
            if let Some(why) = pods.list(&dns).await.ok().and_then(|pods| pods.iter().find_map(why_not_ready)) {
                context.status(format!("CoreDNS is not available: {why}"));
            }
        }
    };
    tokio::select! {
        available = watch(deployments, "coredns", context, check) => available,
        never = explain => never,
    }
}

fn why_not_ready(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let waiting = status.container_statuses.iter().flatten().find_map(|c| c.state.as_ref()?.waiting.as_ref());
    let unmet = || status.conditions.iter().flatten().find(|c| c.status == "False")?.message.clone();
    waiting.and_then(|waiting| waiting.message.clone().or(waiting.reason.clone())).or_else(unmet)
}

pub(crate) async fn await_daemon_set(client: &kube::Client, name: &str, context: &Context) -> Result<()> {
    let rolled_out = |set: DaemonSet| {
        let status = set.status.unwrap_or_default();
        let done = status.updated_number_scheduled.unwrap_or(0).min(status.number_available.unwrap_or(0));
        if status.observed_generation >= set.metadata.generation && done >= status.desired_number_scheduled {
            return Ok(());
        }
        Err(format!("{done} of {} {name} pods are up to date", status.desired_number_scheduled))
    };
    watch(Api::namespaced(client.clone(), SYSTEM), name, context, rolled_out).await
}
