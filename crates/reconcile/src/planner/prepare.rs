//! Making a machine fit to be a node: its mark, packages, files and images.

use std::time::Duration;

use anyhow::Result;
use bootstrap::{Blueprint, Distribution, Disturbance, NodePart, Peer, Place, Shape, network, vip};
use plan::{Change, Effect, Note, Step, StepId};
use provision::host::{Package, Part, PartState};
use provision::vm;
use topology::apps::HostNeed;
use topology::{Lab, Role, Topology};

use super::roster::{Seat, State};
use super::{Planner, Scope};
use crate::action::{Api, Local, OnNode, Work, ids};

const TRANSFER_DEADLINE: Duration = Duration::from_secs(2 * 3600);

pub fn packages(lab: &Lab, distribution: &dyn Distribution, role: Role) -> Vec<Package> {
    let for_apps = lab.apps.host_needs.iter().map(|need| match need {
        HostNeed::NfsClient => Package::NFS_CLIENT,
        HostNeed::Iscsi => Package::ISCSI,
    });
    let holds_vip = role == Role::ControlPlane && lab.cluster.topology == Topology::Ha;
    distribution
        .packages(lab)
        .into_iter()
        .chain(for_apps)
        .chain(vip::PACKAGES.into_iter().filter(|_| holds_vip))
        .collect()
}

impl Planner<'_> {
    /// All that disturbs nothing. What does, on a member, is left to `roll`.
    pub(super) fn prepare(&mut self, seat: &Seat, scope: Scope) -> Result<()> {
        if matches!(seat.state, State::Unknown(_)) {
            return Ok(());
        }
        if *seat.name != seat.member.name {
            let (new, old) = (seat.name, &seat.member.name);
            self.notes.push(Note::Info(format!(
                "{new} is the machine that joined as {old}, and Kubernetes still calls it that"
            )));
        }
        self.claim(seat);
        self.install_packages(seat);
        for NodePart { part, disturbance } in self.distribution.parts(self.blueprint, &seat.member)? {
            if !self.must_roll(seat, &part, disturbance)? {
                self.install(seat, part, Effect::Update)?.into_iter().for_each(|step| self.add(step));
            }
        }
        if let Some(vip) = self.roster.vip.filter(|_| seat.is_control_plane()) {
            self.install(seat, vip::part(Some(vip), &seat.member), Effect::Update)?
                .into_iter()
                .for_each(|step| self.add(step));
        }
        if let Some(step) = self.install(seat, network::part(&self.with_leavers(), &seat.member), Effect::Update)? {
            // The API's name moves to the virtual IP only once somebody can hold it.
            let moves = scope == Scope::Change && self.roster.vip.is_some();
            let holders = self.roster.control_planes().filter(|seat| seat.is_member() && moves);
            self.add(step.after(holders.map(|seat| ids::part(vip::PART, seat.name))));
        }
        if !seat.is_member() {
            self.images(seat);
        }
        Ok(())
    }

    /// With the API away, nothing can be drained. It may be only this machine that cannot reach it, so what restarts
    /// something still goes one at a time, and waits while a node is unknown.
    pub(super) fn repair(&mut self) -> Result<()> {
        let (mut installs, mut renewals, mut settings) = (Vec::new(), Vec::new(), Vec::new());
        for seat in &self.roster.seats {
            let State::Member { version, .. } = seat.state else { continue };
            // Which nodes there are to route to is not known.
            let mut parts = vec![network::part(self.blueprint, &seat.member)];
            parts.retain(|part| !matches!(state_of(seat, part), Ok(PartState::Outdated(_))));
            if version == self.lab.cluster.version {
                let vip = self.roster.vip.filter(|_| seat.is_control_plane());
                parts.extend(self.distribution.parts(self.blueprint, &seat.member)?.into_iter().map(|part| part.part));
                parts.extend(vip.map(|vip| vip::part(Some(vip), &seat.member)));
                settings.extend(self.configure(seat));
            }
            for part in parts {
                let effect = if runs(seat, &part) { Effect::Disrupt } else { Effect::Update };
                installs.extend(self.install(seat, part, effect)?);
            }
            renewals.extend(self.renew(seat));
        }
        let mut turn = Vec::new();
        let (starts, restarts): (Vec<_>, Vec<_>) = installs.into_iter().partition(|step| step.effect == Effect::Update);
        for step in starts.into_iter().chain(renewals).chain(settings).chain(restarts) {
            if step.effect == Effect::Update || !self.is_holding() {
                self.then(&mut turn, step);
            }
        }
        let before: Vec<_> = self.steps.keys().cloned().collect();
        self.add(self.on_api(ids::api(), "cluster", Effect::Update, "wait for the API", Api::Await).after(before));
        self.notes.extend(self.api_is_unknown().map(|why| Note::Held(format!("the cluster is unknown: {why}"))));
        Ok(())
    }

    /// Once nodes have left and the API's name has moved: their routes go, and a virtual IP that is no longer wanted.
    pub(super) fn tidy(&mut self, turn: &[StepId]) {
        let routes_change = self.with_leavers().peers != self.blueprint.peers && !self.is_holding();
        for seat in self.roster.seats.iter().filter(|seat| !matches!(seat.state, State::Unknown(_))) {
            let networks = self.each_seat(|name| ids::part(network::PART, name));
            let (old, new) =
                (network::part(&self.with_leavers(), &seat.member), network::part(self.blueprint, &seat.member));
            if routes_change && old.settings != new.settings {
                let changes = Change::between(&old.settings, &new.settings);
                let step =
                    self.on_node(ids::routes(seat.name), seat, Effect::Update, "drop old routes", OnNode::Install(new));
                self.add(step.changing(changes).after(turn.to_vec()).after([ids::part(network::PART, seat.name)]));
            }
            let none = vip::part(None, &seat.member);
            if self.roster.vip.is_none()
                && !self.is_holding()
                && matches!(state_of(seat, &none), Ok(PartState::Outdated(_)))
            {
                let id = ids::part(vip::PART, seat.name);
                let step = self.on_node(id, seat, Effect::Update, "give up the virtual IP", OnNode::Install(none));
                self.add(step.after(turn.to_vec()).after(networks));
            }
        }
    }

    /// Pods on a leaving node stay reachable until it is drained.
    fn with_leavers(&self) -> Blueprint {
        let mut blueprint = self.blueprint.clone();
        blueprint.peers.extend(self.leaving.keys().filter_map(|name| {
            let registration = self.facts.node(name)?.registration.as_ref()?;
            Some((name.clone(), Peer { address: registration.address, pod_range: registration.pod_range? }))
        }));
        blueprint
    }

    fn claim(&mut self, seat: &Seat) {
        let name = seat.name;
        if let Some(key) = seat.host.and_then(|host| host.new_key.clone()) {
            let summary = format!("trust and record the host key {}", key.fingerprint);
            self.add(Step::new(
                ids::host_key(name),
                name,
                Effect::Create,
                summary,
                Work::Local(Local::RecordHostKey(key)),
            ));
        }
        let place = Place {
            node: seat.member.name.clone(),
            role: seat.member.role,
            address: seat.member.address,
            pod_range: seat.member.pod_range,
            shape: Shape::of(self.lab),
            vip: self.roster.vip,
            schedulable_control_plane: self.roster.schedulable_control_plane,
        };
        let (effect, summary, new_vm, changes) = match seat.kept_host().and_then(|host| host.mark.as_ref()) {
            Some(mark) if mark.place == place && mark.owner.file == self.lab.path => return,
            Some(mark) => {
                let moved = Change::new("lab file", mark.owner.file.display(), self.lab.path.display());
                (Effect::Update, "update the host's mark", None, Some(moved).filter(|change| change.old != change.new))
            }
            None if seat.size.is_some() => {
                (Effect::Create, "wait for the VM, and mark it as the lab's", seat.size, None)
            }
            None => (Effect::Create, "mark the host as the lab's", None, None),
        };
        let step = self.on_node(ids::claim(name), seat, effect, summary, OnNode::Claim { place, new_vm });
        let resized = new_vm.map(|_| vm::ids::resize(name));
        self.add(step.changing(changes).after([ids::host_key(name), vm::ids::create(name)]).after(resized));
    }

    fn install_packages(&mut self, seat: &Seat) {
        let mut packages = packages(self.lab, self.distribution, seat.member.role);
        packages.retain(|package| !seat.kept_host().is_some_and(|host| host.facts.commands.contains(package.command)));
        if !packages.is_empty() {
            let commands: Vec<_> = packages.iter().map(|package| package.command).collect();
            let unless = if seat.kept_host().is_some() { "" } else { ", where missing" };
            let summary = format!("install {} with apt or dnf{unless}", commands.join(", "));
            self.add(self.on_node(
                ids::packages(seat.name),
                seat,
                Effect::Create,
                summary,
                OnNode::InstallPackages(packages),
            ));
        }
    }

    /// A part that is stopped has nothing left to disturb.
    pub(super) fn must_roll(&self, seat: &Seat, part: &Part, disturbance: Disturbance) -> Result<bool> {
        let upgrading = matches!(seat.state, State::Member { version, .. } if version != self.lab.cluster.version);
        let disturbs = disturbance != Disturbance::None && (upgrading || part.unit.is_none() || runs(seat, part));
        Ok(seat.is_member() && disturbs && state_of(seat, part)? != PartState::Current)
    }

    /// The step that makes the part current, if it is not. Its downloads are added.
    pub(super) fn install(&mut self, seat: &Seat, part: Part, on_member: Effect) -> Result<Option<Step<Work>>> {
        let (verb, changes) = match state_of(seat, &part)? {
            PartState::Current => return Ok(None),
            PartState::Missing => ("install", Vec::new()),
            PartState::Outdated(old) => ("update", Change::between(&old, &part.settings)),
            PartState::Altered => ("restore the edited or missing files of", Vec::new()),
            PartState::Stopped => ("start", Vec::new()),
        };
        let mut needs = vec![ids::packages(seat.name)];
        for supply in part.supplies() {
            let (id, work) = (ids::download(&supply.name), Work::Local(Local::Download(supply.clone())));
            let summary = format!("download {}, unless it is cached", supply.name);
            self.add(Step::new(id.clone(), "downloads", Effect::Create, summary, work).within(TRANSFER_DEADLINE));
            needs.push(id);
        }
        let effect = if seat.is_member() { on_member } else { Effect::Create };
        let (id, summary) = (ids::part(part.name, seat.name), format!("{verb} {}", part.summary));
        Ok(Some(self.on_node(id, seat, effect, summary, OnNode::Install(part)).changing(changes).after(needs)))
    }

    /// The table's images download ahead. A control plane says which are really needed.
    pub(super) fn images(&mut self, seat: &Seat) {
        let Some((lister, importer)) = self.distribution.image_parts() else { return };
        let mut needs = vec![ids::image_list()];
        for image in self.distribution.expected_images(self.lab) {
            if self.distribution.runs_on(&image, seat.member.role) {
                let id = ids::pull(&image, seat.member.arch);
                let summary = format!("download {image}, unless it is cached");
                let work = Work::Local(Local::Pull { image, arch: seat.member.arch });
                self.add(Step::new(id.clone(), "downloads", Effect::Create, summary, work).within(TRANSFER_DEADLINE));
                needs.push(id);
            }
        }
        let summary = format!("ask {} which images it needs", self.lab.cluster.distribution);
        let list = self.on_node(ids::image_list(), self.anchor, Effect::Create, summary, OnNode::ListImages);
        self.add(list.after([ids::part(lister, self.anchor.name)]));
        // A member's runtime works already, and may be replaced only later.
        needs.extend((!seat.is_member()).then(|| ids::part(importer, seat.name)));
        let summary = format!("import the images of a {}", seat.member.role);
        let step = self.on_node(ids::images(seat.name), seat, Effect::Create, summary, OnNode::ImportImages);
        self.add(step.after(needs).within(TRANSFER_DEADLINE));
    }

    /// Every step so far that works on this node's host.
    pub(super) fn preparation_of(&self, seat: &Seat) -> Vec<StepId> {
        let on_host = |step: &&Step<Work>| matches!(&step.action, Work::Node(reach, ..) if *reach == seat.reach);
        self.steps.values().filter(on_host).map(|step| step.id.clone()).collect()
    }
}

fn runs(seat: &Seat, part: &Part) -> bool {
    part.unit.zip(seat.host).is_some_and(|(unit, host)| host.facts.units.contains(unit))
}

fn state_of(seat: &Seat, part: &Part) -> Result<PartState> {
    seat.kept_host().map_or(Ok(PartState::Missing), |host| host.facts.state_of(part))
}
