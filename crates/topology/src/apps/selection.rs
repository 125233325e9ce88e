//! Which entries of the catalog a lab gets: those that it lists, its pod network, and an enforcer for its policies.

use super::blocks::Scope;
use super::catalog::{ENTRIES, Entry};
use super::draft::{Draft, Feature, Role};
use crate::read::{At, Place, Report, suggestion};
use crate::{Cni, Distribution, Lab, Name};

const ENFORCER: &str = "kube-network-policies";

pub struct Selection {
    pub entries: Vec<Chosen>,
    pub has_load_balancer: bool,
    /// Whether the pod network is to enforce policies, where that is an option.
    pub network_enforces: bool,
    pub policies_enforced: bool,
}

/// An entry that the lab gets, and the place that asks for it.
pub struct Chosen {
    pub name: &'static str,
    pub entry: &'static Entry,
    pub place: Place,
}

impl Chosen {
    fn new(name: &str, place: &Place) -> Option<Self> {
        ENTRIES.get_key_value(name).map(|(name, entry)| Self { name, entry, place: place.clone() })
    }
}

/// k3s runs its own flannel, and an enforcer with it.
fn has_bundled_network(lab: &Lab) -> bool {
    lab.cluster.distribution == Distribution::K3s && lab.cluster.cni == Cni::Flannel
}

fn listed(names: &[At<Name>], report: &mut Report) -> Vec<Chosen> {
    let mut chosen: Vec<Chosen> = Vec::new();
    let is_network = |entry: &Entry| entry.provides.contains(&Role::PodNetwork);
    for name in names {
        match Chosen::new(name.as_str(), &name.place).filter(|it| it.entry.part_of.is_none()) {
            Some(it) if is_network(it.entry) => {
                report.error(&name.place, format!("has a pod network; set cni = \"{}\"", it.name))
            }
            Some(it) if chosen.iter().any(|other| other.name == it.name) => {
                report.error(&name.place, format!("has {} twice", it.name))
            }
            Some(it) => chosen.push(it),
            None => {
                let known = ENTRIES.iter().filter(|(_, entry)| entry.part_of.is_none() && !is_network(entry));
                let known: Vec<_> = known.map(|(name, _)| *name).collect();
                let hint = suggestion(name.as_str(), known.iter().copied());
                report.error(&name.place, format!("expects names from the catalog: {}{hint}", known.join(", ")));
            }
        }
    }
    chosen
}

/// `others` are the lab's own blocks, and `cluster` is where `cni` is or would be.
pub fn select(
    names: &[At<Name>],
    cluster: &Place,
    others: &[Draft],
    scope: &Scope<'_>,
    report: &mut Report,
) -> Selection {
    let lab = scope.lab;
    let mut chosen = listed(names, report);
    let has = |role, chosen: &[Chosen]| {
        chosen.iter().any(|it| it.entry.provides.contains(&role))
            || others.iter().any(|draft| draft.provides.contains(&Feature::Role(role)))
    };
    let policy = others.iter().find(|draft| draft.objects.iter().any(|object| object.identity.is("NetworkPolicy")));
    let has_own_enforcer = has(Role::PolicyEnforcer, &chosen);
    match (policy, lab.cluster.cni) {
        (Some(_), Cni::Routed) if !has_own_enforcer => chosen.extend(Chosen::new(ENFORCER, cluster)),
        (Some(draft), Cni::None) if !has_own_enforcer => {
            let what = if draft.id.kind() == "namespace" { "its default deny" } else { "its NetworkPolicy" };
            let hint = "choose a cni, or give the block that brings one `provides = [\"policy-enforcer\"]`";
            report.error(&draft.place, format!("nothing would enforce {what}, since cni is \"none\"; {hint}"));
        }
        _ => {}
    }
    // The policy option of flannel is off unless it is needed. The other networks always enforce.
    let network_enforces = lab.cluster.cni != Cni::Flannel || (policy.is_some() && !has_own_enforcer);
    let policies_enforced = has(Role::PolicyEnforcer, &chosen)
        || has_bundled_network(lab)
        || (network_enforces && !matches!(lab.cluster.cni, Cni::Routed | Cni::None));
    if !has_bundled_network(lab) {
        chosen.extend(Chosen::new(lab.cluster.cni.as_str(), cluster));
    }
    let parts = ENTRIES.iter().filter(|(_, it)| it.part_of.as_ref().is_some_and(|whole| is_chosen(whole, &chosen)));
    let parts: Vec<_> = parts.filter_map(|(name, _)| Chosen::new(name, cluster)).collect();
    chosen.extend(parts);

    refuse_unused_settings(&chosen, scope, report);
    let has_load_balancer = has(Role::LoadBalancer, &chosen);
    Selection { entries: chosen, has_load_balancer, network_enforces, policies_enforced }
}

fn is_chosen(name: &str, chosen: &[Chosen]) -> bool {
    chosen.iter().any(|it| it.name == name)
}

fn refuse_unused_settings(chosen: &[Chosen], scope: &Scope<'_>, report: &mut Report) {
    for (name, block) in scope.blocks.addon.iter().filter(|(name, _)| !is_chosen(name.as_str(), chosen)) {
        if !ENTRIES.contains_key(name.as_str()) {
            report.error(
                &block.place,
                format!("is not in the catalog{}", suggestion(name.as_str(), ENTRIES.keys().copied())),
            );
        } else if name.as_str() != ENFORCER || scope.lab.cluster.cni != Cni::Routed {
            // The enforcer comes and goes with the lab's policies, so its settings may wait for it.
            report.error(&block.place, "would have no effect; name it in `addons` or `cni` of [cluster]");
        }
    }
}
