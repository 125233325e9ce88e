//! Whether an object is ready, and if not, why.

use anyhow::Result;
use serde_json::Value;

use crate::api::{Api, Kind};
use crate::object::{Fields, Object, is_custom};

pub(crate) enum State {
    Ready,
    Pending(String),
    Failed(String),
}

/// Claims and load balancers count as ready: what they wait for may come later in the same lab.
pub(crate) fn state(live: &Object) -> State {
    let body = &live.body;
    let status = |field: &str| body.at("/status").get(field).and_then(Value::as_i64).unwrap_or_default();
    let replicas = body.at("/spec/replicas").as_i64().unwrap_or(1);
    let on_delete = body.text("/spec/updateStrategy/type") == "OnDelete";
    let pods = |wanted: i64, to_update: i64, updated: i64, ready: i64| {
        if status("observedGeneration") < body.number("/metadata/generation") {
            State::Pending("its controller has not seen it yet".into())
        } else if updated < to_update && !on_delete {
            State::Pending(format!("{updated} of {to_update} pods are up to date"))
        } else if ready < wanted {
            State::Pending(format!("{ready} of {wanted} pods are ready"))
        } else {
            State::Ready
        }
    };
    let until = |condition: &str| match live.condition(condition) {
        _ if live.has_condition(condition) => State::Ready,
        Some(seen) => State::Pending(format!("not {condition}: {}", reason(seen))),
        None => State::Pending(format!("not {condition} yet")),
    };
    match live.id.kind.as_str() {
        _ if is_custom(&live.id) => live.condition("Ready").map_or(State::Ready, |_| until("Ready")),
        "Deployment" if body.at("/spec/paused") == true => State::Ready,
        // Old pods that still run count among the available ones.
        "Deployment" => {
            let old = status("replicas").saturating_sub(status("updatedReplicas"));
            match pods(replicas, replicas, status("updatedReplicas"), status("availableReplicas")) {
                State::Ready if old > 0 => State::Pending(format!("{old} old pods are still running")),
                other => other,
            }
        }
        "StatefulSet" => {
            let to_update = replicas.saturating_sub(body.number("/spec/updateStrategy/rollingUpdate/partition"));
            pods(replicas, to_update, status("updatedReplicas"), status("readyReplicas"))
        }
        "DaemonSet" => {
            let nodes = status("desiredNumberScheduled");
            pods(nodes, nodes, status("updatedNumberScheduled"), status("numberAvailable"))
        }
        "Job" if body.at("/spec/suspend") == true => State::Ready,
        "Pod" if live.has_condition("Ready") => State::Ready,
        "Job" | "Pod" => finished(live),
        "CustomResourceDefinition" => until("Established"),
        "APIService" => until("Available"),
        _ => State::Ready,
    }
}

/// What Helm asks of a hook: a Job or Pod has run to its end.
pub(crate) fn finished(live: &Object) -> State {
    let phase = live.body.text("/status/phase");
    if !live.id.is("Job") && !live.id.is("Pod") || live.has_condition("Complete") || phase == "Succeeded" {
        State::Ready
    } else if live.has_condition("Failed") || phase == "Failed" {
        State::Failed(live.condition("Failed").map_or("it ended with an error", reason).to_owned())
    } else {
        State::Pending("it has not finished".into())
    }
}

pub(crate) fn runs_pods(object: &Object) -> bool {
    object.rolls() || object.id.is("Job") || object.id.is("Pod")
}

/// Newest first.
pub(crate) async fn pods_of(api: &Api, live: &Object) -> Result<Vec<Object>> {
    if live.id.is("Pod") {
        return Ok(vec![live.clone()]);
    }
    let labels = live.body.entries("/spec/selector/matchLabels");
    let selector: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.text(""))).collect();
    if selector.is_empty() {
        return Ok(Vec::new());
    }
    let kind = Kind::core("Pod", "pods");
    let mut pods = api.list(&kind, &live.id.namespace, &[("labelSelector", &selector.join(","))]).await?.objects;
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.body.text("/metadata/creationTimestamp").to_owned()));
    Ok(pods)
}

/// What holds a workload's pods back.
pub(crate) async fn obstacle(api: &Api, live: &Object) -> Result<Option<String>> {
    if !runs_pods(live) {
        return Ok(None);
    }
    let pods = pods_of(api, live).await?;
    let Some(pod) = pods.iter().find(|pod| !pod.has_condition("Ready") && !pod.is_terminating()) else {
        return match live.condition("ReplicaFailure") {
            Some(failure) => Ok(Some(reason(failure).to_owned())),
            None => last_warning(api, live).await,
        };
    };
    let name = &pod.id.name;
    if !pod.has_condition("PodScheduled") {
        for claim in pod.claims() {
            let claim = Object::named("v1", "PersistentVolumeClaim", &pod.id.namespace, claim);
            let Some(claim) = api.get(&claim).await? else { continue };
            if claim.body.text("/status/phase") != "Bound" {
                let why = last_warning(api, &claim).await?.map(|why| format!(" ({why})")).unwrap_or_default();
                let also = pod.condition("PodScheduled").map(|seen| format!("; {}", reason(seen))).unwrap_or_default();
                return Ok(Some(format!("pod {name} waits for the unbound claim {}{why}{also}", claim.id.name)));
            }
        }
        return Ok(pod.condition("PodScheduled").map(|seen| format!("pod {name} is unschedulable: {}", reason(seen))));
    }
    let containers = ["/status/initContainerStatuses", "/status/containerStatuses"].map(|list| pod.body.items(list));
    match containers.into_iter().flatten().find_map(container_trouble) {
        Some(trouble) => Ok(Some(format!("pod {name} {trouble}"))),
        None => Ok(last_warning(api, pod).await?.map(|warning| format!("pod {name}: {warning}"))),
    }
}

fn container_trouble(container: &Value) -> Option<String> {
    let (name, waiting) = (container.text("/name"), container.at("/state/waiting"));
    let ends = [container.at("/state/terminated"), container.at("/lastState/terminated")];
    let end = ends.into_iter().find(|end| !end.is_null()).filter(|_| container.at("/ready") != true);
    match (waiting.text("/reason"), end) {
        ("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull", _) => {
            Some(format!("cannot pull the image {}: {}", container.text("/image"), reason(waiting)))
        }
        (_, Some(end)) if end.number("/exitCode") != 0 || container.number("/restartCount") > 0 => Some(format!(
            "is in a crash loop: container {name} exited with {} ({})",
            end.number("/exitCode"),
            end.text("/reason")
        )),
        ("" | "ContainerCreating" | "PodInitializing", _) => None,
        _ => Some(format!("cannot start container {name}: {}", reason(waiting))),
    }
}

async fn last_warning(api: &Api, about: &Object) -> Result<Option<String>> {
    let selector = format!("type=Warning,involvedObject.uid={}", about.uid());
    let events = api.list(&Kind::core("Event", "events"), &about.id.namespace, &[("fieldSelector", &selector)]).await?;
    let last = events.objects.iter().max_by_key(|event| event.body.text("/lastTimestamp"));
    Ok(last.map(|event| reason(&event.body).to_owned()))
}

fn reason(condition: &Value) -> &str {
    match condition.text("/message") {
        "" => condition.text("/reason"),
        message => message.trim(),
    }
}
