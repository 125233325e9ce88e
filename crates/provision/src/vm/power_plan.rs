//! The steps of `stop`, `start` and `snapshot`. Pure.

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use plan::{Draft, Effect, Fault, Step, StepId};
use topology::{Lab, Name, Role};

use super::action::{Action, Work};
use super::facts::{Facts, NetworkState};
use super::ids;
use super::libvirt::Power;
use super::planner::{Planner, TRANSFER_DEADLINE, size_changes};
use super::power::{Halt, Task};
use super::snapshots::{Manifest, Snapshot, list};
use super::storage::PoolState;

/// What to do with all of a lab's VMs. The names are those of snapshots.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PowerGoal {
    Stop,
    Start,
    Save(Name),
    Restore(Name),
    Delete(Name),
}

/// Where VMs run again, the caller sets their clocks between [`ids::resume`] and [`ids::release`].
pub fn plan_power(lab: &Lab, facts: &Facts, goal: &PowerGoal, now: Timestamp) -> Result<Draft<Action>> {
    let mut planner = Planner { lab, facts, draft: Draft::default() };
    match goal {
        PowerGoal::Stop => planner.stop()?,
        PowerGoal::Start => planner.start()?,
        PowerGoal::Save(name) => planner.save(name, now)?,
        PowerGoal::Restore(name) => planner.restore(name)?,
        PowerGoal::Delete(name) => planner.delete(name)?,
    }
    Ok(planner.draft)
}

impl Planner<'_> {
    fn stop(&mut self) -> Result<()> {
        self.refuse_mid_restore()?;
        if self.facts.halt != Some(Halt::Stopped) || self.facts.vms.values().any(|vm| vm.settings.autostart) {
            self.hold(Halt::Stopped)?;
        }
        let active = self.nodes(|power| !matches!(power, Power::Off | Power::Saved));
        if !active.is_empty() {
            self.pause();
        }
        for node in active {
            let task = Task::SaveMemory { node: node.clone() };
            let step = self.transfer(&node, "suspend", Effect::Disrupt, "save its memory to disk, and stop it", task);
            self.draft.steps.push(step.after([ids::pause()]));
        }
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        self.ground()?;
        let mut loads = Vec::new();
        if let Some(Halt::Restoring(name)) = &self.facts.halt {
            self.warn(format!("the restore of snapshot {name} is unfinished; `homelab snapshot restore` finishes it"));
            let summary = format!("give up the restore of snapshot {name}");
            let step = self.task(ids::hold(), Effect::Destroy, summary, self.holding(Halt::Stopped));
            self.draft.steps.push(step.losing(["the VMs' common past: only some may have gone back".to_owned()]));
        }
        for (node, vm) in &self.facts.vms {
            let summary = match vm.power {
                Power::Saved => "load its saved memory",
                Power::Off => "start the VM",
                Power::Running | Power::Paused | Power::Asleep => continue,
            };
            let step = self.transfer(node, "load", Effect::Update, summary, Task::Load { node: node.clone() });
            loads.push(step.after([ids::hold(), ids::start_network()]));
        }
        if self.facts.vms.values().any(|vm| !vm.running) {
            self.resume_after(loads);
        }
        if self.facts.halt.is_some() {
            self.release();
        }
        Ok(())
    }

    fn save(&mut self, name: &Name, now: Timestamp) -> Result<()> {
        self.refuse_mid_restore()?;
        if self.facts.snapshot(name).is_some_and(|snapshot| snapshot.is_whole()) {
            let taken = Fault::new(format!("{} has a snapshot {name} already", self.lab.name))
                .hint("choose another name, or `homelab snapshot delete` that one first");
            ensure!(self.facts.halt == Some(Halt::Saving(name.clone())), taken);
            return self.start();
        }
        let off = self.nodes(|power| matches!(power, Power::Off | Power::Saved));
        if !off.is_empty() {
            let message = format!("a snapshot holds running VMs, and these do not run: {}", list(&off));
            bail!(Fault::new(message).hint("run `homelab start` first"));
        }
        let memory_gib = self.facts.vms.values().map(|vm| vm.size.memory_mib).sum::<u64>().div_ceil(1024);
        if let Some(free) = self.facts.pool.free_gib().filter(|free| *free < memory_gib) {
            self.warn(format!("up to {memory_gib} GiB of memory go into a pool with {free} GiB free"));
        }

        self.hold(Halt::Saving(name.clone()))?;
        self.pause();
        let manifest = Manifest::new(now, self.facts.vms.iter().map(|(node, vm)| (node.clone(), vm.size)).collect());
        let take = |node: &Name| {
            let task = Task::TakeSnapshot { node: node.clone(), name: name.clone(), manifest: manifest.clone() };
            let summary = format!("save its disk and memory as snapshot {name}");
            // A part that fails leaves the snapshot incomplete, and must not leave the lab paused as well.
            self.transfer(node, "snapshot", Effect::Create, summary, task).after([ids::pause()]).best_effort()
        };
        self.resume_after(self.facts.vms.keys().map(take).collect());
        self.release();
        Ok(())
    }

    fn restore(&mut self, name: &Name) -> Result<()> {
        let snapshot = self.existing_snapshot(name)?;
        if let Some(obstacle) = snapshot.obstacle() {
            let hint = if snapshot.is_whole() {
                format!("take {} out of the lab file and run `homelab up` first", list(&snapshot.added))
            } else {
                "it was not saved to the end, or a VM was removed since; `homelab snapshot delete` frees its space"
                    .into()
            };
            bail!(Fault::new(format!("snapshot {name} cannot be restored, because it is {obstacle}")).hint(hint));
        }
        self.ground()?;
        self.hold(Halt::Restoring(name.clone()))?;
        let mut reverts = Vec::new();
        for ((node, vm), &size) in self.facts.vms.iter().zip(snapshot.nodes.values()) {
            if vm.size != size {
                self.info(format!("{node} gets back the size that it had; `homelab up` resizes it to the file's"));
            }
            let task = Task::Revert { node: node.clone(), name: name.clone() };
            let step = self.transfer(node, "revert", Effect::Destroy, format!("go back to snapshot {name}"), task);
            let loss = format!("all that was written to its disks since {}", snapshot.taken.strftime("%F %T UTC"));
            let step = step.losing([loss]).changing(size_changes(vm.size, size));
            reverts.push(step.after([ids::hold(), ids::start_network()]));
        }
        self.resume_after(reverts);
        self.release();
        Ok(())
    }

    fn delete(&mut self, name: &Name) -> Result<()> {
        self.existing_snapshot(name)?;
        if self.facts.halt == Some(Halt::Restoring(name.clone())) {
            self.refuse_mid_restore()?;
        }
        for node in self.facts.snapshots.get(name).into_iter().flat_map(|parts| parts.keys()) {
            let task = Task::DeleteSnapshot { node: node.clone(), name: name.clone() };
            let step = self.transfer(node, "delete-snapshot", Effect::Destroy, "delete its part of the snapshot", task);
            self.draft.steps.push(step.losing([format!("snapshot {name}")]));
        }
        Ok(())
    }

    fn existing_snapshot(&self, name: &Name) -> Result<Snapshot> {
        self.facts.snapshot(name).with_context(|| {
            let hint = match Vec::from_iter(self.facts.snapshots.keys().cloned()).as_slice() {
                [] => "it has none; `homelab snapshot save` makes one".to_owned(),
                names => format!("it has: {}", list(names)),
            };
            Fault::new(format!("{} has no snapshot {name}", self.lab.name)).hint(hint)
        })
    }

    fn refuse_mid_restore(&self) -> Result<()> {
        match &self.facts.halt {
            Some(halt @ Halt::Restoring(_)) => bail!(
                Fault::new(format!("{} is {halt}", self.lab.name))
                    .hint("run `homelab snapshot restore` again, or give that up with `homelab start --allow-destroy`")
            ),
            _ => Ok(()),
        }
    }

    /// The pool and the network, which may not have come back with the hypervisor.
    fn ground(&mut self) -> Result<()> {
        if let PoolState::Inactive { name } = &self.facts.pool {
            self.pool(name);
        }
        self.facts.vms.values().next().map_or(Ok(()), |vm| self.network(vm.subnet))
    }

    fn hold(&mut self, halt: Halt) -> Result<()> {
        let gone = Fault::new(format!("the network of {} is gone", self.lab.name)).hint("run `homelab up` first");
        ensure!(matches!(self.facts.network, NetworkState::Ours { .. }), gone);
        let summary = format!("mark the lab as {halt}, with autostart off");
        self.draft.steps.push(self.task(ids::hold(), Effect::Update, summary, self.holding(halt)));
        Ok(())
    }

    fn holding(&self, halt: Halt) -> Task {
        Task::Hold { halt, nodes: self.nodes(|_| true) }
    }

    fn release(&mut self) {
        let task = Task::Release { autostart: self.lab.hypervisor.autostart, nodes: self.nodes(|_| true) };
        let step = self.task(ids::release(), Effect::Update, "mark the lab as running", task);
        self.draft.steps.push(step.after([ids::hold(), ids::resume()]));
    }

    fn pause(&mut self) {
        let task = Task::Pause { nodes: self.nodes(|_| true) };
        self.draft.steps.push(self.task(ids::pause(), Effect::Disrupt, "pause every VM", task).after([ids::hold()]));
    }

    /// No VM runs until all can.
    fn resume_after(&mut self, steps: Vec<Step<Action>>) {
        let task = Task::Resume { nodes: self.nodes(|_| true).into_iter().rev().collect() };
        let resume = self.task(ids::resume(), Effect::Update, "let every VM run", task).after([ids::hold()]);
        self.draft.steps.push(resume.after(steps.iter().map(|step| step.id.clone())));
        self.draft.steps.extend(steps);
    }

    /// Control planes first. They pause first and resume last, so that they never see a worker stand still.
    fn nodes(&self, wanted: impl Fn(Power) -> bool) -> Vec<Name> {
        let vms = self.facts.vms.iter().filter(|(_, vm)| wanted(vm.power));
        let mut nodes: Vec<_> = vms.map(|(node, _)| node.clone()).collect();
        nodes.sort_by_key(|node| self.lab.nodes.get(node).is_none_or(|node| node.role != Role::ControlPlane));
        nodes
    }

    /// It follows any other change to the network's mark.
    fn task(&self, id: StepId, effect: Effect, summary: impl Into<String>, task: Task) -> Step<Action> {
        Step::new(id, "all VMs", effect, summary, Action(Work::Power(task)))
            .after([ids::network(), ids::start_network()])
    }

    /// A step that may move all of a VM's memory.
    fn transfer(
        &self,
        node: &Name,
        verb: &str,
        effect: Effect,
        summary: impl Into<String>,
        task: Task,
    ) -> Step<Action> {
        self.on(node, StepId::of(verb, node), effect, summary, Work::Power(task)).within(TRANSFER_DEADLINE)
    }
}
