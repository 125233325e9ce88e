use serde_json::json;

use super::{Site, unused};
use crate::Name;
use crate::apps::draft::{Body, Control, Draft, Feature};
use crate::apps::field::{ObjectName, Port, PortRef};
use crate::apps::object::compact;
use crate::label::{self, Labels};
use crate::read::{At, Report, block, choice};

choice! {
    pub enum Kind {
        Namespace = "Namespace",
        Service = "Service",
        Secret = "Secret",
        ConfigMap = "ConfigMap",
        Claim = "PersistentVolumeClaim",
        StorageClass = "StorageClass",
        IngressClass = "IngressClass",
    }
}

block! {
    pub struct External includes control: Control {
        /// What it is. Name the block that makes it in `needs`, and its users come after that block.
        kind: Kind,
        /// Default: the block's key.
        name: Option<ObjectName>,
        /// Where it is. For an IngressClass, where its controller runs. Default: `default`, or anywhere.
        namespace: Option<Name>,
        /// A Service's port.
        port: At<Option<Port>>,
        /// The port of a Service's pods, for the allow rules. Default: `port`.
        target_port: At<Option<PortRef>>,
        /// The labels of a Service's pods, for the allow rules. Default: every pod of the namespace.
        selector: At<Option<Labels>>,
        /// Whether a class is the cluster's default.
        default: At<Option<bool>>,
    }
}

impl External {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let is_service = self.kind == Kind::Service;
        unused(&self.port, is_service, "a Service", report);
        unused(&self.target_port, self.port.is_some(), "a Service with a `port`", report);
        unused(&self.selector, is_service, "a Service", report);
        unused(&self.default, matches!(self.kind, Kind::StorageClass | Kind::IngressClass), "a class", report);
        let (version, default) = match self.kind {
            Kind::StorageClass => ("storage.k8s.io/v1", Some(Feature::StorageClass(None))),
            Kind::IngressClass => ("networking.k8s.io/v1", Some(Feature::IngressClass(None))),
            _ => ("v1", None),
        };
        let port = |port: Port| json!({ "port": port.number, "protocol": port.protocol.as_str(), "targetPort": *self.target_port });
        let name = self.name.as_ref().map_or(site.key.as_str(), |name| &name.0);
        let object = compact(json!({
            "apiVersion": version,
            "kind": self.kind.as_str(),
            "metadata": { "name": name, "namespace": self.namespace },
            "spec": { "ports": [self.port.map(port)], "selector": self.selector.as_ref().map(label::plain) },
        }));
        let provides = default.filter(|_| *self.default == Some(true)).into_iter().collect();
        Some(Draft { body: Body::External, provides, ..site.draft(&self.control, vec![object]) })
    }
}
