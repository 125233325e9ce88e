use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::{Site, pod_label, unused};
use crate::Name;
use crate::apps::draft::{Draft, Namespaced};
use crate::apps::field::{ObjectName, OrTable, Port, PortName, PortRef};
use crate::apps::pool::ADDRESS_ANNOTATION;
use crate::label::{self, Labels};
use crate::read::{At, Int, Report, block, choice};

choice! {
    pub enum Type {
        ClusterIp = "ClusterIP",
        NodePort = "NodePort",
        LoadBalancer = "LoadBalancer",
        Headless = "Headless",
        ExternalName = "ExternalName",
    }
}

type NodePort = Int<30000, 32767>;

block! {
    pub struct ServicePort {
        /// The Service's port.
        port: Port,
        /// The pods' port. Default: the same.
        target_port: Option<PortRef>,
        /// The port on every node. Default: a free one.
        node_port: At<Option<NodePort>>,
        /// Default, where there are several: protocol and number, such as `udp-53`.
        name: Option<PortName>,
    }

    pub struct Service includes common: Namespaced {
        /// Who can reach it: the cluster, a port of each node, or your network.
        r#type: Type = "ClusterIP",
        /// The workload whose pods it selects. Default: the one of the same name.
        workload: At<Option<Name>>,
        /// The labels of the pods that it selects, in place of `workload`.
        selector: At<Option<Labels>>,
        /// Its one port.
        port: At<Option<Port>>,
        /// The pods' port for `port`. Default: the same.
        target_port: At<Option<PortRef>>,
        /// The port on every node for `port`. Default: a free one.
        node_port: At<Option<NodePort>>,
        /// Its ports, if there are several.
        ports: At<Vec<OrTable<Port, ServicePort>>>,
        /// A fixed address: on your network for a LoadBalancer, otherwise in the service range.
        ip: At<Option<Ipv4Addr>>,
        /// The host name that an ExternalName stands for.
        external_name: At<Option<ObjectName>>,
        /// Lets pods see their clients' addresses, by sending traffic only to nodes that run one.
        keep_client_address: At<Option<bool>>,
    }
}

impl Service {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let is_broken = report.is_broken(&["service", site.key.as_str()]);
        let name = self.common.naming.short_name(site.key, 63, site.place, report);
        if name.starts_with(|c: char| c.is_ascii_digit()) {
            report.error(site.place, "a Service's name must start with a letter");
        }
        if is_broken {
            return None;
        }
        let is_alias = self.r#type == Type::ExternalName;
        unused(&self.external_name, is_alias, "the type ExternalName", report);
        unused(&self.workload, !is_alias && self.selector.is_none(), "a Service with pods and no `selector`", report);
        unused(&self.selector, !is_alias, "a Service with pods", report);
        unused(&self.keep_client_address, self.is_outward(), "a NodePort or a LoadBalancer", report);
        unused(&self.ip, !is_alias && self.r#type != Type::Headless, "a type that has an address", report);
        if is_alias && self.external_name.is_none() {
            report.error(&self.external_name.place, "is required for this type");
        }
        let (outer_ip, inner_ip) = if self.r#type == Type::LoadBalancer { (*self.ip, None) } else { (None, *self.ip) };
        let range = site.scope.lab.cluster.service_cidr;
        if inner_ip.is_some_and(|ip| !range.contains(&ip)) {
            let cause =
                format!("is outside the service range {range}; for your own network, set the type LoadBalancer");
            report.error(&self.ip.place, cause);
        }
        let (kind, cluster_ip) = match self.r#type {
            Type::Headless => (Type::ClusterIp, json!("None")),
            kind => (kind, json!(inner_ip)),
        };
        let fields = json!({
            "metadata": { "annotations": outer_ip.map_or(json!({}), |ip| json!({ ADDRESS_ANNOTATION: ip })) },
            "spec": {
                "type": kind.as_str(),
                "clusterIP": cluster_ip,
                "externalName": *self.external_name,
                "externalTrafficPolicy": (*self.keep_client_address == Some(true)).then_some("Local"),
                "ports": self.all_ports(report),
                "selector": if is_alias { None } else { self.selector(&name, site, report) },
            },
        });
        Some(site.draft(&self.common.control, vec![self.common.object(site.key, ("v1", "Service"), fields)]))
    }

    fn is_outward(&self) -> bool {
        matches!(self.r#type, Type::NodePort | Type::LoadBalancer)
    }

    fn selector(&self, name: &str, site: &Site<'_>, report: &mut Report) -> Option<Value> {
        if let Some(labels) = &*self.selector {
            return Some(json!(label::plain(labels)));
        }
        let namespace = self.common.namespace.as_str();
        let wanted = self.workload.as_ref().map_or(name, Name::as_str);
        let by_key = || site.scope.workload_name(namespace, site.key.as_str()).filter(|_| self.workload.is_none());
        match site.scope.workload_name(namespace, wanted).or_else(by_key) {
            Some(workload) => Some(json!(pod_label(&workload))),
            None if report.is_broken(&["workload", wanted]) => None,
            None => {
                let place = if self.workload.is_some() { &self.workload.place } else { site.place };
                let hint = "set `workload` or `selector`";
                report.refuse(place, format!("selects nothing: namespace {namespace} has no workload {wanted}; {hint}"))
            }
        }
    }

    fn all_ports(&self, report: &mut Report) -> Vec<Value> {
        unused(&self.target_port, self.port.is_some(), "`port`; in `ports`, each has its own", report);
        unused(&self.node_port, self.port.is_some(), "`port`; in `ports`, each has its own", report);
        let (target_port, node_port) = (self.target_port.value.clone(), self.node_port.clone());
        let one = self.port.map(|port| ServicePort { port, target_port, node_port, name: None });
        let more = self.ports.iter().map(|port| match port {
            OrTable::Table(port) => port.clone(),
            OrTable::Short(port) => {
                let node_port = At { value: None, place: self.ports.place.clone() };
                ServicePort { port: *port, target_port: None, node_port, name: None }
            }
        });
        let ports: Vec<_> = one.into_iter().chain(more).collect();
        if ports.is_empty() && !matches!(self.r#type, Type::Headless | Type::ExternalName) {
            report.error(&self.port.place, "is required, or `ports`");
        }
        let mut seen = BTreeSet::new();
        let to_json = |it: &ServicePort| {
            unused(&it.node_port, self.is_outward(), "a NodePort or a LoadBalancer", report);
            let (number, protocol) = (it.port.number, it.port.protocol.as_str());
            if !seen.insert((number, protocol)) {
                report.error(&self.ports.place, format!("has {number}/{protocol} twice"));
            }
            let derived = || (ports.len() > 1).then(|| format!("{}-{number}", protocol.to_lowercase()));
            json!({
                "name": it.name.clone().map(|name| name.0).or_else(derived),
                "port": number,
                "protocol": protocol,
                "targetPort": it.target_port.clone().map_or(number.into(), |port| port.0),
                "nodePort": it.node_port.map(|port| port.0),
            })
        };
        ports.iter().map(to_json).collect()
    }
}
