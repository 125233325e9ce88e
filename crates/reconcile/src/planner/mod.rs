//! From the lab and the facts to a plan. Pure.
//!
//! A step may name a need that is not in the plan. That work is done already, and the edge is dropped.

mod apps;
mod backup;
mod down;
mod join;
mod leave;
mod power;
mod prepare;
mod refuse;
mod roll;
mod roster;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
pub use backup::backup;
use bootstrap::{Blueprint, Distribution, Peer, kubeconfig, pki};
pub use down::down;
use plan::{Change, Draft, Effect, Fact, Fault, Note, Plan, Step, StepId};
pub use power::{power, wake};
pub use prepare::packages;
use provision::vm;
use roster::{Roster, Seat, State};
use topology::{Lab, Name};

use crate::action::{Api, Local, OnHost, OnNode, Work, ids};
use crate::facts::{Facts, Keys};
use crate::hosts::Reach;
use crate::run::Setting;
use crate::{Action, NodeRow, Proposal, Request, ownership};

const DEADLINE: Duration = Duration::from_secs(600);
const EMULATION_SLOWDOWN: u32 = 3;

struct Planner<'a> {
    lab: &'a Lab,
    distribution: &'a dyn Distribution,
    facts: &'a Facts,
    request: &'a Request,
    roster: &'a Roster<'a>,
    /// The control plane that founds the cluster, or one that is in it and stays.
    anchor: &'a Seat<'a>,
    blueprint: &'a Blueprint,
    leaving: BTreeMap<Name, Reach>,
    steps: BTreeMap<StepId, Step<Work>>,
    notes: Vec<Note>,
}

/// How far the facts let a plan go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// There is no cluster, or its founding was cut short.
    Found,
    /// The API answers.
    Change,
    /// The API does not answer, so only what needs no API is put right.
    Repair,
    /// There may be a cluster on a machine that cannot be reached.
    Wait,
}

pub fn up(
    lab: &Arc<Lab>,
    distribution: &dyn Distribution,
    facts: &Facts,
    apps: Draft<addons::Action>,
    request: &Request,
) -> Result<Proposal> {
    if let Some(backup) = request.backup() {
        backup::check_restore(lab, backup, request)?;
    }
    let roster = Roster::new(lab, facts, request)?;
    refuse::check(lab, distribution, facts, &roster)?;
    let (scope, anchor) = scope(facts, &roster, request)?;
    let blueprint = blueprint(lab, facts, &roster, anchor);
    let mut planner = Planner {
        lab,
        distribution,
        facts,
        request,
        roster: &roster,
        anchor,
        blueprint: &blueprint,
        leaving: facts.leaving(lab),
        steps: BTreeMap::new(),
        notes: roster.unknown().map(|(seat, why)| Note::Held(format!("{} is unknown: {why}", seat.name))).collect(),
    };

    planner.machines(scope)?;
    match scope {
        Scope::Wait if planner.is_holding() => {}
        Scope::Wait => {
            let why = planner.api_is_unknown().unwrap_or("a machine that cannot be reached may hold one");
            planner.notes.push(Note::Held(format!("no cluster is founded: {why}")));
        }
        Scope::Repair => planner.repair()?,
        Scope::Found | Scope::Change => planner.converge(scope)?,
    }
    planner.apps(scope, apps);
    planner.credentials(scope);

    let (steps, notes) = (planner.steps.into_values(), planner.notes);
    let server =
        facts.cluster.present().map_or_else(|| kubeconfig::server_at(&anchor.endpoint()), |c| c.server.clone());
    let addresses = roster.layout.iter().flat_map(|layout| layout.addresses.clone());
    let mut setting = Setting::new(facts, addresses, Some((blueprint.clone(), server)));
    setting.backup = request.backup().cloned();
    let mut proposal = propose(lab, facts, steps, notes, setting, &request.only)?;
    proposal.nodes = roster.seats.iter().map(Seat::row).collect();
    Ok(proposal)
}

pub fn rows(lab: &Lab, facts: &Facts, request: &Request) -> Result<Vec<NodeRow>> {
    Ok(Roster::new(lab, facts, request)?.seats.iter().map(Seat::row).collect())
}

fn propose(
    lab: &Lab,
    facts: &Facts,
    steps: impl IntoIterator<Item = Step<Work>>,
    notes: Vec<Note>,
    setting: Setting,
    only: &BTreeSet<String>,
) -> Result<Proposal> {
    let plan = Plan::new(steps.into_iter().map(|step| step.map(Action)))?;
    let plan = if only.is_empty() { plan } else { plan.only(|step| only.contains(&step.target)) };
    Ok(Proposal {
        lab: lab.name.clone(),
        hash: plan.hash(lab),
        nodes: Vec::new(),
        plan,
        notes,
        capacity: facts.hypervisor.as_ref().and_then(|hypervisor| hypervisor.capacity),
        setting,
    })
}

fn scope<'a>(facts: &Facts, roster: &'a Roster<'a>, request: &Request) -> Result<(Scope, &'a Seat<'a>)> {
    let Some(first) = roster.control_planes().next() else { bail!("the lab has no control plane") };
    let any_unknown = facts.hosts.values().any(Result::is_err) || matches!(facts.cluster, Fact::Unknown(_));
    if request.backup().is_some() {
        return Ok((if any_unknown { Scope::Wait } else { Scope::Found }, first));
    }
    if let Some(founder) = roster.control_planes().find(|seat| seat.state == State::Founding) {
        return Ok((Scope::Found, founder));
    }
    let members: Vec<_> = roster.control_planes().filter(|seat| seat.is_member() && seat.member.etcd).collect();
    let is_healthy = |seat: &&&Seat| facts.node(&seat.member.name).is_some_and(|node| node.ready.is_ok());
    if let Some(anchor) = members.iter().find(is_healthy).or(members.first()) {
        if facts.cluster.present().is_some() {
            return Ok((Scope::Change, anchor));
        }
        let all = roster.control_planes().filter(|seat| seat.member.etcd).count();
        let can_wake = roster.unknown().any(|(seat, _)| seat.size.is_some());
        if anchor.place().is_some_and(|place| place.vip.is_some()) && members.len() * 2 <= all && !can_wake {
            bail!(
                Fault::new(format!("etcd has lost its quorum: {} of {all} control planes are left", members.len()))
                    .hint("bring the others back, or rebuild the cluster from a backup with `homelab restore`")
            );
        }
        return Ok((Scope::Repair, anchor));
    }

    let cluster_exists = facts.cluster.present().is_some() || facts.reached().any(|(_, host)| host.is_member());
    if roster.unknown().any(|(seat, _)| seat.is_control_plane()) || any_unknown && !cluster_exists {
        return Ok((Scope::Wait, first));
    }
    if cluster_exists {
        bail!(Fault::new("the lab has a cluster, and none of its control planes would be left to carry it on").hint(
            "declare its control plane again, and move through k8s-ha to change machines; if that one is lost, \
             `homelab restore` a backup, or `homelab down` and start anew"
        ));
    }
    Ok((Scope::Found, first))
}

fn blueprint(lab: &Arc<Lab>, facts: &Facts, roster: &Roster, anchor: &Seat) -> Blueprint {
    // A node that was never reached and never joined has no pods to route to.
    let seats = roster
        .seats
        .iter()
        .filter(|seat| !matches!(seat.state, State::Unknown(_)) || facts.node(&seat.member.name).is_some());
    let peer = |seat: &Seat| Peer { address: seat.member.address, pod_range: seat.member.pod_range };
    Blueprint {
        lab: lab.clone(),
        api_address: roster.vip.unwrap_or(anchor.member.address),
        vip: roster.vip,
        peers: seats.map(|seat| (seat.member.name.clone(), peer(seat))).collect(),
        registry_logins: facts.registry_logins.clone(),
    }
}

impl Planner<'_> {
    /// The order of all that can cost quorum or capacity. Each stage waits for the one before.
    fn converge(&mut self, scope: Scope) -> Result<()> {
        for seat in &self.roster.seats {
            self.prepare(seat, scope)?;
        }
        if scope == Scope::Found {
            self.clear_for_founding();
            self.found();
        }
        let mut turn = vec![ids::finish_init()];
        let (first, last) = self.departures();
        self.leave(first, &mut turn);
        self.back_up_before_upgrade(&mut turn);
        self.roll(|seat| seat.is_control_plane(), &mut turn)?;
        self.proxy(scope, &mut turn);
        self.join(scope, &mut turn);
        self.roll(|seat| !seat.is_control_plane(), &mut turn)?;
        self.leave(last, &mut turn);
        self.await_moved_dns(&turn);
        self.tidy(&turn);
        Ok(())
    }

    /// The hypervisor's steps. Those that take a VM away or restart it get their place in the order later.
    fn machines(&mut self, scope: Scope) -> Result<()> {
        let (Some(hypervisor), Some(layout)) = (&self.facts.hypervisor, &self.roster.layout) else { return Ok(()) };
        let mut without_replaced = hypervisor.clone();
        let replaced: Vec<_> =
            self.request.replace.iter().filter(|name| without_replaced.vms.remove(*name).is_some()).collect();
        let draft = vm::plan(self.lab, &without_replaced, layout)?;
        let mut removals = vm::plan_down(self.lab, hypervisor).steps;
        removals.retain(|step| replaced.iter().any(|name| step.id == vm::ids::remove(name)));
        self.notes.extend(draft.notes);
        for mut step in draft.steps.into_iter().chain(removals) {
            if step.effect == Effect::Destroy {
                (step.effect, step.loses) = (Effect::Disrupt, Vec::new());
            }
            let waits_for_facts = matches!(scope, Scope::Wait | Scope::Repair) || self.is_holding();
            let is_replacement = replaced.iter().any(|name| step.target == name.as_str());
            if !(waits_for_facts && (step.effect == Effect::Disrupt || is_replacement)) {
                let snapshots = hypervisor.snapshots_lost_by(&step.id);
                self.add(step.map(Work::Vm).losing(snapshots).after([ids::credentials()]));
            }
        }

        for (seat, _) in self.roster.unknown().filter(|(seat, _)| seat.size.is_some()) {
            let work = Work::Host(seat.reach.clone(), OnHost::AwaitSsh);
            let step = self.step(ids::wake(seat.name), seat.name, Effect::Update, "wait for the VM to answer", work);
            self.add(step.after([vm::ids::start(seat.name), vm::ids::resize(seat.name)]));
        }
        Ok(())
    }

    fn credentials(&mut self, scope: Scope) {
        let lab_id = ownership::marked_id(self.facts).filter(|_| self.request.backup().is_none()).cloned();
        let save = |effect, summary| {
            Step::new(ids::credentials(), "lab", effect, summary, Work::Local(Local::SaveCredentials { lab_id }))
        };
        let stored = self.facts.keys.credentials();
        match &self.facts.keys {
            Keys::None if scope == Scope::Found => {
                self.add(save(Effect::Create, "make the lab's certificate authorities and keys"));
            }
            Keys::Recovered(_) => self.add(save(Effect::Update, "store the keys that were read from a control plane")),
            Keys::Stored(keys) if keys.owner.file != self.lab.path => {
                let change = Change::new("lab file", keys.owner.file.display(), self.lab.path.display());
                self.add(save(Effect::Update, "adopt the lab's keys").changing([change]));
            }
            Keys::Restored(_) if scope == Scope::Found => self.add(save(Effect::Update, "store the backup's keys")),
            Keys::None | Keys::Stored(_) | Keys::Restored(_) => {}
        }
        if scope == Scope::Wait {
            return;
        }

        let server =
            kubeconfig::server_at(&self.roster.vip.map_or_else(|| self.anchor.endpoint(), |vip| vip.to_string()));
        let is_current = self.facts.kubeconfig.as_ref().zip(stored).is_some_and(|(has, keys)| {
            has.server == server && has.ca == keys.ca.certificate && !pki::is_due(has.expires, self.facts.now)
        });
        if !is_current {
            let effect = if self.facts.kubeconfig.is_some() { Effect::Update } else { Effect::Create };
            let summary = format!("write the lab's kubeconfig, for {server}");
            let step =
                Step::new(ids::kubeconfig(), "lab", effect, summary, Work::Local(Local::WriteKubeconfig { server }));
            // Having one says that there is a cluster.
            self.add(step.after([ids::credentials(), ids::init()]));
        }
    }

    /// While a declared node is unknown, nothing is restarted or removed.
    fn is_holding(&self) -> bool {
        self.roster.unknown().next().is_some()
    }

    fn api_is_unknown(&self) -> Option<&str> {
        match &self.facts.cluster {
            Fact::Unknown(why) => Some(why),
            Fact::Present(_) | Fact::Absent => None,
        }
    }

    fn step(
        &self,
        id: StepId,
        target: impl ToString,
        effect: Effect,
        summary: impl Into<String>,
        work: Work,
    ) -> Step<Work> {
        let emulated = self.facts.hypervisor.as_ref().is_some_and(|hypervisor| !hypervisor.kvm);
        Step::new(id, target, effect, summary, work).within(DEADLINE * if emulated { EMULATION_SLOWDOWN } else { 1 })
    }

    /// A step on a node's host, once that is claimed.
    fn on_node(&self, id: StepId, seat: &Seat, effect: Effect, summary: impl Into<String>, work: OnNode) -> Step<Work> {
        let work = Work::Node(seat.reach.clone(), Box::new(seat.member.clone()), Box::new(work));
        let claim = Some(ids::claim(seat.name)).filter(|claim| *claim != id);
        self.step(id, seat.name, effect, summary, work).after(claim).after([ids::credentials()])
    }

    /// A step on the cluster, once its API answers.
    fn on_api(
        &self,
        id: StepId,
        target: impl ToString,
        effect: Effect,
        summary: impl Into<String>,
        work: Api,
    ) -> Step<Work> {
        self.step(id, target, effect, summary, Work::Api(work)).after([ids::init(), ids::credentials()])
    }

    fn add(&mut self, step: Step<Work>) {
        self.steps.insert(step.id.clone(), step);
    }

    /// Adds a step that waits for `turn`, and makes it the turn.
    fn then(&mut self, turn: &mut Vec<StepId>, step: Step<Work>) {
        let needs = std::mem::replace(turn, vec![step.id.clone()]);
        self.add(step.after(needs));
    }

    /// The same for a step that was added before, if it was.
    fn then_added(&mut self, turn: &mut Vec<StepId>, id: &StepId) {
        if let Some(step) = self.steps.remove(id) {
            self.then(turn, step);
        }
    }

    fn each_seat(&self, id: impl Fn(&Name) -> StepId) -> Vec<StepId> {
        self.roster.seats.iter().map(|seat| id(seat.name)).collect()
    }
}
