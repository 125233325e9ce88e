//! Founding the cluster, adding nodes to it, and waiting until they work.

use bootstrap::api::Registration;
use bootstrap::network;
use plan::{Change, Effect, Note, StepId};
use topology::Cni;

use super::roster::{Seat, State};
use super::{Planner, Scope};
use crate::action::{Api, OnNode, ids};

impl Planner<'_> {
    pub(super) fn found(&mut self) {
        let founder = self.anchor;
        let summary = format!("found a Kubernetes v{} cluster", self.lab.cluster.version);
        self.add(
            self.on_node(ids::init(), founder, Effect::Create, summary, OnNode::Init)
                .after(self.preparation_of(founder)),
        );
        let finish =
            self.on_node(ids::finish_init(), founder, Effect::Create, "add kube-proxy and CoreDNS", OnNode::FinishInit);
        self.add(finish.after([ids::init()]));
    }

    /// Control planes join one at a time. Workers join together, as soon as the API lets them.
    pub(super) fn join(&mut self, scope: Scope, turn: &mut Vec<StepId>) {
        let upgraded = self.each_seat(ids::upgrade).into_iter().take(self.roster.control_planes().count());
        let upgraded: Vec<_> = upgraded.collect();
        let awaits_upgrade =
            matches!(self.anchor.state, State::Member { version, .. } if version != self.lab.cluster.version);
        let mut arrived = Vec::new();
        for seat in &self.roster.seats {
            let is_founder = scope == Scope::Found && seat.name == self.anchor.name;
            let is_rebuilt = seat.state == State::Replaced && scope == Scope::Change;
            match seat.state {
                State::Unknown(_) => continue,
                State::Member { .. } => self.register(seat, Vec::new()),
                _ if is_founder => self.register(seat, Vec::new()),
                _ if self.is_holding()
                    && (seat.is_control_plane() || awaits_upgrade || seat.state == State::Replaced) =>
                {
                    self.hold_back(seat);
                    continue;
                }
                _ if seat.is_control_plane() || is_rebuilt => {
                    // A control plane with no Node beside one that has a Node counts as dropped.
                    turn.push(ids::register(self.anchor.name));
                    self.join_one(seat, scope, turn);
                }
                _ => self.join_one(seat, scope, &mut upgraded.clone()),
            }
            if !seat.is_member() || scope == Scope::Found {
                self.await_working(seat);
                arrived.push(ids::ready(seat.name));
                if is_rebuilt {
                    turn.push(ids::ready(seat.name));
                }
            }
        }
        turn.extend(arrived);

        let dns_is_up = self.facts.cluster.present().is_some_and(|cluster| cluster.api.dns_available);
        if self.lab.cluster.cni == Cni::None {
            let text =
                "with cni = \"none\", nodes are Ready only once you add a pod network, and `up` does not wait for that";
            self.notes.extend((!dns_is_up).then(|| Note::Info(text.to_owned())));
        } else if !dns_is_up {
            let effect = if scope == Scope::Found { Effect::Create } else { Effect::Update };
            self.add(
                self.on_api(ids::dns(), "cluster", effect, "wait for cluster DNS", Api::AwaitDns)
                    .after([ids::finish_init()]),
            );
        }
    }

    fn join_one(&mut self, seat: &Seat, scope: Scope, turn: &mut Vec<StepId>) {
        let prepared = self.preparation_of(seat);
        self.clear_the_way(seat, scope, turn);
        self.register(seat, turn.clone());
        // Its pods must be reachable from the first one on.
        let members = self.roster.seats.iter().filter(|seat| seat.is_member());
        let routes: Vec<_> = members.map(|seat| ids::part(network::PART, seat.name)).collect();
        let summary = format!("join the cluster as a {}", seat.member.role);
        let step = self.on_node(ids::join(seat.name), seat, Effect::Create, summary, OnNode::Join);
        self.then(turn, step.after(prepared).after(routes).after([ids::register(seat.name)]));
    }

    /// etcd takes no new member while one is away, and a node is not given up while another is.
    fn hold_back(&mut self, seat: &Seat) {
        if seat.state == State::Replaced {
            self.steps.retain(|_, step| step.target != seat.name.as_str());
        }
        self.notes.push(Note::Held(format!("{} joins once every node can be reached", seat.name)));
    }

    fn register(&mut self, seat: &Seat, after: Vec<StepId>) {
        let node = seat.member.name.clone();
        let registration =
            Registration::new(&seat.member, seat.reach.ssh().cloned(), self.lab.cluster.cni == Cni::Routed);
        let (effect, summary, changes) = match self.facts.node(&node).filter(|_| seat.is_member()) {
            None => (Effect::Create, "register the Node, with its labels and taints", Vec::<Change>::new()),
            Some(facts) => match facts.changes_for(&registration) {
                Some(changes) => (Effect::Update, "update the Node's labels and taints", changes),
                None => return,
            },
        };
        let step =
            self.on_api(ids::register(seat.name), seat.name, effect, summary, Api::Register { node, registration });
        self.add(step.changing(changes).after(after).after([ids::claim(seat.name)]));
    }

    fn await_working(&mut self, seat: &Seat) {
        if self.lab.cluster.cni == Cni::None {
            return;
        }
        // A restored Node says what was true when the backup was taken.
        let restarted = self.request.backup().is_some() && seat.name == self.anchor.name;
        let (name, work) = (seat.name, Api::AwaitNode { node: seat.member.name.clone(), restarted });
        let ready = self.on_api(ids::ready(name), name, Effect::Create, "wait until the node is Ready", work);
        self.add(ready.after([ids::join(name), ids::register(name), ids::finish_init()]));
        let summary = "check that the node reaches cluster DNS through its Service";
        let services = self.on_node(ids::services(name), seat, Effect::Create, summary, OnNode::AwaitServices);
        self.add(services.after([ids::ready(name), ids::dns()]));
    }

    pub(super) fn proxy(&mut self, scope: Scope, turn: &mut Vec<StepId>) {
        let Some(cluster) = self.facts.cluster.present().filter(|_| scope == Scope::Change) else { return };
        let changes = Change::between(&cluster.api.proxy_settings, &self.distribution.proxy_settings(self.blueprint));
        if !changes.is_empty() && !self.is_holding() {
            let summary = "restart kube-proxy with new settings, node by node";
            let step = self.on_node(ids::proxy(), self.anchor, Effect::Disrupt, summary, OnNode::ReconfigureProxy);
            let members = self.roster.seats.iter().filter(|seat| seat.is_member());
            self.then(turn, step.changing(changes).after(members.map(|seat| ids::part(network::PART, seat.name))));
        }
    }
}
