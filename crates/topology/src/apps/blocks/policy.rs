use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Scope, Site, pod_label, unused};
use crate::Name;
use crate::apps::draft::{Draft, Namespaced};
use crate::apps::field::{OrTable, Port};
use crate::apps::object::{self, compact};
use crate::apps::{BlockId, patch};
use crate::label::{self, Labels};
use crate::read::{At, Report, block, text_field};

const PRIVATE: [Ipv4Net; 4] = [
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
];
const LINK_LOCAL: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16);
const EVERYWHERE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0);
const API_PORT: &str = "6443";

/// One end of some traffic, with a port after a colon if only that one is meant.
#[derive(Debug, Clone)]
pub struct Peer {
    pub target: Target,
    pub port: Option<Port>,
}

#[derive(Debug, Clone)]
pub enum Target {
    Any,
    Internet,
    Lan,
    Cluster,
    Range(Ipv4Net),
    Namespace(Name),
    Workload(Name),
    /// A `service` or `external` block.
    Service(BlockId),
}

impl FromStr for Peer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "it is internet, lan, cluster, api, any, an address or subnet, namespace.NAME, \
                             workload.KEY or, in a workload's egress, service.KEY; a port may follow, as in lan:1883";
        let text = text.to_ascii_lowercase();
        if text == "api" {
            // The addresses of the control planes are not known yet, and change.
            return Ok(Self { target: Target::Range(EVERYWHERE), port: Some(API_PORT.parse()?) });
        }
        let (name, port) = text.split_once(':').map_or((text.as_str(), None), |(name, port)| (name, Some(port)));
        let key = |key: &str| key.parse::<Name>().map_err(|_| FORMS);
        let target = match (name, name.split_once('.')) {
            ("any", _) => Target::Any,
            ("internet", _) => Target::Internet,
            ("lan", _) => Target::Lan,
            ("cluster", _) => Target::Cluster,
            (_, Some(("namespace", name))) => Target::Namespace(key(name)?),
            (_, Some(("workload", name))) => Target::Workload(key(name)?),
            (_, Some((kind @ ("service" | "external"), name))) if port.is_none() => {
                Target::Service(BlockId::new(kind, key(name)?))
            }
            _ => {
                let range = name.parse::<Ipv4Net>().or_else(|_| name.parse::<Ipv4Addr>().map(Ipv4Net::from));
                Target::Range(range.map_err(|_| FORMS)?.trunc())
            }
        };
        Ok(Self { target, port: port.map(|port| port.parse().map_err(|_| FORMS)).transpose()? })
    }
}

text_field!(Peer, { "title": "peer" });

impl Peer {
    pub fn service(&self) -> Option<&BlockId> {
        if let Target::Service(id) = &self.target { Some(id) } else { None }
    }
}

impl At<Peer> {
    /// A policy's rule for this peer, under `side`: `from` or `to`. `ports` apply unless the peer has its own.
    pub fn rule(&self, side: &str, ports: Vec<Value>, scope: &Scope<'_>, report: &mut Report) -> Option<Value> {
        let cluster = [scope.lab.cluster.pod_cidr, scope.lab.cluster.service_cidr];
        let block = |range: Ipv4Net, except: &[Ipv4Net]| {
            let except: Vec<_> =
                Ipv4Net::aggregate(&except.to_vec()).into_iter().filter(|it| range.contains(it)).collect();
            (!except.contains(&range)).then(|| compact(json!({ "ipBlock": { "cidr": range, "except": except } })))
        };
        let peers = match &self.target {
            Target::Any => Vec::new(),
            Target::Internet => {
                block(EVERYWHERE, &[&PRIVATE[..], &[LINK_LOCAL], &cluster].concat()).into_iter().collect()
            }
            Target::Lan => PRIVATE.into_iter().filter_map(|range| block(range, &cluster)).collect(),
            Target::Range(range) => block(*range, &[]).into_iter().collect(),
            Target::Cluster => vec![json!({ "namespaceSelector": {} })],
            Target::Namespace(name) => vec![in_namespace(name.as_str())],
            Target::Workload(key) => match scope.blocks.workload.get(key) {
                Some(it) => vec![pods_in(it.common.namespace.as_str(), &pod_label(&it.common.naming.name(key)))],
                None if report.is_broken(&["workload", key.as_str()]) => return None,
                None => return report.refuse(&self.place, format!("names workload.{key}, which is not declared")),
            },
            Target::Service(_) => return report.refuse(&self.place, "selects pods, not Services; use workload.KEY"),
        };
        Some(rule(side, peers, self.port.map_or(ports, |port| vec![port.to_json()])))
    }
}

/// No peers is anyone, and no ports is all of them.
pub fn rule(side: &str, peers: impl IntoIterator<Item = Value>, ports: Vec<Value>) -> Value {
    let lists = [(side, peers.into_iter().collect()), ("ports", ports)];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key, Value::from(list))).collect()
}

fn selector(labels: &object::Labels) -> Value {
    if labels.is_empty() { json!({}) } else { json!({ "matchLabels": labels }) }
}

/// A policy's peer: every pod of a namespace.
pub fn in_namespace(namespace: &str) -> Value {
    json!({ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } } })
}

/// A policy's peer: the pods of a namespace that have these labels.
pub fn pods_in(namespace: &str, labels: &object::Labels) -> Value {
    let mut peer = in_namespace(namespace);
    patch(&mut peer, &json!({ "podSelector": selector(labels) }));
    peer
}

/// A direction with no list of rules is left alone, and one with an empty list is closed.
pub fn network_policy(
    namespace: &str,
    name: &str,
    pods: &object::Labels,
    ingress: Option<Value>,
    egress: Option<Value>,
) -> Value {
    let types = [ingress.as_ref().map(|_| "Ingress"), egress.as_ref().map(|_| "Egress")];
    let mut spec = json!({ "podSelector": selector(pods), "policyTypes": types.iter().flatten().collect::<Vec<_>>() });
    for (direction, rules) in [("ingress", ingress), ("egress", egress)] {
        // The API server drops an empty list.
        if let Some(rules) = rules.filter(|rules| *rules != json!([])) {
            patch(&mut spec, &json!({ direction: rules }));
        }
    }
    let metadata = json!({ "name": name, "namespace": namespace });
    json!({ "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec })
}

block! {
    pub struct Pods {
        /// Default: the policy's own.
        namespace: Option<Name>,
        /// Their labels. Default: every pod of that namespace.
        pod_selector: Labels,
    }

    pub struct Inbound {
        /// Who may connect. Default: anyone.
        from: Option<Vec<OrTable<At<Peer>, Pods>>>,
        /// To which ports of the pods. Default: all.
        ports: Option<Vec<Port>>,
    }

    pub struct Outbound {
        /// Where they may connect. Default: anywhere.
        to: Option<Vec<OrTable<At<Peer>, Pods>>>,
        /// To which ports. Default: all.
        ports: Option<Vec<Port>>,
    }

    pub struct NetworkPolicy includes common: Namespaced {
        /// The workload whose pods it is for, in place of `pod_selector`.
        workload: At<Option<Name>>,
        /// The labels of the pods that it is for. Default: every pod of the namespace.
        pod_selector: At<Option<Labels>>,
        /// What may come in. Given, even as `[]`, it blocks what no policy allows.
        ingress: Option<Vec<Inbound>>,
        /// What may go out. Given, even as `[]`, it blocks what no policy allows.
        egress: Option<Vec<Outbound>>,
    }
}

type Peers = Option<Vec<OrTable<At<Peer>, Pods>>>;

impl NetworkPolicy {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        if report.is_broken(&["network_policy", site.key.as_str()]) {
            return None;
        } else if self.ingress.is_none() && self.egress.is_none() {
            return report.refuse(site.place, "needs `ingress` or `egress`");
        }
        unused(&self.workload, self.pod_selector.is_none(), "a policy with no `pod_selector`", report);
        let namespace = self.common.namespace.as_str();
        let pods = match &*self.workload {
            None => self.pod_selector.as_ref().map(label::plain).unwrap_or_default(),
            Some(typed) => match site.scope.workload_name(namespace, typed.as_str()) {
                Some(name) => pod_label(&name),
                None if report.is_broken(&["workload", typed.as_str()]) => return None,
                None => return report.refuse(&self.workload.place, format!("is not in namespace {namespace}")),
            },
        };
        let ingress = self.ingress.as_ref().map(|all| {
            all.iter().flat_map(|it| self.rules("from", &it.from, it.ports.as_deref(), site, report)).collect()
        });
        let egress = self
            .egress
            .as_ref()
            .map(|all| all.iter().flat_map(|it| self.rules("to", &it.to, it.ports.as_deref(), site, report)).collect());
        let mut object = self.common.object(site.key, ("networking.k8s.io/v1", "NetworkPolicy"), json!({}));
        patch(&mut object, &network_policy(namespace, &self.common.naming.name(site.key), &pods, ingress, egress));
        Some(site.draft(&self.common.control, vec![object]))
    }

    fn rules(
        &self,
        side: &str,
        peers: &Peers,
        ports: Option<&[Port]>,
        site: &Site<'_>,
        report: &mut Report,
    ) -> Vec<Value> {
        // To Kubernetes an empty list means everything, which is not how it reads.
        if peers.as_ref().is_some_and(Vec::is_empty) || ports.is_some_and(<[Port]>::is_empty) {
            report.error(site.place, format!("has a rule with an empty `{side}` or `ports`; leave it out to mean all"));
        }
        let ports: Vec<_> = ports.unwrap_or_default().iter().map(|port| port.to_json()).collect();
        let Some(peers) = peers else { return vec![rule(side, Vec::new(), ports)] };
        let to_rule = |peer: &OrTable<At<Peer>, Pods>| match peer {
            OrTable::Short(peer) => peer.rule(side, ports.clone(), site.scope, report),
            OrTable::Table(pods) => {
                let namespace = pods.namespace.as_ref().unwrap_or(&self.common.namespace);
                Some(rule(side, vec![pods_in(namespace.as_str(), &label::plain(&pods.pod_selector))], ports.clone()))
            }
        };
        peers.iter().filter_map(to_rule).collect()
    }
}
