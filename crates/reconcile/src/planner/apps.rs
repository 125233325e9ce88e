//! Where the apps' steps go among the cluster's.

use addons::Phase;
use plan::{Draft, Effect, Step, StepId};

use super::{Planner, Scope};
use crate::action::{Api, Work, ids};

impl Planner<'_> {
    pub(super) fn apps(&mut self, scope: Scope, apps: Draft<addons::Action>) {
        if scope == Scope::Wait {
            return;
        }
        self.notes.extend(apps.notes);
        let founded = [ids::credentials(), ids::finish_init()];
        let mut working = [self.each_seat(ids::packages), vec![ids::dns()]].concat();
        let mut steady = Vec::new();
        // With `--only`, an app needs a cluster, and not the other work that is pending on one.
        if scope == Scope::Found || self.request.only.is_empty() {
            let is_on_cluster = |step: &&Step<Work>| !matches!(step.action, Work::Local(_));
            working.extend(self.last_among(self.steps.values().filter(is_on_cluster)));
            let control_planes = self.roster.control_planes().filter(|seat| seat.is_member());
            let restarts = control_planes
                .flat_map(|seat| [ids::upgrade, ids::configure, ids::renew, ids::fit].map(|id| id(seat.name)));
            steady.extend(restarts);
        }

        let network = apps.steps.iter().filter(|step| step.action.phase() == Phase::Network);
        let network: Vec<_> = network.map(|step| step.id.clone()).collect();
        let awaits_pods = self.each_seat(ids::ready).into_iter().chain([ids::dns()]);
        for id in awaits_pods {
            if let Some(step) = self.steps.get_mut(&id).filter(|step| step.effect == Effect::Create) {
                step.needs.extend(network.clone());
            }
        }
        // One step stands for all of these, or the graph would have an edge for each node and app.
        working.retain(|id| self.steps.contains_key(id));
        if !working.is_empty() && apps.steps.iter().any(|step| step.action.phase() == Phase::Apps) {
            let effect = if scope == Scope::Found { Effect::Create } else { Effect::Update };
            let step =
                self.on_api(ids::apps(), "cluster", effect, "check that the cluster is ready for apps", Api::Await);
            self.add(step.after(working));
        }
        for step in apps.steps {
            let needs = match step.action.phase() {
                Phase::Local => Vec::new(),
                Phase::Network => [&founded[..], &steady].concat(),
                Phase::Apps => [&founded[..], &[ids::apps()]].concat(),
            };
            self.add(step.map(Work::App).after(needs));
        }
    }

    /// Those that no other step needs. Waiting for them is waiting for all.
    fn last_among<'a>(&self, steps: impl Iterator<Item = &'a Step<Work>>) -> Vec<StepId> {
        let needed: std::collections::BTreeSet<_> = self.steps.values().flat_map(|step| &step.needs).collect();
        steps.map(|step| &step.id).filter(|id| !needed.contains(id)).cloned().collect()
    }
}
