use serde_json::json;

use super::{Site, network_policy, pods_in};
use crate::apps::BlockId;
use crate::apps::draft::{Control, Draft, Naming};
use crate::apps::field::Amounts;
use crate::apps::object::Labels;
use crate::read::{At, Place, Report, block};

pub const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

block! {
    pub struct Namespace includes naming: Naming, control: Control {
        /// Blocks all traffic of its pods but DNS, what the lab implies, and what policies allow.
        default_deny: At<bool> = true,
        /// The most that its pods may ask for together, such as `{ cpu = 4, memory = "8GiB", pods = 20 }`.
        quota: Amounts,
    }
}

impl Namespace {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let name = self.naming.short_name(site.key, 63, site.place, report);
        let mut objects = vec![self.naming.object(site.key, ("v1", "Namespace"), None, json!({}))];
        if !self.quota.0.is_empty() {
            let metadata = json!({ "name": "quota", "namespace": name });
            let spec = json!({ "hard": self.quota });
            objects.push(json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec }));
        }
        if *self.default_deny && name == "kube-system" {
            report.error(&self.default_deny.place, "must be false here, or the cluster's DNS would be cut off");
        } else if *self.default_deny {
            let dns = pods_in("kube-system", &Labels::from([("k8s-app".into(), "kube-dns".into())]));
            let ports = json!([{ "port": 53, "protocol": "UDP" }, { "port": 53, "protocol": "TCP" }]);
            let all = Labels::new();
            // The way to DNS is open before the rest closes.
            objects.push(network_policy(
                &name,
                "allow-dns",
                &all,
                None,
                Some(json!([{ "to": [dns], "ports": ports }])),
            ));
            objects.push(network_policy(&name, "default-deny", &all, Some(json!([])), Some(json!([]))));
        }
        Some(site.draft(&self.control, objects))
    }
}

/// The namespace of a release, where the lab does not declare it.
pub fn implied_namespace(id: BlockId, name: &str, place: &Place) -> Draft {
    Draft::implied(id, place, vec![json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })])
}
