//! From the lab and the facts to steps. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use ipnet::Ipv4Net;
use plan::{Change, Draft, Effect, Fault, Note, Step, StepId};
use topology::{Lab, Machine, Name, OsImage, Size};

use super::action::{Action, Source, Work};
use super::domain::{self, Hardware, NewVm};
use super::facts::{Facts, NetworkState, Settings, Vm};
use super::libvirt::Power;
use super::storage::PoolState;
use super::xml::Platform;
use super::{Layout, names, network};

pub(super) const TRANSFER_DEADLINE: Duration = Duration::from_secs(2 * 3600);
const VM_DEADLINE: Duration = Duration::from_secs(300);
const EMULATION_SLOWDOWN: u32 = 4;

/// The ids of this module's steps.
pub mod ids {
    use plan::StepId;
    use topology::Name;

    /// Disks, seed, domain and first start.
    pub fn create(node: &Name) -> StepId {
        StepId::of("vm", node)
    }

    pub fn start(node: &Name) -> StepId {
        StepId::of("start", node)
    }

    /// Ends with the VM running, so one that is shut off gets no `start` beside it.
    pub fn resize(node: &Name) -> StepId {
        StepId::of("resize", node)
    }

    pub fn remove(node: &Name) -> StepId {
        StepId::of("remove-vm", node)
    }

    /// Autostart and the mark.
    pub fn update(node: &Name) -> StepId {
        StepId::of("update-vm", node)
    }

    pub fn pool() -> StepId {
        StepId::of("libvirt", "pool")
    }

    pub fn image() -> StepId {
        StepId::of("download", "os-image")
    }

    pub fn base() -> StepId {
        StepId::of("libvirt", "base")
    }

    /// Defines, updates or removes the network.
    pub fn network() -> StepId {
        StepId::of("libvirt", "network")
    }

    pub fn start_network() -> StepId {
        StepId::of("libvirt", "start-network")
    }

    pub fn sweep() -> StepId {
        StepId::of("libvirt", "volumes")
    }

    pub fn hold() -> StepId {
        StepId::of("libvirt", "hold")
    }

    pub fn pause() -> StepId {
        StepId::of("libvirt", "pause")
    }

    pub fn resume() -> StepId {
        StepId::of("libvirt", "resume")
    }

    pub fn release() -> StepId {
        StepId::of("libvirt", "release")
    }
}

pub(super) struct Planner<'a> {
    pub lab: &'a Lab,
    pub facts: &'a Facts,
    pub draft: Draft<Action>,
}

pub fn plan(lab: &Lab, facts: &Facts, layout: &Layout) -> Result<Draft<Action>> {
    let declared = lab.nodes.iter().filter_map(|(name, node)| match node.machine {
        Machine::Vm { size, .. } => Some((name, size)),
        Machine::Ssh { .. } => None,
    });
    let declared: BTreeMap<_, _> = declared.collect();
    let mut planner = Planner { lab, facts, draft: Draft::default() };
    if !declared.is_empty() {
        planner.check_capacity(&declared)?;
        let pool = facts.pool.usable(&lab.hypervisor.pool)?;
        if !matches!(facts.pool, PoolState::Active { .. }) {
            planner.pool(pool);
        }
        planner.network(layout.subnet)?;
        if declared.keys().any(|node| !facts.vms.contains_key(*node) && !facts.loose_disks.contains_key(*node)) {
            planner.base(pool)?;
        }
        for (&node, &size) in &declared {
            match facts.vms.get(node) {
                Some(vm) => planner.existing(node, vm, size, pool)?,
                None => planner.create(node, size, layout, pool)?,
            }
        }
    }
    for node in facts.vms.keys().filter(|node| !declared.contains_key(node)) {
        planner.draft.steps.push(planner.remove(node, Effect::Disrupt));
    }
    for node in facts.loose_disks.keys().filter(|node| !declared.contains_key(node)) {
        planner.info(format!("the root disk of {node} has no VM and is kept; `down` deletes it"));
    }
    Ok(planner.draft)
}

pub fn plan_down(lab: &Lab, facts: &Facts) -> Draft<Action> {
    let mut planner = Planner { lab, facts, draft: Draft::default() };
    if facts.owners().is_empty() && facts.volumes.is_empty() {
        return planner.draft;
    }
    if let PoolState::Inactive { name } = &facts.pool {
        planner.pool(name);
    }
    let root_disk = |node| format!("the root disk of {node}");
    for node in facts.vms.keys() {
        let step = planner.remove(node, Effect::Destroy).losing([root_disk(node)]);
        planner.draft.steps.push(step.losing(facts.snapshots_lost_by(&ids::remove(node))));
    }
    let summary = "delete the lab's other volumes, and OS images that nothing uses";
    let sweep = planner.shared(ids::sweep(), Effect::Destroy, summary, Work::SweepVolumes);
    let sweep = sweep.after(facts.vms.keys().map(ids::remove)).after([ids::pool()]);
    planner.draft.steps.push(sweep.losing(facts.loose_disks.keys().map(root_disk)));
    if let NetworkState::Ours { subnet, .. } = facts.network {
        let summary = format!("remove network {} ({subnet})", names::network(&lab.name));
        let step = planner.shared(ids::network(), Effect::Destroy, summary, Work::RemoveNetwork);
        planner.draft.steps.push(step.after([ids::sweep()]));
    }
    planner.draft
}

impl Planner<'_> {
    /// A step that serves every VM.
    fn shared(&self, id: StepId, effect: Effect, summary: impl Into<String>, work: Work) -> Step<Action> {
        Step::new(id, "libvirt", effect, summary, Action(work))
    }

    pub fn on(&self, node: &Name, id: StepId, effect: Effect, summary: impl Into<String>, work: Work) -> Step<Action> {
        let kvm = self.facts.vms.get(node).map_or(self.facts.kvm, |vm| vm.kvm);
        let deadline = if kvm { VM_DEADLINE } else { VM_DEADLINE * EMULATION_SLOWDOWN };
        Step::new(id, node, effect, summary, Action(work)).within(deadline).after([ids::pool()])
    }

    pub fn info(&mut self, text: String) {
        self.draft.notes.push(Note::Info(text));
    }

    pub fn warn(&mut self, text: String) {
        self.draft.notes.push(Note::Warning(text));
    }

    fn check_capacity(&mut self, declared: &BTreeMap<&Name, Size>) -> Result<()> {
        if !self.facts.kvm {
            self.warn(
                "libvirt offers no KVM, so VMs are emulated and 5 to 10 times slower; see `homelab doctor`".into(),
            );
        }
        let Some(capacity) = self.facts.capacity else { return Ok(()) };
        let total = |of: fn(&Size) -> u64| declared.values().map(of).sum::<u64>();
        let (cpus, memory_mib) = (total(|size| size.cpus.into()), total(|size| size.memory_mib));
        let (wanted, present) = (memory(memory_mib), memory(capacity.memory_mib));
        if memory_mib > capacity.memory_mib {
            let message = format!("the lab's VMs need {wanted} of memory, and the hypervisor has {present}");
            bail!(Fault::new(message).hint("lower `memory` in [control_plane] or [workers], or the workers' `count`"));
        }
        if memory_mib.saturating_add(self.facts.other_memory_mib) > capacity.memory_mib {
            let others = memory(self.facts.other_memory_mib);
            self.warn(format!(
                "the lab's VMs need {wanted} of the hypervisor's {present}, and other VMs hold {others}"
            ));
        }
        if cpus > capacity.cpus.into() {
            self.warn(format!("the lab's VMs have {cpus} cpus, and share the hypervisor's {}", capacity.cpus));
        }
        let has = |node: &Name| self.facts.vms.get(node).map_or(0, |vm| vm.size.disk_gib);
        let added: u64 = declared.iter().map(|(node, size)| size.disk_gib.saturating_sub(has(node))).sum();
        if let Some(free) = capacity.pool_free_gib.filter(|free| added > *free) {
            self.warn(format!(
                "thin disks of {added} GiB go into a pool with {free} GiB free; VMs pause if it fills up"
            ));
        }
        Ok(())
    }

    pub fn pool(&mut self, pool: &str) {
        let (effect, verb) = match self.facts.pool {
            PoolState::Inactive { .. } => (Effect::Update, "start"),
            _ => (Effect::Create, "create"),
        };
        let work = Work::EnsurePool { pool: pool.to_owned() };
        self.draft.steps.push(self.shared(ids::pool(), effect, format!("{verb} storage pool {pool}"), work));
    }

    pub fn network(&mut self, subnet: Ipv4Net) -> Result<()> {
        let (name, autostart) = (names::network(&self.lab.name), self.lab.hypervisor.autostart);
        let start_effect = match &self.facts.network {
            NetworkState::Foreign => bail!(network::clash(&self.lab.name)),
            NetworkState::Absent => {
                let (summary, work) =
                    (format!("create NAT network {name} ({subnet})"), Work::DefineNetwork { subnet, autostart });
                self.draft.steps.push(self.shared(ids::network(), Effect::Create, summary, work));
                Some(Effect::Create)
            }
            NetworkState::Ours { active, settings, .. } => {
                let (changes, work) = (self.changes(settings), Work::UpdateNetwork { autostart });
                if !changes.is_empty() {
                    let step = self.shared(ids::network(), Effect::Update, format!("update network {name}"), work);
                    self.draft.steps.push(step.changing(changes));
                }
                (!active).then_some(Effect::Update)
            }
        };
        if let Some(effect) = start_effect {
            let step = self.shared(ids::start_network(), effect, format!("start network {name}"), Work::StartNetwork);
            self.draft.steps.push(step.after([ids::network()]));
        }
        Ok(())
    }

    fn changes(&self, has: &Settings) -> Vec<Change> {
        let (file, autostart) = (&self.lab.path, self.lab.hypervisor.autostart);
        let changes = [
            (has.owner.file != *file).then(|| Change::new("lab file", has.owner.file.display(), file.display())),
            (has.autostart != autostart).then(|| Change::new("autostart", has.autostart, autostart)),
            (!has.persistent).then(|| Change::new("defined", false, true)),
        ];
        changes.into_iter().flatten().collect()
    }

    fn base(&mut self, pool: &str) -> Result<()> {
        let (arch, image) = (self.facts.arch, image_name(&self.lab.image));
        let (verb, source) = match self.lab.image.clone() {
            OsImage::Catalog { mut builds, .. } => {
                let build = builds.remove(&arch).with_context(|| format!("{image} has no build for {arch:?}"))?;
                ("download", Source::Catalog(build))
            }
            OsImage::Url { url, sha256 } => ("download", Source::Url { url, sha256 }),
            OsImage::Path(path) => ("read", Source::Path(path)),
        };
        let fetch = self.shared(ids::image(), Effect::Create, format!("{verb} {image}"), Work::FetchImage(source));
        let summary = format!("copy {image} to pool {pool}, unless it is there");
        let upload = self.shared(ids::base(), Effect::Create, summary, Work::UploadBase { pool: pool.to_owned() });
        let upload = upload.after([ids::image(), ids::pool(), ids::network()]);
        self.draft.steps.extend([fetch, upload].map(|step| step.within(TRANSFER_DEADLINE)));
        Ok(())
    }

    fn create(&mut self, node: &Name, size: Size, layout: &Layout, pool: &str) -> Result<()> {
        let lab = self.lab;
        ensure!(!self.facts.other_domains.contains(&names::domain(&lab.name, node)), domain::clash(&lab.name, node));
        let address = *layout.addresses.get(node).with_context(|| format!("{node} was given no address"))?;
        let kept = self.facts.loose_disks.get(node);
        refuse_shrinking(node, kept.copied().unwrap_or(0), size)?;
        let vm = NewVm {
            node: node.clone(),
            size,
            address: Ipv4Net::new(address, layout.subnet.prefix_len())?,
            platform: Platform { arch: self.facts.arch, kvm: self.facts.kvm },
            pool: pool.to_owned(),
            autostart: lab.hypervisor.autostart,
            image: kept.is_none().then(|| image_name(&lab.image)),
        };
        let summary = format!(
            "create VM at {address}: {} cpus, {} memory, {} GiB disk{}",
            size.cpus,
            memory(size.memory_mib),
            size.disk_gib,
            if kept.is_some() { " (its existing root disk)" } else { "" },
        );
        let step = self.on(node, ids::create(node), Effect::Create, summary, Work::Create(vm));
        self.draft.steps.push(step.after([ids::base(), ids::start_network()]));
        Ok(())
    }

    fn existing(&mut self, node: &Name, vm: &Vm, size: Size, pool: &str) -> Result<()> {
        let mut size = size;
        match &vm.disk_error {
            None => refuse_shrinking(node, vm.size.disk_gib, size)?,
            Some(_) if matches!(self.facts.pool, PoolState::Inactive { .. }) => {
                self.draft.notes.push(Note::Held(format!("the disk size of {node} is unknown until its pool starts")));
                size.disk_gib = vm.size.disk_gib;
            }
            Some(error) => bail!(Fault::new(format!("the root disk of {node} cannot be read: {error}")).hint(format!(
                "bring the disk back; or, for a new and empty one, run `virsh undefine --nvram {}`, then `up`",
                names::domain(&self.lab.name, node)
            ))),
        }
        if self.facts.kvm && !vm.kvm {
            self.warn(format!("{node} was created without KVM and stays emulated; KVM applies to new VMs only"));
        }
        let image = image_name(&self.lab.image);
        if let Some(old) = vm.image.as_ref().filter(|old| **old != image) {
            self.info(format!("{node} keeps the OS image {old}; {image} applies to new VMs only"));
        }
        if let Some(old) = vm.pool.as_ref().filter(|old| *old != pool) {
            self.info(format!("{node} keeps its disk in pool {old}; pool {pool} applies to new VMs only"));
        }

        let changes = self.changes(&vm.settings);
        if !changes.is_empty() {
            let work = Work::Update { node: node.clone(), autostart: self.lab.hypervisor.autostart };
            let step = self.on(node, ids::update(node), Effect::Update, "update the VM's settings", work);
            self.draft.steps.push(step.changing(changes));
        }
        let summary = match vm.power {
            Power::Running => None,
            Power::Off => (vm.size == size).then_some("start the VM"),
            Power::Paused | Power::Asleep | Power::Saved => Some("resume the VM"),
        };
        let first = || [ids::start_network(), ids::update(node)];
        if let Some(summary) = summary {
            let step = self.on(node, ids::start(node), Effect::Update, summary, Work::Start { node: node.clone() });
            self.draft.steps.push(step.after(first()));
        }
        if vm.size != size {
            self.draft.steps.push(self.resize(node, vm, size).after(first()).after([ids::start(node)]));
        }
        Ok(())
    }

    fn resize(&self, node: &Name, vm: &Vm, new: Size) -> Step<Action> {
        let old = vm.size;
        let live = Hardware { kvm: vm.kvm, cpus: old.cpus, max_cpus: vm.max_cpus, memory_mib: old.memory_mib }
            .can_become_live(new);
        let (effect, summary) = match vm.power {
            Power::Off => (Effect::Update, "resize the stopped VM and start it"),
            _ if live => (Effect::Update, "resize the VM while it runs"),
            _ => (Effect::Disrupt, "shut the VM down, resize it and start it"),
        };
        let restart = effect == Effect::Disrupt;
        let work = Work::Resize { node: node.clone(), size: new, arch: self.facts.arch, restart };
        let step = self.on(node, ids::resize(node), effect, summary, work);
        step.changing(size_changes(old, new))
    }

    fn remove(&self, node: &Name, effect: Effect) -> Step<Action> {
        self.on(node, ids::remove(node), effect, "remove the VM and its root disk", Work::Remove { node: node.clone() })
    }
}

pub(super) fn size_changes(old: Size, new: Size) -> impl Iterator<Item = Change> {
    let changes = [
        Change::new("cpus", old.cpus, new.cpus),
        Change::new("memory", memory(old.memory_mib), memory(new.memory_mib)),
        Change::new("disk", format!("{} GiB", old.disk_gib), format!("{} GiB", new.disk_gib)),
    ];
    changes.into_iter().filter(|change| change.old != change.new)
}

fn refuse_shrinking(node: &Name, has_gib: u64, wanted: Size) -> Result<()> {
    if wanted.disk_gib < has_gib {
        let message = format!("the disk of {node} is {has_gib} GiB and cannot shrink to {} GiB", wanted.disk_gib);
        let hint = format!("set `disk = \"{has_gib}GiB\"` in [node.{node}], or replace the node with a new one");
        bail!(Fault::new(message).hint(hint));
    }
    Ok(())
}

/// Never the URL itself, which may hold a password.
fn image_name(image: &OsImage) -> String {
    match image {
        OsImage::Catalog { name, .. } => name.clone(),
        OsImage::Url { url, sha256 } => {
            format!("{} (sha256 {sha256:.12})", url.path().rsplit('/').next().unwrap_or_default())
        }
        OsImage::Path(path) => path.display().to_string(),
    }
}

fn memory(mib: u64) -> String {
    if mib.is_multiple_of(1024) { format!("{} GiB", mib / 1024) } else { format!("{mib} MiB") }
}
