//! `stop`, `start` and `snapshot`: the hypervisor's steps, then the guests' clocks, then the cluster.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use plan::{Draft, Effect, Fault, Note, Step};
use provision::vm::{self, Halt, PowerGoal};
use topology::{Cni, Lab, Name};

use super::roster::Roster;
use crate::action::{Api, OnHost, Work, ids};
use crate::facts::Facts;
use crate::hosts::Reach;
use crate::run::Setting;
use crate::{Proposal, Request};

pub fn power(lab: &Arc<Lab>, facts: &Facts, goal: &PowerGoal) -> Result<Proposal> {
    if !matches!(goal, PowerGoal::Delete(_)) {
        refuse_ssh_hosts(lab)?;
    }
    let no_vms = Fault::new(format!("{} has no VMs", lab.name)).hint("`homelab up` makes those that it declares");
    let hypervisor = facts.hypervisor.as_ref().filter(|hypervisor| !hypervisor.vms.is_empty()).context(no_vms)?;
    let Draft { mut steps, mut notes } = on_vms(lab, facts, hypervisor, goal)?;
    let mut cluster = None;
    if matches!(goal, PowerGoal::Start | PowerGoal::Restore(_)) {
        let lost = Fault::new(format!("this machine has no keys or no kubeconfig for {}", lab.name))
            .hint("`homelab up` starts the lab, and recovers both");
        let (_, kubeconfig) = facts.keys.credentials().zip(facts.kubeconfig.as_ref()).context(lost)?;
        let roster = Roster::new(lab, facts, &Request::default())?;
        let anchor = roster.control_planes().next().context("the lab has no control plane")?;
        cluster = Some((super::blueprint(lab, facts, &roster, anchor), kubeconfig.server.clone()));
        steps.extend(await_cluster(lab, hypervisor, goal));
        let absent = lab.nodes.keys().filter(|node| !hypervisor.vms.contains_key(*node));
        notes.extend(absent.map(|node| Note::Info(format!("{node} has no VM; `homelab up` makes it"))));
    }
    super::propose(lab, facts, steps, notes, Setting::new(facts, [], cluster), &[].into())
}

/// The first round of `up` on a halted lab. It waits for no cluster, which the next round may have to repair.
pub fn wake(lab: &Lab, facts: &Facts, request: &Request) -> Result<Option<Proposal>> {
    let Some(mut hypervisor) = facts.hypervisor.clone() else { return Ok(None) };
    let Some(halt) = hypervisor.halt.as_ref().map(Halt::to_string) else { return Ok(None) };
    hypervisor.vms.retain(|node, _| !request.replace.contains(node));
    let Draft { steps, mut notes } = on_vms(lab, facts, &hypervisor, &PowerGoal::Start)?;
    notes.push(Note::Held(format!("the lab is {halt}, so the rest is planned once it runs")));
    let mut proposal = super::propose(lab, facts, steps, notes, Setting::new(facts, [], None), &[].into())?;
    proposal.nodes = super::rows(lab, facts, request)?;
    Ok(Some(proposal))
}

fn refuse_ssh_hosts(lab: &Lab) -> Result<()> {
    let hosts = lab.nodes.values().filter(|node| Reach::of(node).ssh().is_some());
    let hosts: Vec<_> = hosts.map(|node| node.name.as_str()).collect();
    if !hosts.is_empty() {
        let message = format!("{} has SSH hosts, which homelab cannot pause or save: {}", lab.name, hosts.join(", "));
        bail!(Fault::new(message).hint("`stop`, `start` and `snapshot` are for labs whose nodes are all VMs"));
    }
    Ok(())
}

/// The lab stays marked until every clock is right, so a run that is cut short leaves none behind.
fn on_vms(lab: &Lab, facts: &Facts, hypervisor: &vm::Facts, goal: &PowerGoal) -> Result<Draft<Work>> {
    let Draft { steps, notes } = vm::plan_power(lab, hypervisor, goal, facts.now)?;
    let mut steps: Vec<_> = steps.into_iter().map(|step| step.map(Work::Vm)).collect();
    if !matches!(goal, PowerGoal::Stop | PowerGoal::Delete(_)) {
        for release in steps.iter_mut().filter(|step| step.id == vm::ids::release()) {
            release.needs.extend(hypervisor.vms.keys().map(ids::wake));
        }
        steps.extend(hypervisor.vms.keys().map(|node| {
            let work = Work::Host(Reach::Vm(node.clone()), OnHost::AwaitSsh);
            Step::new(ids::wake(node), node, Effect::Update, "put its clock right", work).after([vm::ids::resume()])
        }));
    }
    Ok(Draft { steps, notes })
}

fn await_cluster(lab: &Lab, hypervisor: &vm::Facts, goal: &PowerGoal) -> Vec<Step<Work>> {
    let api = Step::new(ids::api(), "cluster", Effect::Update, "wait for the API", Work::Api(Api::Await));
    let ready = |(node, vm): (&Name, &vm::Vm)| {
        // A kubelet that comes back with its memory is the one that last reported, so its report still holds.
        let work = Api::AwaitNode { node: node.clone(), restarted: *goal == PowerGoal::Start && vm.is_shut_off() };
        let summary = "wait until the node is Ready";
        Step::new(ids::ready(node), node, Effect::Update, summary, Work::Api(work)).after([ids::api()])
    };
    let nodes = hypervisor.vms.iter().filter(|(node, _)| lab.nodes.contains_key(*node) && lab.cluster.cni != Cni::None);
    nodes.map(ready).chain([api.after(hypervisor.vms.keys().map(ids::wake))]).collect()
}
