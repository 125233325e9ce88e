use std::str::FromStr;

use serde_json::{Value, json};

use super::Site;
use crate::Name;
use crate::apps::draft::{Draft, Namespaced};
use crate::apps::field::{AbsolutePath, ObjectName, PortRef};
use crate::label::is_dns_name;
use crate::read::{At, Report, block, text_field};

#[derive(Debug, Clone)]
pub struct Host(String);

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let host = text.to_ascii_lowercase();
        let valid = is_dns_name(host.strip_prefix("*.").unwrap_or(&host)) && host.parse::<std::net::IpAddr>().is_err();
        valid.then_some(Self(host)).ok_or("it is a host name, such as shop.example.org, with no scheme, port or path")
    }
}

text_field!(Host, { "title": "host name", "pattern": r"^(\*\.)?[A-Za-z0-9.-]+$" });

block! {
    pub struct Route {
        /// The requests whose path starts with this.
        path: AbsolutePath = "/",
        /// The name of a Service in the same namespace. Default: the Ingress's name.
        service: Option<Name>,
        /// Its port. Default: the only one of a `[service]` block.
        service_port: At<Option<PortRef>>,
    }

    pub struct Ingress includes route: Route, common: Namespaced {
        /// The host name that it answers for.
        host: Host,
        /// More paths of that host.
        routes: Vec<Route>,
        /// The ingress class. Default: the cluster's default.
        class: Option<ObjectName>,
        /// Serves HTTPS, with the controller's own certificate unless `tls_secret` or `issuer` gives one.
        tls: bool = false,
        /// The Secret that has the certificate. Default with `issuer`: `NAME-tls`.
        tls_secret: Option<ObjectName>,
        /// A ClusterIssuer of cert-manager, which then gets and renews the certificate.
        issuer: Option<ObjectName>,
    }
}

impl Ingress {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        if report.is_broken(&["ingress", site.key.as_str()]) {
            return None;
        }
        let name = self.common.naming.name(site.key);
        let routes = std::iter::once(&self.route).chain(&self.routes);
        let paths: Vec<_> = routes.filter_map(|route| self.path(route, &name, site, report)).collect();
        let issued = || self.issuer.as_ref().map(|_| format!("{name}-tls"));
        let secret = self.tls_secret.clone().map(|name| name.0).or_else(issued);
        let tls = (self.tls || secret.is_some()).then(|| json!({ "hosts": [self.host.0], "secretName": secret }));
        let issuer = self.issuer.as_ref().map_or(json!({}), |name| json!({ "cert-manager.io/cluster-issuer": name }));
        let fields = json!({
            "metadata": { "annotations": issuer },
            "spec": {
                "ingressClassName": self.class,
                "rules": [{ "host": self.host.0, "http": { "paths": paths } }],
                "tls": [tls],
            },
        });
        let object = self.common.object(site.key, ("networking.k8s.io/v1", "Ingress"), fields);
        Some(site.draft(&self.common.control, vec![object]))
    }

    fn path(&self, route: &Route, ingress: &str, site: &Site<'_>, report: &mut Report) -> Option<Value> {
        let service = route.service.as_ref().map_or(ingress, Name::as_str);
        let only_port = || {
            let block = site.scope.blocks.service.get(service).filter(|block| block.ports.is_empty())?;
            block.port.map(|port| Value::from(port.number))
        };
        let port = match route.service_port.as_ref().map(|port| port.0.clone()).or_else(only_port) {
            Some(Value::String(name)) => json!({ "name": name }),
            Some(number) => json!({ "number": number }),
            None if report.is_broken(&["service", service]) => return None,
            None => {
                let cause = format!("is required, since there is no [service.{service}] with just one `port`");
                return report.refuse(&route.service_port.place, cause);
            }
        };
        let backend = json!({ "service": { "name": service, "port": port } });
        Some(json!({ "path": route.path, "pathType": "Prefix", "backend": backend }))
    }
}
