//! The allow rules that a lab implies under default deny, and a note of what stays blocked.
//!
//! Each rule is an object of the block that gives rise to it, and so comes and goes with that block.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::BlockId;
use super::blocks::{Scope, Workload, in_namespace, network_policy, pod_label, pods_in, rule};
use super::draft::{Draft, Feature};
use super::index::{self, Found, Index};
use super::object::{Labels, at, backends, containers, ingress_class, items, labels, pod_uses, service_port, text};
use super::order::Implied;
use crate::read::{At, Report};

/// How many names a note lists.
const MAX_NAMED: usize = 6;

#[derive(Default)]
pub struct Rules {
    pub policies: BTreeMap<BlockId, Vec<Value>>,
    pub implied: Implied,
    pub notes: Vec<String>,
}

pub fn derive(drafts: &[Draft], scope: &Scope<'_>, report: &mut Report) -> Rules {
    let index = Index::new(drafts);
    let mut rules = Rules::default();
    let mut shut_in = Vec::new();
    for found in index::all(drafts).filter(|found| !found.is_external()) {
        let mut policies = Vec::new();
        if let Some(block) =
            scope.blocks.workload.get(found.draft.id.key()).filter(|_| found.draft.id.kind() == "workload")
        {
            let services = services_of(found, block, &index, report);
            for service in &services {
                // What it calls starts first.
                let selector = labels(&service.object.value, "/spec/selector");
                let before = index.selected(service.namespace(), &selector).chain([*service]);
                rules.implied.extend(before.map(|it| (found.draft.id.clone(), it.draft.id.clone())));
            }
            policies = of_workload(found, block, &services, scope, &index, report);
            if index.denies(found.namespace())
                && !block.host_network
                && block.egress.iter().all(|it| it.service().is_some())
            {
                shut_in.push(found.draft.id.to_string());
            }
        }
        if index.denies(found.namespace()) {
            policies.extend(of_ingress(found, &index).into_iter().chain(from_outside(found)));
        }
        if !policies.is_empty() {
            rules.policies.entry(found.draft.id.clone()).or_default().extend(policies);
        }
    }
    rules.notes = notes(drafts, &index, &shut_in);
    rules
}

/// The Services that a workload refers to: itself, in `egress`, or through a ConfigMap that it uses.
fn services_of<'a>(workload: Found<'a>, block: &Workload, index: &Index<'a>, report: &mut Report) -> Vec<Found<'a>> {
    let used = workload.pod_template().map(pod_uses).unwrap_or_default();
    let config_maps = used.iter().filter(|used| used.kind == "ConfigMap");
    let config_maps = config_maps.filter_map(|used| index.builtin("ConfigMap", workload.namespace(), used.name));
    let references = config_maps.chain([workload]).flat_map(|it| &it.draft.references);
    let references = references.filter(|id| matches!(id.kind(), "service" | "external"));
    let service = |id: &BlockId| index::objects(index.drafts.get(id)?).find(|it| it.object.identity.is("Service"));
    let mut services: BTreeMap<_, _> = references.filter_map(|id| service(id)).map(|it| (&it.draft.id, it)).collect();
    for At { value, place } in &block.egress {
        let Some(id) = value.service() else { continue };
        match service(id) {
            Some(found) => drop(services.insert(&found.draft.id, found)),
            None if report.is_broken(&[id.kind(), id.key()]) => {}
            None => report.error(place, format!("names {id}, which is no Service of this lab")),
        }
    }
    // An alias has no pods, and what it stands for has no known address.
    services.into_values().filter(|it| text(&it.object.value, "/spec/type") != "ExternalName").collect()
}

fn of_workload(
    workload: Found<'_>,
    block: &Workload,
    services: &[Found<'_>],
    scope: &Scope<'_>,
    index: &Index<'_>,
    report: &mut Report,
) -> Vec<Value> {
    let (namespace, name) = (workload.namespace(), workload.name());
    let own = pod_label(name);
    let peers = block.egress.iter().filter(|peer| peer.service().is_none());
    let mut egress: Vec<_> = peers.filter_map(|peer| peer.rule("to", Vec::new(), scope, report)).collect();
    let mut policies = Vec::new();
    for service in services {
        let ports = pod_ports(items(&service.object.value, "/spec/ports"));
        egress.push(rule("to", Some(pods_in(service.namespace(), &selector(service))), ports.clone()));
        if index.denies(service.namespace()) {
            let from = rule("from", Some(pods_in(namespace, &own)), ports);
            policies.push(inbound(service, &format!("from.{name}.{namespace}"), from));
        }
    }
    if index.denies(namespace) && !egress.is_empty() {
        policies.push(network_policy(namespace, &format!("allow.{name}.egress"), &own, None, Some(egress.into())));
    }
    policies
}

fn of_ingress(ingress: Found<'_>, index: &Index<'_>) -> Vec<Value> {
    if !ingress.object.identity.is("Ingress") {
        return Vec::new();
    }
    let controller = index.provider(&Feature::IngressClass(ingress_class(&ingress.object.value)));
    let controller = controller.and_then(|draft| match draft.release() {
        Some(release) => Some(release.namespace.as_str()),
        None if draft.id.kind() == "external" => at(&draft.objects.first()?.value, "/metadata/namespace").as_str(),
        None => None,
    });
    let mut ports = BTreeMap::<_, (Found<'_>, Vec<Value>)>::new();
    for (name, wanted) in backends(&ingress.object.value) {
        let Some(service) = index.builtin("Service", ingress.namespace(), name) else { continue };
        // An external Service may leave its port unsaid.
        let port = service_port(&service.object.value, wanted).cloned().unwrap_or_else(|| json!({ "port": wanted }));
        if service.is_external() || !selector(&service).is_empty() {
            ports.entry(name).or_insert((service, Vec::new())).1.push(port);
        }
    }
    let policy = |(service, ports): (Found<'_>, Vec<Value>)| {
        // A controller that the lab does not know may run anywhere.
        let from = rule("from", controller.map(in_namespace), pod_ports(&ports));
        inbound(&service, &format!("from-ingress.{}", ingress.name()), from)
    };
    ports.into_values().map(policy).collect()
}

/// For what is opened to the nodes' network. Such traffic may arrive with a node's address, so no source is ruled out.
fn from_outside(found: Found<'_>) -> Option<Value> {
    let object = &found.object.value;
    if let Some(pod) = found.pod_template() {
        let ports = containers(pod).flat_map(|it| items(it, "/ports")).filter(|it| !at(it, "/hostPort").is_null());
        let ports: Vec<_> =
            ports.map(|it| json!({ "port": at(it, "/containerPort"), "protocol": protocol(it) })).collect();
        let (name, own) = (format!("allow.{}.host-ports", found.name()), labels(pod, "/metadata/labels"));
        let policy =
            |ports| network_policy(found.namespace(), &name, &own, Some(json!([rule("from", None, ports)])), None);
        return (!ports.is_empty() && !own.is_empty()).then(|| policy(ports));
    }
    let is_open =
        found.object.identity.is("Service") && matches!(text(object, "/spec/type"), "LoadBalancer" | "NodePort");
    let from = || rule("from", None, pod_ports(items(object, "/spec/ports")));
    (is_open && !selector(&found).is_empty()).then(|| inbound(&found, "from-outside", from()))
}

fn selector(service: &Found<'_>) -> Labels {
    labels(&service.object.value, "/spec/selector")
}

fn inbound(service: &Found<'_>, suffix: &str, rule: Value) -> Value {
    let name = format!("allow.{}.{suffix}", service.name());
    network_policy(service.namespace(), &name, &selector(service), Some(json!([rule])), None)
}

fn protocol(port: &Value) -> &str {
    at(port, "/protocol").as_str().unwrap_or("TCP")
}

/// A policy sees a packet after the Service has turned it to a pod's port.
fn pod_ports(ports: &[Value]) -> Vec<Value> {
    let mut seen = BTreeSet::new();
    let target =
        |it: &Value| json!({ "port": it.get("targetPort").unwrap_or(at(it, "/port")), "protocol": protocol(it) });
    ports.iter().map(target).filter(|port| seen.insert(port.to_string())).collect()
}

fn notes(drafts: &[Draft], index: &Index<'_>, shut_in: &[String]) -> Vec<String> {
    let namespaces = index::all(drafts).filter(|it| it.object.identity.is("Namespace") && index.denies(it.name()));
    let namespaces: Vec<_> = namespaces.map(|it| it.name().to_owned()).collect();
    let is_closed = |draft: &&Draft| {
        let has_own_pods = |it: Found<'_>| it.pod_template().is_some() || it.object.identity.is_custom();
        draft.release().is_some_and(|release| index.denies(release.namespace.as_str()))
            || draft.id.kind() != "workload"
                && index::objects(draft).any(|it| has_own_pods(it) && index.denies(it.namespace()))
    };
    let unknown: Vec<_> = drafts.iter().filter(is_closed).map(|draft| draft.id.to_string()).collect();
    let notes = [
        some(&namespaces).map(|names| {
            format!(
                "Default deny in {names} allows DNS, an Ingress, load balancer or node port to its Service, a workload to \
                 the Services that it refers to, and what `egress` and policies add. All else is blocked, in and out, \
                 within a namespace too."
            )
        }),
        some(shut_in).map(|names| {
            format!("With no `egress`, {names} cannot reach the internet, your network or the Kubernetes API.")
        }),
        some(&unknown).map(|names| {
            format!(
                "The pods of {names} get no way out but DNS, not even to each other or the Kubernetes API, unless a \
                 [network_policy] gives one."
            )
        }),
    ];
    notes.into_iter().flatten().collect()
}

fn some(names: &[String]) -> Option<String> {
    let shown = names.iter().take(MAX_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => None,
        count if count > MAX_NAMED => Some(format!("{shown} and {} more", count - MAX_NAMED)),
        _ => Some(shown),
    }
}
