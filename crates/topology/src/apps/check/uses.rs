//! What objects use: it must exist, and is applied first.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::apps::blocks::BUILT_IN_NAMESPACES;
use crate::apps::draft::{Body, Draft, Feature, Role, Warning};
use crate::apps::index::{self, Found, Index};
use crate::apps::object::{Identity, at, backends, ingress_class, items, labels, plain, pod_uses, service_port, text};
use crate::apps::order::Implied;
use crate::read::Report;

const KEYS: &[&str] = &["env", "env_from", "mounts", "service", "routes", "tls_secret"];

pub struct Uses<'a> {
    index: &'a Index<'a>,
    /// The Secrets that cert-manager will make, and the blocks that ask for them.
    issued: BTreeMap<Identity, &'a Draft>,
    /// The `[network_policy]` blocks of each namespace that are for all its pods, or for pods that are not known.
    policies: BTreeMap<&'a str, Vec<&'a Draft>>,
    /// A block that could not be read may hold what seems to be missing.
    is_incomplete: bool,
    pub implied: Implied,
}

impl<'a> Uses<'a> {
    pub fn new(drafts: &'a [Draft], index: &'a Index<'a>, report: &Report) -> Self {
        let mut issued = BTreeMap::new();
        for found in index::all(drafts) {
            let (identity, object) = (&found.object.identity, &found.object.value);
            let names = if identity.group == "cert-manager.io" && identity.kind == "Certificate" {
                vec![text(object, "/spec/secretName")]
            } else if identity.is("Ingress") && has_issuer(object) {
                items(object, "/spec/tls").iter().map(|tls| text(tls, "/secretName")).collect()
            } else {
                continue;
            };
            issued.extend(
                names.into_iter().map(|name| (Identity::builtin("Secret", found.namespace(), name), found.draft)),
            );
        }
        let is_incomplete = ["manifest", "external"].iter().any(|kind| report.is_broken(&[kind]));
        let mut policies = BTreeMap::<_, Vec<_>>::new();
        let mut implied = Implied::new();
        for found in index::all(drafts).filter(|it| it.draft.id.kind() == "network_policy") {
            let selector = labels(&found.object.value, "/spec/podSelector/matchLabels");
            let mut selected = index.selected(found.namespace(), &selector).peekable();
            if selected.peek().is_none() {
                policies.entry(found.namespace()).or_default().push(found.draft);
            }
            implied.extend(selected.map(|pods| (pods.draft.id.clone(), found.draft.id.clone())));
        }
        Self { index, issued, policies, is_incomplete, implied }
    }

    fn after(&mut self, draft: &Draft, other: &Draft) {
        if draft.id != other.id {
            self.implied.insert((draft.id.clone(), other.id.clone()));
        }
    }

    /// Whether something provides it.
    fn after_provider(&mut self, draft: &Draft, feature: &Feature) -> bool {
        self.index.provider(feature).map(|provider| self.after(draft, provider)).is_some()
    }

    fn after_storage(&mut self, draft: &Draft) {
        let index = self.index;
        index.storage_providers().for_each(|provider| self.after(draft, provider));
    }

    /// Pods may not get ready without what a `[network_policy]` of their namespace allows.
    fn after_policies(&mut self, draft: &Draft, namespace: &str) {
        let policies = self.policies.get(namespace).into_iter().flatten();
        self.implied.extend(policies.map(|policy| (draft.id.clone(), policy.id.clone())));
    }

    pub fn of_block(&mut self, draft: &Draft) {
        for role in &draft.uses {
            self.after_provider(draft, &Feature::Role(*role));
        }
        let Some(release) = draft.release() else { return };
        if let Some(namespace) = self.index.builtin("Namespace", "", release.namespace.as_str()) {
            self.after(draft, namespace.draft);
        }
        self.after_policies(draft, release.namespace.as_str());
        // What a chart uses is not known until it is rendered. A lab's own charts may use any of these.
        if draft.id.kind() != "addon" && draft.provides.is_empty() {
            self.after_storage(draft);
            self.after_provider(draft, &Feature::IngressClass(None));
        }
        let is_base = draft.provides.iter().any(|it| matches!(it, Feature::Role(_) | Feature::StorageClass(_)));
        if draft.id.kind() != "addon" && !is_base {
            self.after_provider(draft, &Feature::Role(Role::LoadBalancer));
        }
    }

    pub fn of_object(&mut self, found: Found<'a>, report: &mut Report) {
        let (identity, object) = (&found.object.identity, &found.object.value);
        if found.is_external() {
            return;
        }
        if !found.namespace().is_empty() {
            self.object(found, &Identity::builtin("Namespace", "", found.namespace()), report);
        }
        if found.pod_template().is_some() || identity.is_custom() {
            self.after_policies(found.draft, found.namespace());
        }
        if let Some(pod) = found.pod_template() {
            self.of_pod(found, pod, report);
        } else if identity.is("Ingress") {
            self.of_ingress(found, report);
        } else if identity.is("PersistentVolumeClaim") {
            self.of_claim(found, object, report);
        } else if identity.is("NetworkPolicy") {
            self.after_provider(found.draft, &Feature::Role(Role::PolicyEnforcer));
        } else if identity.is("Service") && text(object, "/spec/type") == "LoadBalancer" {
            let cause = "would wait for an address for ever; add metallb to `addons`";
            self.feature(found, &Feature::Role(Role::LoadBalancer), Warning::NoLoadBalancer, cause, report);
        } else if identity.is_custom() {
            self.of_custom_resource(found, report);
        }
    }

    fn feature(&mut self, user: Found<'a>, feature: &Feature, warning: Warning, cause: &str, report: &mut Report) {
        if !self.after_provider(user.draft, feature) {
            self.index.warn(user, warning, (&[], ""), cause, report);
        }
    }

    /// Reports it if it is missing.
    fn object(&mut self, user: Found<'a>, wanted: &Identity, report: &mut Report) -> Option<Found<'a>> {
        let found = self.index.get(wanted);
        if let Some(draft) = found.map(|found| found.draft).or_else(|| self.issued.get(wanted).copied()) {
            self.after(user.draft, draft);
            return found;
        }
        let (block, keys, is_built_in) = match wanted.kind.as_str() {
            "Namespace" => ("namespace", &["namespace"][..], BUILT_IN_NAMESPACES.contains(&wanted.name.as_str())),
            "ConfigMap" => ("config_map", KEYS, wanted.name == "kube-root-ca.crt"),
            "Secret" => ("secret", KEYS, false),
            "Service" => ("service", KEYS, false),
            _ => ("volume", KEYS, false),
        };
        if !is_built_in && !self.is_incomplete && !report.is_broken(&[block, &wanted.name]) {
            let hint = format!("declare it with [{block}.NAME], or with [external.NAME] if something else makes it");
            user.error((keys, &wanted.name), format!("names {wanted}, which the lab does not have; {hint}"), report);
        }
        None
    }

    fn of_pod(&mut self, user: Found<'a>, pod: &Value, report: &mut Report) {
        for used in pod_uses(pod) {
            let wanted = Identity::builtin(used.kind, user.namespace(), used.name);
            if used.is_optional && self.index.get(&wanted).is_none() {
                continue;
            }
            let source = self.object(user, &wanted, report);
            if let (Some(source), Some(key), false) = (source, used.key, used.is_optional)
                && !has_key(source, key)
                && !report.is_broken(&[source.draft.id.kind(), source.draft.id.key()])
            {
                user.error((KEYS, key), format!("names the key {key}, which {wanted} does not have"), report);
            }
        }
        // Charts and admission controllers make these too, so a missing one is no error.
        let account = self.index.builtin("ServiceAccount", user.namespace(), text(pod, "/spec/serviceAccountName"));
        if let Some(account) = account {
            self.after(user.draft, account.draft);
        }
        for claim in items(&user.object.value, "/spec/volumeClaimTemplates") {
            self.of_claim(user, claim, report);
        }
    }

    fn of_claim(&mut self, user: Found<'a>, claim: &Value, report: &mut Report) {
        let class = at(claim, "/spec/storageClassName").as_str();
        if let Some(volume) = self.index.builtin("PersistentVolume", "", text(claim, "/spec/volumeName")) {
            self.after(user.draft, volume.draft);
        } else if class != Some("") && at(claim, "/spec/volumeName").is_null() {
            let what = class.map_or("a default storage class".into(), |class| format!("the storage class {class}"));
            let cause =
                format!("needs {what}; add local-path or longhorn to `addons`, or name one with [external.NAME]");
            self.feature(
                user,
                &Feature::StorageClass(class.map(str::to_owned)),
                Warning::NoStorageClass,
                &cause,
                report,
            );
        }
    }

    fn of_ingress(&mut self, user: Found<'a>, report: &mut Report) {
        let ingress = &user.object.value;
        for (name, port) in backends(ingress) {
            let Some(service) = self.object(user, &Identity::builtin("Service", user.namespace(), name), report) else {
                continue;
            };
            let ports = items(&service.object.value, "/spec/ports");
            if !ports.is_empty() && service_port(&service.object.value, port).is_none() {
                let ports: Vec<_> = ports.iter().map(|port| plain(at(port, "/port"))).collect();
                let (port, service) = (plain(port), &service.object.identity);
                let cause = format!("names the port {port}, but {service} has only {}", ports.join(", "));
                user.error((&["service_port", "routes"], &port), cause, report);
            }
        }
        for name in items(ingress, "/spec/tls").iter().filter_map(|tls| at(tls, "/secretName").as_str()) {
            self.object(user, &Identity::builtin("Secret", user.namespace(), name), report);
        }
        if has_issuer(ingress) {
            let cause = "asks cert-manager for a certificate; add cert-manager to `addons`";
            self.feature(user, &Feature::ApiGroup("cert-manager.io".into()), Warning::UnknownKind, cause, report);
        }
        let class = ingress_class(ingress);
        let what =
            class.as_ref().map_or("a default ingress class".into(), |class| format!("the ingress class {class}"));
        let cause = format!("needs {what}; add traefik to `addons`, or name one with [external.NAME]");
        self.feature(user, &Feature::IngressClass(class), Warning::NoIngressController, &cause, report);
    }

    fn of_custom_resource(&mut self, user: Found<'a>, report: &mut Report) {
        let group = &user.object.identity.group;
        let is_provided = self.after_provider(user.draft, &Feature::ApiGroup(group.clone()));
        if !is_provided && user.draft.needs.is_empty() && user.draft.release().is_none() {
            let cause = format!("is of {group}, which no block is known to define; name the one that does in `needs`");
            self.index.warn(user, Warning::UnknownKind, (&[], ""), cause, report);
        }
        // It may make claims, as a database does, and is not ready until they are bound.
        if user.draft.id.kind() != "addon" {
            self.after_storage(user.draft);
        }
    }
}

fn has_issuer(ingress: &Value) -> bool {
    ["issuer", "cluster-issuer"]
        .iter()
        .any(|key| !text(ingress, &format!("/metadata/annotations/cert-manager.io~1{key}")).is_empty())
}

fn has_key(source: Found<'_>, key: &str) -> bool {
    let object = &source.object.value;
    match &source.draft.body {
        Body::Secret(sources) => sources.contains_key(key),
        Body::External => true,
        // The cluster fills these in.
        _ if text(object, "/type") == "kubernetes.io/service-account-token" => true,
        _ => ["/data", "/stringData", "/binaryData"].iter().any(|table| at(object, table).get(key).is_some()),
    }
}
