//! Changes that restart something on a member, one node at a time.

use anyhow::Result;
use bootstrap::api::Departure;
use bootstrap::{Disturbance, Fitted, NodePart, Renewing, pki};
use plan::{Change, Effect, Note, Step, StepId};
use provision::vm;
use topology::Cni;

use super::Planner;
use super::roster::{Seat, State};
use crate::action::{Api, OnHost, OnNode, Work, ids};

impl Planner<'_> {
    pub(super) fn roll(&mut self, which: impl Fn(&Seat) -> bool, turn: &mut Vec<StepId>) -> Result<()> {
        let members = self.roster.seats.iter().filter(|seat| seat.is_member() && which(seat));
        members.into_iter().try_for_each(|seat| self.roll_one(seat, turn))
    }

    fn roll_one(&mut self, seat: &Seat, turn: &mut Vec<StepId>) -> Result<()> {
        let (name, node) = (seat.name, || seat.member.name.clone());
        let mut parts = self.distribution.parts(self.blueprint, &seat.member)?;
        parts.retain(|part| self.must_roll(seat, &part.part, part.disturbance).unwrap_or(true));
        let (upgrade, configure, renew) = (self.upgrade(seat), self.configure(seat), self.renew(seat));
        let reboots = self.steps.get(&vm::ids::resize(name)).is_some_and(|step| step.effect == Effect::Disrupt);
        let disturbs = reboots || !parts.is_empty() || upgrade.is_some() || configure.is_some() || renew.is_some();
        if self.is_holding() {
            self.notes
                .extend(disturbs.then(|| Note::Held(format!("{name} is restarted once every node can be reached"))));
            return Ok(());
        }

        if upgrade.is_some() {
            self.images(seat);
        }
        // A node that only has to be waited for holds no other up.
        let mut own = self.preparation_of(seat);
        if disturbs {
            own.append(turn);
        }
        if disturbs && seat.is_control_plane() && self.roster.vip.is_some() {
            let work = Work::Host(seat.reach.clone(), OnHost::CheckQuorumWithout { node: node() });
            let summary = "check that etcd keeps its quorum without this node";
            self.then(&mut own, self.step(ids::quorum(name), name, Effect::Update, summary, work));
        }
        let drains = reboots || upgrade.is_some() || parts.iter().any(|part| part.disturbance == Disturbance::Drain);
        let restarts_kubelet = reboots || !parts.is_empty() || renew.is_some();
        renew.into_iter().chain(upgrade).chain(configure).for_each(|step| self.then(&mut own, step));
        if drains {
            let work = Api::Drain { node: node(), departure: Departure::Restart, may_lose: [].into() };
            self.then(&mut own, self.on_api(ids::drain(name), name, Effect::Disrupt, "move its pods away", work));
        }
        for NodePart { part, .. } in parts {
            self.install(seat, part, Effect::Disrupt)?.into_iter().for_each(|step| self.then(&mut own, step));
        }
        self.then_added(&mut own, &vm::ids::resize(name));
        let fitted = self.fit(seat, reboots).map(|step| self.then(&mut own, step)).is_some();

        let facts = self.facts.node(&seat.member.name);
        // After a power cut, the Node still says what was true before it.
        let reported_boot = facts.and_then(|node| node.boot_id.as_ref());
        let is_stale = reported_boot.zip(seat.host).is_some_and(|(reported, host)| *reported != host.facts.boot_id);
        let restarted = restarts_kubelet || fitted || is_stale;
        let is_down = (is_stale || facts.is_some_and(|node| node.ready.is_err())) && self.lab.cluster.cni != Cni::None;
        if is_down || (disturbs || fitted) && facts.is_some_and(|node| node.ready.is_ok()) {
            let work = Api::AwaitNode { node: node(), restarted };
            self.then(
                &mut own,
                self.on_api(ids::ready(name), name, Effect::Update, "wait until the node is Ready", work),
            );
        }
        if drains || facts.is_some_and(|node| node.cordoned_by_us) {
            let work = Api::Uncordon { node: node() };
            self.then(
                &mut own,
                self.on_api(ids::uncordon(name), name, Effect::Update, "let pods run on it again", work),
            );
        }
        if disturbs {
            *turn = own;
        }
        Ok(())
    }

    /// A drain may have moved every DNS pod, and on a lone node they come back only after the uncordon.
    pub(super) fn await_moved_dns(&mut self, turn: &[StepId]) {
        let moves_pods =
            |step: &&Step<Work>| matches!(step.action, Work::Api(Api::Drain { .. } | Api::Uncordon { .. }));
        let moves: Vec<_> = self.steps.values().filter(moves_pods).map(|step| step.id.clone()).collect();
        if !moves.is_empty() && self.lab.cluster.cni != Cni::None && !self.steps.contains_key(&ids::dns()) {
            let step = self.on_api(ids::dns(), "cluster", Effect::Update, "wait for cluster DNS", Api::AwaitDns);
            self.add(step.after(moves).after(turn.to_vec()));
        }
    }

    /// Once a control plane is upgraded, the backup from before it is the one to keep.
    pub(super) fn back_up_before_upgrade(&mut self, turn: &mut Vec<StepId>) {
        let mut members = self.roster.control_planes().filter(|seat| seat.is_member()).peekable();
        if members.peek().is_some() && members.all(|seat| self.upgrade(seat).is_some()) && !self.is_holding() {
            let backup = super::backup::take(self.distribution, self.facts, &crate::BackupTarget::default());
            backup.into_iter().for_each(|step| self.then(turn, step.after([ids::credentials()])));
        }
    }

    fn upgrade(&self, seat: &Seat) -> Option<Step<Work>> {
        let wanted = self.lab.cluster.version;
        let State::Member { version, settings } = seat.state else { return None };
        let mut members = self.roster.control_planes().filter(|seat| seat.is_member());
        let is_first = members.next().is_some_and(|first| first.name == seat.name);
        let leads =
            is_first && members.all(|other| !matches!(other.state, State::Member { version, .. } if version == wanted));
        let work = OnNode::Upgrade { leads, settings: settings.clone() };
        let summary =
            if seat.is_control_plane() { "upgrade the control plane" } else { "upgrade the kubelet's settings" };
        let step = self.on_node(ids::upgrade(seat.name), seat, Effect::Disrupt, summary, work);
        (version != wanted)
            .then(|| step.changing([Change::new("version", format!("v{version}"), format!("v{wanted}"))]))
    }

    pub(super) fn configure(&self, seat: &Seat) -> Option<Step<Work>> {
        let State::Member { settings, .. } = seat.state else { return None };
        let changes = Change::between(settings, &self.distribution.control_plane_settings(self.blueprint));
        let summary = "restart the control plane with new settings";
        let step = self.on_node(ids::configure(seat.name), seat, Effect::Disrupt, summary, OnNode::Reconfigure);
        (seat.is_control_plane() && !changes.is_empty()).then(|| step.changing(changes))
    }

    pub(super) fn renew(&self, seat: &Seat) -> Option<Step<Work>> {
        let expires = seat.host?.certificates_expire(self.distribution.ca_file())?;
        let summary = format!("renew the certificates that expire on {}", expires.strftime("%F"));
        let step = self.on_node(ids::renew(seat.name), seat, Effect::Disrupt, summary, OnNode::RenewCertificates);
        let was_cut_short = matches!(seat.host?.facts.record(), Ok(Some(Renewing(true))));
        (was_cut_short || pki::is_due(expires, self.facts.now)).then_some(step)
    }

    /// Also planned on its own, where a run was cut short after the resize.
    fn fit(&self, seat: &Seat, reboots: bool) -> Option<Step<Work>> {
        let size = seat.size?;
        let is_fitted =
            seat.host?.fitted == Some(Fitted(size)) && !self.steps.contains_key(&vm::ids::resize(seat.name));
        let summary = "grow the file system, and have the kubelet report the new size";
        let work = OnNode::Fit { size, rebooted: reboots };
        (!is_fitted).then(|| self.on_node(ids::fit(seat.name), seat, Effect::Update, summary, work))
    }
}
