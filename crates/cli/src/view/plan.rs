use std::collections::BTreeMap;

use console::{Style, style};
use plan::{Change, Effect, Step};
use reconcile::{Action, Backend, NodeRow, Proposal};
use topology::Lab;

use super::{cell, count, gib, notes, printable, table};

const EFFECTS: [(Effect, &str, &str); 4] = [
    (Effect::Create, "+", "create"),
    (Effect::Update, "~", "update"),
    (Effect::Disrupt, "!", "disrupt"),
    (Effect::Destroy, "-", "destroy"),
];

pub fn plan(lab: &Lab, proposal: &Proposal) -> String {
    let cluster = &lab.cluster;
    let title = format!("Lab {}: {} v{}, {}\n", lab.name, cluster.distribution, cluster.version, cluster.topology);
    let sections = [title, nodes(proposal), steps(proposal), notes(&proposal.notes), totals(proposal)];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn nodes(proposal: &Proposal) -> String {
    if proposal.nodes.is_empty() {
        return String::new();
    }
    let row = |node: &NodeRow| {
        let backend = if node.backend == Backend::Ssh { "ssh" } else { "libvirt" };
        let (memory, disk) = (node.memory_mib.map(gib), node.disk_gib.map(|size| format!("{size} GiB")));
        [
            node.name.to_string(),
            node.role.to_string(),
            backend.into(),
            cell(node.cpus),
            cell(memory),
            cell(disk),
            cell(node.address),
        ]
    };
    table(["NODE", "ROLE", "BACKEND", "CPUS", "MEMORY", "DISK", "ADDRESS"], proposal.nodes.iter().map(row))
        + &capacity(proposal)
}

fn capacity(proposal: &Proposal) -> String {
    let vms = || proposal.nodes.iter().filter(|node| node.backend == Backend::Libvirt);
    if vms().next().is_none() {
        return String::new();
    }
    let cpus: u32 = vms().filter_map(|node| node.cpus).sum();
    let memory = gib(vms().filter_map(|node| node.memory_mib).sum());
    let disk: u64 = vms().filter_map(|node| node.disk_gib).sum();
    let has = proposal.capacity.map(|has| {
        let free = has.pool_free_gib.map(|free| format!(", {free} GiB free in its pool")).unwrap_or_default();
        format!(" The hypervisor has {} cpus, {} of memory{free}.", has.cpus, gib(has.memory_mib))
    });
    format!("\nIn all: {cpus} cpus, {memory} of memory, {disk} GiB of thin disk.{}\n", has.unwrap_or_default())
}

/// By target, in the order in which each target's work ends.
fn steps(proposal: &Proposal) -> String {
    let mut by_target: BTreeMap<&str, (usize, String)> = BTreeMap::new();
    for (place, step) in proposal.plan.steps().iter().enumerate() {
        let (last, text) = by_target.entry(&step.target).or_default();
        *last = place;
        *text += &lines(step);
    }
    let mut groups: Vec<_> = by_target.into_iter().collect();
    groups.sort_by_key(|(_, (last, _))| *last);
    groups.into_iter().map(|(target, (_, text))| format!("{}\n{text}", style(printable(target)).bold())).collect()
}

fn lines(step: &Step<Action>) -> String {
    let symbol = EFFECTS.iter().find(|(effect, ..)| *effect == step.effect).map_or("", |(_, symbol, _)| symbol);
    let changes = step.changes.iter().map(|Change { field, old, new }| {
        let [old, new] = [old, new].map(|value| value.as_deref().unwrap_or("(none)"));
        format!("{field}: {old} → {new}")
    });
    let details = changes.chain(step.loses.iter().map(|data| format!("loses {data}")));
    let details: String =
        details.map(|detail| format!("      {}\n", printable(&detail.replace('\n', "\\n")))).collect();
    format!("  {} {}\n{details}", colour(step.effect).apply_to(symbol), printable(&step.summary))
}

fn colour(effect: Effect) -> Style {
    match effect {
        Effect::Create => Style::new().green(),
        Effect::Update => Style::new().cyan(),
        Effect::Disrupt => Style::new().yellow().bold(),
        Effect::Destroy => Style::new().red().bold(),
    }
}

fn totals(proposal: &Proposal) -> String {
    if proposal.plan.is_empty() {
        return if proposal.is_held() { "No step can be taken.\n" } else { "Nothing to do.\n" }.to_owned();
    }
    let counts = EFFECTS.map(|(effect, symbol, word)| {
        format!("{} {word} ({})", proposal.count(effect), colour(effect).apply_to(symbol))
    });
    let mut text =
        format!("Plan {}: {}: {}\n", proposal.hash, count(proposal.plan.steps().len(), "step"), counts.join(", "));
    for (effect, heading) in [(Effect::Disrupt, "Restarted, drained or removed"), (Effect::Destroy, "Data is lost on")]
    {
        let steps = proposal
            .plan
            .steps()
            .iter()
            .filter(|step| step.effect == effect && (effect != Effect::Destroy || !step.loses.is_empty()));
        let targets: std::collections::BTreeSet<_> = steps.map(|step| printable(&step.target)).collect();
        if !targets.is_empty() {
            text += &format!("{}: {}\n", colour(effect).apply_to(heading), Vec::from_iter(targets).join(", "));
        }
    }
    text
}
