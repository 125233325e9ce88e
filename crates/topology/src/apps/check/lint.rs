//! Warnings about pods.

use crate::apps::blocks::Scope;
use crate::apps::draft::{Draft, Warning};
use crate::apps::index::{self, Found, Index};
use crate::apps::object::{at, containers, items, text};
use crate::read::Report;

/// Tags that projects move from release to release.
const FLOATING: [&str; 10] =
    ["latest", "stable", "edge", "main", "master", "nightly", "dev", "develop", "release", "lts"];

pub fn pods(found: Found<'_>, index: &Index<'_>, report: &mut Report) {
    let Some(pod) = found.pod_template() else { return };
    let mut warn = |warning, at: (&[&str], &str), cause: String| index.warn(found, warning, at, cause, report);
    for image in containers(pod).map(|container| text(container, "/image")).filter(|image| floats(image)) {
        warn(
            Warning::FloatingTag,
            (&["image"], image),
            format!("may run other code each time it starts: {image} names no version"),
        );
    }
    let serves = !["Job", "CronJob"].contains(&found.object.identity.kind.as_str());
    for container in items(pod, "/spec/containers") {
        let name = text(container, "/name");
        let which = if name == found.name() { String::new() } else { format!(" for container {name}") };
        if at(container, "/resources/limits").as_object().is_none_or(|limits| limits.is_empty()) {
            warn(Warning::NoLimits, (&[], ""), format!("has no resource limits{which}, so it can starve its node"));
        }
        if serves && at(container, "/livenessProbe").is_null() {
            warn(
                Warning::NoLivenessProbe,
                (&[], ""),
                format!("has no liveness probe{which}, so a hang goes unnoticed"),
            );
        }
    }
    if at(&found.object.value, "/spec/replicas").as_u64().is_some_and(|replicas| replicas > 1) {
        for name in items(pod, "/spec/volumes").iter().map(|volume| text(volume, "/persistentVolumeClaim/claimName")) {
            let claim = index.builtin("PersistentVolumeClaim", found.namespace(), name);
            let modes = claim.map_or(&[][..], |claim| items(&claim.object.value, "/spec/accessModes"));
            if !modes.is_empty() && modes.iter().all(|mode| text(mode, "").starts_with("ReadWriteOnce")) {
                warn(
                    Warning::SharedClaim,
                    (&["mounts"], name),
                    format!("gives several replicas the single-writer claim {name}"),
                );
            }
        }
    }
}

fn floats(image: &str) -> bool {
    let tag = image.rsplit('/').next().and_then(|name| name.split_once(':')).map(|(_, tag)| tag);
    let is_floating = |tag: &str| tag.split('-').any(|word| word == "latest") || FLOATING.contains(&tag);
    !image.contains('@') && tag.is_none_or(is_floating)
}

/// Settings of a `[workload]` block that do more, or less, than they seem to.
pub fn workload(draft: &Draft, scope: &Scope<'_>, index: &Index<'_>, report: &mut Report) {
    let block = scope.blocks.workload.get(draft.id.key()).filter(|_| draft.id.kind() == "workload");
    let (Some(block), Some(found)) = (block, index::objects(draft).find(|it| it.pod_template().is_some())) else {
        return;
    };
    if block.privileged.is_none() && !block.devices.is_empty() {
        let cause = "runs privileged, with root's powers on its node, to open its devices; set `privileged = true`";
        index.warn(found, Warning::Privileged, (&[], ""), cause, report);
    }
    let is_limited = index.denies(found.namespace()) && !block.host_network;
    if !is_limited && block.egress.iter().any(|peer| peer.service().is_none()) {
        let why = if block.host_network { "it uses the node's network" } else { "its namespace has no default deny" };
        index.warn(
            found,
            Warning::OpenEgress,
            (&[], ""),
            format!("can reach more than its `egress` lists, since {why}"),
            report,
        );
    }
}
