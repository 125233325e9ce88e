//! Backups, and founding a cluster on machines that were in one.

use anyhow::{Context, Result, bail, ensure};
use bootstrap::{Membership, Shape};
use plan::{Change, Effect, Fault, Step, StepId};
use provision::vm;
use topology::{Lab, Role};

use super::Planner;
use super::roster::State;
use crate::action::{Local, OnHost, OnNode, TakeBackup, Work, ids};
use crate::backup::{Backup, BackupTarget};
use crate::facts::{Facts, Host};
use crate::run::Setting;
use crate::{Proposal, Request};

/// Needs no API, and does not look at what the lab file now asks for.
pub fn backup(
    lab: &Lab,
    distribution: &dyn bootstrap::Distribution,
    facts: &Facts,
    target: &BackupTarget,
) -> Result<Proposal> {
    let none =
        Fault::new(format!("{} has no control plane that can be reached", lab.name)).hint("`homelab status` says more");
    let step = take(distribution, facts, target).context(none)?;
    super::propose(lab, facts, [step], Vec::new(), Setting::new(facts, [], None), &[].into())
}

pub(super) fn take(
    distribution: &dyn bootstrap::Distribution,
    facts: &Facts,
    target: &BackupTarget,
) -> Option<Step<Work>> {
    let places = || facts.reached().filter_map(|(_, host)| Some(&host.mark.as_ref()?.place));
    let is_ready = |host: &Host| {
        host.mark.as_ref().and_then(|mark| facts.node(&mark.place.node)).is_some_and(|node| node.ready.is_ok())
    };
    let holders = facts.reached().filter(|(_, host)| {
        host.is_member() && host.has_role(Role::ControlPlane) && distribution.holds_etcd(&host.facts)
    });
    let (reach, host) = holders.min_by_key(|(_, host)| !is_ready(host))?;
    let Some(Membership::Member { version, .. }) = host.membership else { return None };
    let order = TakeBackup {
        target: target.clone(),
        version,
        place: host.mark.as_ref()?.place.clone(),
        pod_ranges: places().map(|place| (place.node.clone(), place.pod_range)).collect(),
    };
    let summary = "back up etcd, the lab's keys and its generated secrets to this machine";
    Some(Step::new(
        ids::backup(),
        "cluster",
        Effect::Create,
        summary,
        Work::Host(reach.clone(), OnHost::Backup(Box::new(order))),
    ))
}

pub(super) fn check_restore(lab: &Lab, backup: &Backup, request: &Request) -> Result<()> {
    let (owner, version) = (&backup.contents.credentials.owner, backup.contents.version);
    ensure!(owner.lab == lab.name, "{backup:?} is of the lab {}, not of {}", owner.lab, lab.name);
    let version = (version != lab.cluster.version).then(|| Change::new("version", format!("v{version}"), ""));
    let changes = Change::between(&backup.contents.shape.settings(), &Shape::of(lab).settings());
    if let Some(Change { field, old: Some(old), .. }) = changes.into_iter().chain(version).next() {
        bail!(
            Fault::new(format!("{backup:?} has another {field}"))
                .hint(format!("set {field} = \"{old}\" for the restore"))
        );
    }
    if let Some(vm) = request
        .replace
        .iter()
        .find(|name| lab.nodes.get(*name).is_some_and(|node| matches!(node.machine, topology::Machine::Vm { .. })))
    {
        bail!("--replace {vm}: in a restore it accepts an SSH host's new key, and this is a VM");
    }
    Ok(())
}

impl Planner<'_> {
    /// Nothing is set up until every old node has stopped: two clusters with the same keys must never run at once.
    pub(super) fn clear_for_founding(&mut self) {
        let mut cleared: Vec<StepId> = Vec::new();
        for seat in self.roster.seats.iter().filter(|seat| seat.state == State::Replaced) {
            let (name, removal) = (seat.name, vm::ids::remove(seat.name));
            if let Some(step) = self.steps.remove(&removal) {
                self.add(step.losing(self.data_on_disk(&seat.reach)));
                self.steps.entry(vm::ids::create(name)).and_modify(|step| step.needs.extend([removal.clone()]));
                cleared.push(removal);
            } else if seat.place().is_some() {
                let since = self.request.backup().filter(|_| seat.is_control_plane());
                let since = since.map(|backup| format!("every change to the cluster's objects since {backup:?}"));
                // The downloads come first, so that a release that cannot be had costs nothing.
                let downloads = self
                    .steps
                    .values()
                    .filter(|step| matches!(step.action, Work::Local(Local::Download(_) | Local::Pull { .. })));
                let downloads: Vec<_> = downloads.map(|step| step.id.clone()).collect();
                self.add(self.reset(name, &seat.reach).losing(since).after(downloads));
                cleared.push(ids::reset(name));
            }
        }
        for claim in self.each_seat(ids::claim) {
            self.steps.entry(claim).and_modify(|step| step.needs.extend(cleared.clone()));
        }
        if let Some(backup) = self.request.backup() {
            let work = OnNode::LoadBackup { snapshot_sha256: backup.snapshot_sha256.clone() };
            let step =
                self.on_node(ids::load_backup(), self.anchor, Effect::Destroy, format!("go back to {backup:?}"), work);
            self.add(step.after(self.preparation_of(self.anchor)));
        }
    }
}
