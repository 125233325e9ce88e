//! Applies a lab's settings to its entries of the catalog.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;

use serde_json::{Value, json};

use super::blocks::{ChartSettings, Scope};
use super::catalog::{self, Entry};
use super::draft::{Body, DEFAULT_TIMEOUT_SECONDS, Draft, Feature, Object, Warning};
use super::field::{NfsExport, OneOrMore, Scalar, Word};
use super::pool::AddressRange;
use super::selection::{Chosen, Selection};
use super::{BlockId, VOLUME_FOLDER, yaml};
use crate::read::{At, Field, Report, block};
use crate::{Lab, Passthrough, Role};

block! {
    pub struct Addon includes chart: ChartSettings {
        /// metallb: free addresses of the nodes' network, as a range or a subnet, or a list of those.
        pool: At<Option<OneOrMore<At<AddressRange>>>>,
        /// traefik: a fixed address in metallb's pool.
        ip: At<Option<Ipv4Addr>>,
        /// csi-driver-nfs: the export that the storage class `nfs` makes its folders in.
        nfs: At<Option<NfsExport>>,
        /// kube-network-policies: another image.
        image: At<Option<Word>>,
        /// kube-network-policies: another command for it.
        command: At<Option<Vec<Scalar>>>,
    }
}

impl Addon {
    /// The settings that are some entry's own, as variables.
    fn variables(&self, name: &str, entry: &Entry, report: &mut Report) -> Passthrough {
        let pool = self.pool.as_ref().map(|pool| pool.0.iter().map(|range| range.to_string()).collect::<Vec<_>>());
        let version = self.chart.version.as_ref().map_or(&entry.version, |version| &version.0);
        let mut variables = catalog::fill_table(&entry.defaults, &table([("version", json!(version))]));
        let given = [
            ("pool", &self.pool.place, json!(pool)),
            ("ip", &self.ip.place, json!(*self.ip)),
            ("nfs", &self.nfs.place, json!(self.nfs.as_ref().map(|_| true))),
            ("image", &self.image.place, json!(*self.image)),
            ("command", &self.command.place, json!(*self.command)),
        ];
        for (key, place, value) in given.into_iter().filter(|(_, _, value)| !value.is_null()) {
            if entry.settings.iter().any(|setting| setting == key) {
                variables.insert(key.into(), value);
            } else {
                report.error(place, format!("is not a setting of {name}"));
            }
        }
        if let Some(export) = &*self.nfs {
            variables.extend(table([("nfs_server", json!(export.server)), ("nfs_path", json!(export.path))]));
        }
        variables
    }
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Passthrough {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// The blocks of the catalog. `others` are the lab's own.
pub fn drafts(selection: &Selection, others: &[Draft], scope: &Scope<'_>, report: &mut Report) -> Vec<Draft> {
    let lab = scope.lab;
    let nodes = nodes_for_pods(lab);
    let facts = table([
        ("pod_cidr", json!(lab.cluster.pod_cidr)),
        ("volume_folder", json!(VOLUME_FOLDER)),
        ("up_to_two_nodes", json!(nodes.clamp(1, 2))),
        ("up_to_three_nodes", json!(nodes.clamp(1, 3))),
        ("load_balancer", json!(selection.has_load_balancer)),
        ("network_enforces", json!(selection.network_enforces)),
        ("policies_enforced", json!(selection.policies_enforced)),
    ]);
    let mut has_default_class =
        others.iter().any(|draft| super::index::features(draft).contains(&Feature::StorageClass(None)));
    let mut drafts = BTreeMap::new();
    for it in &selection.entries {
        drafts.extend(draft(it, facts.clone(), &mut has_default_class, scope, report).map(|draft| (it.name, draft)));
    }
    for it in &selection.entries {
        if let Some(whole) = it.entry.part_of.as_deref().and_then(|whole| drafts.get_mut(whole)) {
            whole.needs.push(At { value: BlockId::new("addon", it.name), place: it.place.clone() });
        }
    }
    if let Some(flannel) = drafts.get("flannel").filter(|draft| selection.network_enforces && turns_off_netpol(draft)) {
        report.error(&flannel.place, "turns `netpol` off, so nothing would enforce the lab's policies");
    }
    drafts.into_values().collect()
}

fn turns_off_netpol(flannel: &Draft) -> bool {
    let layers = flannel.release().map_or(&[][..], |release| &release.values);
    layers.iter().rev().find_map(|layer| layer.get("netpol")?.get("enabled")).is_some_and(|enabled| enabled != true)
}

fn nodes_for_pods(lab: &Lab) -> usize {
    let workers = lab.nodes.values().filter(|node| node.role == Role::Worker).count();
    if lab.cluster.schedulable_control_plane.unwrap_or(workers == 0) { lab.nodes.len() } else { workers }
}

fn draft(
    Chosen { name, entry, place }: &Chosen,
    mut variables: Passthrough,
    has_default_class: &mut bool,
    scope: &Scope<'_>,
    report: &mut Report,
) -> Option<Draft> {
    let settings = scope.blocks.addon.get(*name).cloned().or_else(|| At::<Addon>::absent(place))?;
    variables.extend(settings.variables(name, entry, report));
    let mut provides = entry.features();
    provides.extend(entry.provides.iter().copied().map(Feature::Role));
    if let Some(class) = entry.storage_class(&variables) {
        // The first that is listed is the default.
        let is_default = !std::mem::replace(has_default_class, true);
        variables.extend(table([
            ("default_class", json!(is_default)),
            ("default_class_text", json!(is_default.to_string())),
        ]));
        provides.insert(Feature::StorageClass(Some(class)));
        provides.extend(is_default.then_some(Feature::StorageClass(None)));
    }
    if variables.contains_key("ip") && variables.get("load_balancer") == Some(&json!(false)) {
        report.error(&settings.ip.place, "needs a load balancer; add metallb to `addons`");
    }
    let chart = &settings.chart;
    let (objects, body) = match entry.objects_text() {
        Some(text) => {
            let has_values = chart.values_file.is_some() || !chart.values.is_empty() || !chart.secret_values.is_empty();
            if has_values || chart.chart.is_some() || chart.repo.is_some() || chart.username.is_some() {
                report.error(&settings.place, "has no chart, and so no chart settings; it takes `image` and `command`");
            }
            let documents = yaml::documents(Path::new(name), text.to_owned(), report)?;
            (documents.iter().map(|document| catalog::fill(document, &variables)).collect(), Body::Objects)
        }
        None => {
            let source = chart.chart(Some(entry), report);
            let mut release = chart.release(&name.parse().ok()?, &entry.namespace, source, scope, report)?;
            release.values.splice(0..0, entry.values(&variables));
            let resources = entry.resources(&variables);
            release.resources = (!resources.is_empty()).then(Vec::new);
            (resources, Body::Release(Box::new(release)))
        }
    };
    let mut draft = Draft::new(BlockId::new("addon", name), &settings.place, &chart.control, Vec::new());
    if chart.control.timeout_seconds.is_none() {
        draft.timeout_seconds = entry.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    }
    draft.allow.extend([Warning::NoLimits, Warning::NoLivenessProbe, Warning::FloatingTag]);
    let objects = objects.into_iter().map(Object::from).collect();
    Some(Draft { objects, body, provides, uses: entry.uses.clone(), host_needs: entry.host_needs.clone(), ..draft })
}
