use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pod::{ContainerPort, EnvFrom, KeyOf, Mount, Probe, Resources, Schedule, User, variable};
use super::{Peer, Site, unused};
use crate::apps::draft::{Draft, Namespaced};
use crate::apps::field::{AbsolutePath, DataKey, ObjectName, OrTable, Port, Scalar, Word};
use crate::apps::object::{self, compact};
use crate::apps::patch;
use crate::label::{self, Labels};
use crate::read::{At, Int, Report, block, choice};
use crate::{Passthrough, Taint};

choice! {
    pub enum Kind {
        Deployment = "Deployment",
        StatefulSet = "StatefulSet",
        DaemonSet = "DaemonSet",
        Job = "Job",
        CronJob = "CronJob",
    }
}

block! {
    pub struct Workload includes common: Namespaced {
        /// What runs it.
        kind: Kind = "Deployment",
        /// The container's image, with its tag.
        image: Word,
        /// For a Deployment or a StatefulSet. Left out, it starts at 1 and an autoscaler may change it.
        replicas: At<Option<Int<0, 100>>>,
        /// Replaces the image's entry point. No shell reads it.
        command: Vec<Scalar>,
        /// Replaces the image's arguments.
        args: Vec<Scalar>,
        /// The one port that it listens on.
        port: Option<Port>,
        /// The ports that it listens on.
        ports: Vec<OrTable<Port, ContainerPort>>,
        /// Variables: text, `"${secret.KEY.FIELD}"`, or a key of a Secret or ConfigMap.
        env: BTreeMap<DataKey, At<OrTable<Scalar, KeyOf>>>,
        /// Secrets and ConfigMaps whose keys all become variables.
        env_from: Vec<EnvFrom>,
        /// Storage and files.
        mounts: Vec<At<Mount>>,
        /// Devices of the node, such as `/dev/dri`. Only a privileged container can open one, so it is made so.
        devices: At<Vec<AbsolutePath>>,
        /// Gives the container root's powers on its node. Default: only with `devices`.
        privileged: Option<bool>,
        /// Who it runs as. The group is also given its claims. Default: the image's user.
        user: Option<User>,
        /// More groups for that user.
        groups: Vec<Int<0, 2_147_483_647>>,
        /// Uses the node's network, where no policy applies.
        host_network: bool = false,
        /// Default: the namespace's own.
        service_account: Option<ObjectName>,
        /// Labels that its nodes must have.
        node_selector: Labels,
        /// Taints that do not keep it off a node. One with no value matches any value.
        tolerations: Vec<Taint>,
        /// CPU, memory and other resources.
        resources: At<Resources>,
        /// A check that restarts the container when it fails.
        liveness: Option<At<Probe>>,
        /// A check that holds traffic back while it fails.
        readiness: Option<At<Probe>>,
        /// A check that holds the other two back until it has passed.
        startup: Option<At<Probe>>,
        /// When a CronJob runs.
        schedule: At<Option<Schedule>>,
        /// The schedule's, such as `Europe/Berlin`. Default: the control plane's.
        time_zone: At<Option<Word>>,
        /// What it may reach under default deny, beyond DNS and the Services that it refers to.
        egress: Vec<At<Peer>>,
        /// Merged into the finished object. Lists of named items merge by name; the container has the workload's.
        patch: Passthrough,
    }
}

/// The label by which a workload's pods are selected.
pub fn pod_label(name: &str) -> object::Labels {
    object::Labels::from([("app.kubernetes.io/name".into(), name.into())])
}

impl Workload {
    fn all_ports(&self) -> Vec<ContainerPort> {
        self.port.map(OrTable::Short).iter().chain(&self.ports).map(OrTable::in_full).collect()
    }

    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let is_cron = self.kind == Kind::CronJob;
        // Their controllers add 11 characters to the name, to make a label of it.
        let longest = if is_cron || self.kind == Kind::StatefulSet { 52 } else { 63 };
        let name = self.common.naming.short_name(site.key, longest, site.place, report);
        let is_broken = |key, report: &Report| report.is_broken(&["workload", site.key.as_str(), key]);
        if !is_broken("kind", report) {
            let scales = matches!(self.kind, Kind::Deployment | Kind::StatefulSet);
            unused(&self.replicas, scales, "a Deployment or a StatefulSet", report);
            unused(&self.schedule, is_cron, "a CronJob", report);
            unused(&self.time_zone, is_cron, "a CronJob", report);
        }
        if is_cron && self.schedule.is_none() && !is_broken("schedule", report) {
            report.error(&self.schedule.place, "is required for a CronJob");
        }
        if self.privileged == Some(false) && !self.devices.is_empty() {
            report.error(&self.devices.place, "can be opened only by a privileged container");
        }

        if let Some(resource) = self.resources.requests.exceeds(&self.resources.limits) {
            report.error(&self.resources.place, format!("requests more {resource} than its limit"));
        }

        let mut labels = pod_label(&name);
        let selector = json!({ "matchLabels": labels });
        labels.extend(label::plain(&self.common.naming.labels));
        let template = json!({ "metadata": { "labels": labels }, "spec": self.pod(&name, report) });
        let replicas = self.replicas.map(|replicas| replicas.0);
        let (version, spec) = match self.kind {
            Kind::Deployment => {
                let strategy = self.strategy(site);
                (
                    "apps/v1",
                    json!({ "replicas": replicas, "selector": selector, "strategy": strategy, "template": template }),
                )
            }
            Kind::StatefulSet => (
                "apps/v1",
                json!({ "replicas": replicas, "selector": selector, "serviceName": name, "template": template }),
            ),
            Kind::DaemonSet => ("apps/v1", json!({ "selector": selector, "template": template })),
            Kind::Job => ("batch/v1", json!({ "template": template })),
            Kind::CronJob => {
                let spec = json!({
                    "schedule": self.schedule.as_ref().map(|schedule| &schedule.0),
                    "timeZone": *self.time_zone,
                    "concurrencyPolicy": "Forbid",
                    "jobTemplate": { "spec": { "template": template } },
                });
                ("batch/v1", spec)
            }
        };
        let mut object = self.common.object(site.key, (version, self.kind.as_str()), json!({ "spec": spec }));
        self.add_empty_folders(&mut object);
        patch(&mut object, &self.patch.clone().into());
        if let Some(Value::Object(strategy)) = object.pointer_mut("/spec/strategy")
            && strategy.get("type").is_some_and(|kind| kind == "Recreate")
        {
            strategy.remove("rollingUpdate");
        }
        Some(site.draft(&self.common.control, vec![object]))
    }

    /// Two pods cannot share a single-writer claim, a device or a port of the node, so the old one goes first.
    fn strategy(&self, site: &Site<'_>) -> Value {
        let mut claims = self.mounts.iter().filter_map(|mount| mount.volume.as_ref());
        let holds_claim = claims.any(|claim| !site.scope.is_shared_claim(self.common.namespace.as_str(), &claim.0));
        let holds_port = self.host_network || self.all_ports().iter().any(|port| port.host_port.is_some());
        if holds_claim || holds_port || !self.devices.is_empty() {
            json!({ "type": "Recreate" })
        } else {
            // The defaults, said aloud: left to the server they would stay, and it would refuse a later Recreate.
            json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": "25%", "maxUnavailable": "25%" } })
        }
    }

    /// `emptyDir: {}` means something though it is empty, so it goes in after the empty settings are taken out.
    fn add_empty_folders(&self, object: &mut Value) {
        let pod = if self.kind == Kind::CronJob { "/spec/jobTemplate/spec/template" } else { "/spec/template" };
        let volumes = object.pointer_mut(&format!("{pod}/spec/volumes")).and_then(Value::as_array_mut);
        for volume in volumes.into_iter().flatten().filter(|it| it.as_object().is_some_and(|it| it.len() == 1)) {
            patch(volume, &json!({ "emptyDir": {} }));
        }
    }

    fn pod(&self, name: &str, report: &mut Report) -> Value {
        let (volumes, mounts) = self.volumes(report);
        let ports = self.all_ports();
        let first_port = ports.first().map(|port| port.port.number);
        let probe = |probe: &Option<At<Probe>>, report: &mut Report| probe.as_ref()?.to_json(first_port, report);
        let is_privileged = self.privileged.unwrap_or(!self.devices.is_empty());
        let container = json!({
            "name": name,
            "image": self.image,
            "command": self.command,
            "args": self.args,
            "ports": ports.iter().map(ContainerPort::to_json).collect::<Value>(),
            "env": self.env.iter().filter_map(|(name, value)| variable(name, value, report)).collect::<Value>(),
            "envFrom": self.env_from.iter().map(|source| source.0.clone()).collect::<Value>(),
            "volumeMounts": mounts,
            "resources": { "requests": self.resources.requests, "limits": self.resources.limits },
            "livenessProbe": probe(&self.liveness, report),
            "readinessProbe": probe(&self.readiness, report),
            "startupProbe": probe(&self.startup, report),
            "securityContext": { "privileged": is_privileged.then_some(true) },
        });
        let toleration = |taint: &Taint| {
            let operator = if taint.value.is_some() { "Equal" } else { "Exists" };
            json!({ "key": taint.key, "operator": operator, "value": taint.value, "effect": taint.effect })
        };
        let group = self.user.and_then(|user| user.group);
        json!({
            "containers": [container],
            "volumes": volumes,
            "restartPolicy": matches!(self.kind, Kind::Job | Kind::CronJob).then_some("Never"),
            "hostNetwork": self.host_network.then_some(true),
            "dnsPolicy": self.host_network.then_some("ClusterFirstWithHostNet"),
            "serviceAccountName": self.service_account,
            "nodeSelector": label::plain(&self.node_selector),
            "tolerations": self.tolerations.iter().map(toleration).collect::<Value>(),
            "securityContext": {
                "runAsUser": self.user.map(|user| user.id),
                "runAsGroup": group,
                "fsGroup": group,
                "fsGroupChangePolicy": group.map(|_| "OnRootMismatch"),
                "supplementalGroups": self.groups.iter().map(|group| group.0).collect::<Value>(),
            },
        })
    }

    /// The pod's volumes and the container's mounts. A claim is listed once: twice, and the pod never starts.
    fn volumes(&self, report: &mut Report) -> (Vec<Value>, Vec<Value>) {
        let device = |path: &AbsolutePath| {
            let (path, host_path) = (path.clone(), Some(path.clone()));
            let (volume, config_map, secret, sub_path) = (None, None, None, None);
            let value = Mount { path, host_path, volume, config_map, secret, sub_path, read_only: false };
            At { value, place: self.devices.place.clone() }
        };
        let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
        let (mut names, mut paths) = (BTreeMap::new(), BTreeSet::new());
        for mount in self.mounts.iter().cloned().chain(self.devices.iter().map(device)) {
            let Some(mut source) = mount.source(report) else { continue };
            if !paths.insert(mount.path.0.clone()) {
                report.error(&mount.place, format!("has the path {} twice", mount.path.0));
            }
            let same = if source.is_null() { mount.path.0.clone() } else { source.to_string() };
            let name = names.entry(same).or_insert_with(|| {
                let name = format!("mount-{}", volumes.len() + 1);
                patch(&mut source, &json!({ "name": name }));
                volumes.push(source);
                name
            });
            let read_only = mount.read_only.then_some(true);
            mounts.push(compact(json!({
                "name": name, "mountPath": mount.path, "subPath": mount.sub_path, "readOnly": read_only,
            })));
        }
        (volumes, mounts)
    }
}
