//! Taking nodes out of the cluster, for good or to rebuild them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use bootstrap::api::Departure;
use bootstrap::{Membership, network};
use plan::{Effect, Note, Step, StepId};
use provision::vm;
use topology::{Name, Role};

use super::roster::{Seat, State};
use super::{Planner, Scope};
use crate::action::{Api, OnHost, Work, ids};
use crate::hosts::Reach;

/// A machine on its way out.
pub struct Leaver {
    /// What its steps are named after.
    name: Name,
    node: Name,
    reach: Reach,
    /// Set for a control plane.
    etcd_address: Option<Ipv4Addr>,
    /// It carries the lab's mark for this node, and answers.
    is_ours: bool,
}

impl Planner<'_> {
    /// Those that go before anything joins, and those that go last, when their pods have somewhere to go.
    pub(super) fn departures(&mut self) -> (Vec<Leaver>, Vec<Leaver>) {
        if self.is_holding() {
            self.notes.extend(
                self.leaving.keys().map(|name| Note::Held(format!("{name} stays until every node can be reached"))),
            );
            return (Vec::new(), Vec::new());
        }
        let leaving = self.leaving.iter().map(|(name, reach)| self.leaver(name, name, reach));
        // etcd takes no new member while it has a dead one, and a lone control plane needs no election.
        let (mut first, last): (Vec<_>, Vec<_>) =
            leaving.partition(|leaver| leaver.etcd_address.is_some() && (!leaver.is_ours || self.roster.vip.is_none()));
        let dead = self.roster.control_planes().filter(|seat| self.is_dead_member(seat));
        first.extend(dead.map(|seat| self.leaver(seat.name, &seat.member.name, &seat.reach)));
        first.sort_by_key(|leaver| leaver.is_ours);
        (first, last)
    }

    /// The cluster may know it, and its machine does not know the cluster.
    fn is_dead_member(&self, seat: &Seat) -> bool {
        let membership = seat.host.and_then(|host| host.membership.as_ref());
        let is_known = self.facts.node(&seat.member.name).is_some() || membership.is_some();
        match seat.state {
            State::Outside => is_known,
            State::Replaced => {
                is_known
                    && self.request.backup().is_none()
                    && seat.host.is_some_and(|host| host.mark.is_none())
                    && seat.size.is_none()
            }
            State::Unknown(_) | State::Founding | State::Member { .. } => false,
        }
    }

    fn leaver(&self, name: &Name, node: &Name, reach: &Reach) -> Leaver {
        let mark = self.facts.host(reach).and_then(|host| host.mark.as_ref());
        let place =
            mark.filter(|mark| mark.owner.lab == self.lab.name && mark.place.node == *node).map(|mark| &mark.place);
        let registered = self.facts.node(node).and_then(|node| node.registration.as_ref()).map(|r| (r.role, r.address));
        let known_as = registered.or(place.map(|place| (place.role, place.address)));
        Leaver {
            name: name.clone(),
            node: node.clone(),
            reach: reach.clone(),
            etcd_address: known_as.filter(|(role, _)| *role == Role::ControlPlane).map(|(_, address)| address),
            is_ours: place.is_some(),
        }
    }

    pub(super) fn leave(&mut self, leavers: Vec<Leaver>, turn: &mut Vec<StepId>) {
        for leaver in leavers {
            if self.leaving.contains_key(&leaver.node) {
                // No node may still look for the API on this one.
                turn.extend(
                    self.roster.seats.iter().filter(|s| s.is_member()).map(|s| ids::part(network::PART, s.name)),
                );
                self.take_out(&leaver, turn);
            } else {
                self.forget(&leaver, turn);
            }
        }
    }

    /// Removes what is left of a node's earlier life, before it joins.
    pub(super) fn clear_the_way(&mut self, seat: &Seat, scope: Scope, turn: &mut Vec<StepId>) {
        let leaver = self.leaver(seat.name, &seat.member.name, &seat.reach);
        if scope == Scope::Found && (seat.state == State::Replaced || self.request.backup().is_some()) {
            turn.push(ids::finish_init());
            self.delete_node(&leaver, turn);
        } else if self.is_dead_member(seat) {
            let was_joining = seat.host.is_some_and(|host| host.membership == Some(Membership::Joining));
            if seat.host.is_none_or(|host| host.mark.is_none()) && !was_joining {
                self.notes
                    .push(Note::Warning(format!("{} was in the cluster, and its machine is blank or gone", seat.name)));
            }
            if !seat.is_control_plane() {
                self.forget(&leaver, turn);
            }
        } else if seat.state == State::Replaced {
            self.take_out(&leaver, turn);
            for first in [ids::claim(seat.name), vm::ids::create(seat.name)] {
                self.steps.entry(first).and_modify(|step| step.needs.extend(turn.clone()));
            }
        }
    }

    /// The Node goes last, so that a run that is cut short finds the machine again.
    fn take_out(&mut self, leaver: &Leaver, turn: &mut Vec<StepId>) {
        let Leaver { name, node, reach, .. } = leaver;
        let in_cluster = self.facts.local_data.get(node).cloned().unwrap_or_default();
        let loses: BTreeSet<_> = in_cluster.iter().cloned().chain(self.data_on_disk(reach)).collect();

        if self.facts.node(node).is_some() {
            let work = Api::Drain { node: node.clone(), departure: Departure::Removal, may_lose: in_cluster };
            self.then(turn, self.on_api(ids::drain(name), name, Effect::Disrupt, "move its pods to other nodes", work));
        }
        self.leave_etcd(leaver, turn);
        let mut last = vm::ids::remove(name);
        if self.steps.contains_key(&last) {
            self.then_added(turn, &last);
        } else if leaver.is_ours {
            last = ids::reset(name);
            self.then(turn, self.reset(name, reach));
        } else {
            last = ids::delete_node(name);
            if let Some(Err(why)) = self.facts.hosts.get(reach) {
                self.notes.push(Note::Warning(format!(
                    "{name} leaves the cluster, but its host cannot be reset ({why}); reinstall it before it runs again"
                )));
            }
        }
        self.delete_node(leaver, turn);
        if let Some(step) = self.steps.remove(&last) {
            self.add(step.losing(loses));
        }
    }

    /// What goes with a VM's disk. Deleting a Node or a claim by hand does not make those files worthless.
    pub(super) fn data_on_disk(&self, reach: &Reach) -> Vec<String> {
        match self.facts.hosts.get(reach).filter(|_| reach.ssh().is_none()) {
            Some(Ok(host)) => host.facts.volumes.iter().map(|folder| format!("volume folder {folder}")).collect(),
            Some(Err(_)) => vec!["whatever is on its disk, which could not be looked at".to_owned()],
            None => Vec::new(),
        }
    }

    pub(super) fn reset(&self, name: &Name, reach: &Reach) -> Step<Work> {
        let summary = "stop Kubernetes and remove its files; volume folders stay on the host";
        self.step(ids::reset(name), name, Effect::Disrupt, summary, Work::Host(reach.clone(), OnHost::Reset))
    }

    fn forget(&mut self, leaver: &Leaver, turn: &mut Vec<StepId>) {
        self.leave_etcd(leaver, turn);
        self.delete_node(leaver, turn);
    }

    fn leave_etcd(&mut self, Leaver { name, node, reach, etcd_address, .. }: &Leaver, turn: &mut Vec<StepId>) {
        if let Some(address) = *etcd_address {
            let is_member = |host: &crate::facts::Host| {
                host.is_member()
                    && host
                        .mark
                        .as_ref()
                        .is_some_and(|mark| mark.owner.lab == self.lab.name && mark.place.node == *node)
            };
            let living = self.facts.host(reach).is_some_and(is_member).then(|| reach.clone());
            let work =
                Work::Host(self.anchor.reach.clone(), OnHost::RemoveFromEtcd { node: node.clone(), address, living });
            let summary = "remove its etcd member, if the others keep their quorum";
            self.then(
                turn,
                self.step(ids::leave_etcd(name), name, Effect::Disrupt, summary, work).after([ids::finish_init()]),
            );
        }
    }

    fn delete_node(&mut self, Leaver { name, node, .. }: &Leaver, turn: &mut Vec<StepId>) {
        let work = Api::DeleteNode { node: node.clone() };
        self.then(turn, self.on_api(ids::delete_node(name), name, Effect::Disrupt, "delete the Node", work));
    }
}
