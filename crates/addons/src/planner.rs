//! From findings to steps.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, Result};
use plan::{Change, Draft, Effect, Note, Step, StepId};
use topology::Lab;
use topology::apps::{Block, BlockId, Chart, Content, Stage};

use crate::action::{Action, Known, Task, Work};
use crate::apply::remove::Seen;
use crate::diff;
use crate::helm::chart;
use crate::kept::{self, Why};
use crate::leftover::{Fate, Leftover, is_store};
use crate::observe::{ChartWork, Facts, Finding, Findings, Removed};
use crate::order::Order;

/// Lets a step that has given up say why, and record its failure, before the engine ends it.
const GRACE: Duration = Duration::from_secs(60);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_LIST: usize = 20;

/// With `destroy_undeclared`, data that the lab no longer declares gets destroy steps. Else it is kept and reported.
pub fn plan(lab: &Lab, facts: &Facts, destroy_undeclared: bool) -> Result<Draft<Action>> {
    let findings = match &facts.findings {
        Ok(findings) => findings,
        Err(why) => {
            return Ok(Draft { steps: Vec::new(), notes: vec![Note::Held(format!("apps are left alone: {why}"))] });
        }
    };
    let known = Known { index: findings.index.clone(), ledger: findings.ledger.clone() };
    let mut planner = Planner { lab, findings, known, draft: Draft::default() };
    planner.draft.notes.extend(lab.apps.notes.iter().cloned().map(Note::Info));
    planner.draft.notes.extend(findings.notes.iter().cloned());
    let applying = planner.blocks()?;
    planner.removals(applying, destroy_undeclared);
    planner.recovery();
    Ok(planner.draft)
}

struct Planner<'a> {
    lab: &'a Lab,
    findings: &'a Findings,
    known: Known,
    draft: Draft<Action>,
}

impl Planner<'_> {
    /// Returns the ids of the steps that apply blocks.
    fn blocks(&mut self) -> Result<Vec<StepId>> {
        let mut order = Order::new(self.lab, self.findings);
        let (mut applying, mut unchanged, mut downloads) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (id, block) in &self.lab.apps.blocks {
            let finding = self.findings.blocks.get(id).with_context(|| format!("{id} was not observed"))?;
            self.draft.notes.extend(finding.notes.iter().cloned());
            if finding.changes.is_empty() {
                unchanged.push(id.as_str());
                continue;
            }
            let needed = self.downloads(id, block, finding);
            let step = self.apply_step(id, block, finding).after(order.steps_before(id));
            applying.push(step.id.clone());
            self.draft.steps.push(step.after(needed.iter().map(|download| download.id.clone())));
            downloads.extend(needed.into_iter().map(|download| (download.id.clone(), download)));
        }
        self.draft.steps.extend(downloads.into_values());
        if !unchanged.is_empty() {
            self.draft.notes.push(Note::Info(format!("unchanged: {}", listed(&unchanged))));
        }
        Ok(applying)
    }

    fn apply_step(&self, id: &BlockId, block: &Block, finding: &Finding) -> Step<Action> {
        let render = finding.chart != ChartWork::None;
        let (effect, verb) = match (finding.exists, finding.restarts, render) {
            (false, _, true) => (Effect::Create, "install"),
            (false, _, false) => (Effect::Create, "create"),
            (true, restarts, _) => (if restarts { Effect::Disrupt } else { Effect::Update }, "update"),
        };
        let summary = format!("{verb} {id}{}", if finding.restarts { ", which restarts pods" } else { "" });
        let task =
            Task::Apply { block: id.clone(), inputs: finding.inputs.clone(), render, intents: finding.intents.clone() };
        let timeout = Duration::from_secs(block.timeout_seconds);
        let action = Action(Work::OnCluster { task, stage: block.stage, timeout, known: self.known.clone() });
        let step = Step::new(StepId::new(id.as_str()), id, effect, summary, action);
        step.changing(finding.changes.iter().cloned())
            .losing(finding.loses.iter().cloned())
            .within(timeout.saturating_add(GRACE))
    }

    /// A release that the plan has rendered has them in the cache.
    fn downloads(&self, id: &BlockId, block: &Block, finding: &Finding) -> Vec<Step<Action>> {
        let (Content::Release(release), ChartWork::Unseen) = (&block.content, finding.chart) else { return Vec::new() };
        let step = |name: &str, what: String, work| {
            Step::new(StepId::of("download", name), "downloads", Effect::Create, format!("fetch {what}"), Action(work))
        };
        let mut steps = vec![step("helm", format!("helm {}", self.lab.versions.helm), Work::DownloadHelm)];
        if !matches!(release.chart, Chart::Local(_)) {
            steps.push(step(
                id.as_str(),
                format!("chart {}", chart::describe(&release.chart)),
                Work::DownloadChart(id.clone()),
            ));
        }
        steps
    }

    fn recovery(&mut self) {
        let keys = &self.findings.recovered;
        if !keys.is_empty() {
            let summary = "save generated values that only the cluster has; they stay as they are";
            let action = Action(Work::SaveRecovered(keys.clone()));
            let changes =
                keys.iter().map(|key| Change { field: key.clone(), old: None, new: Some("from the cluster".into()) });
            self.draft.steps.push(
                Step::new(StepId::of("save", "secrets"), "secrets", Effect::Update, summary, action).changing(changes),
            );
        }
    }

    /// In stages: what owns claims while its operator still runs, other objects, releases, and then the data itself.
    fn removals(&mut self, mut before: Vec<StepId>, destroy: bool) {
        let undeclared = &self.findings.undeclared;
        // Such a chart may turn out to use a namespace, a CRD or a claim that looks undeclared now.
        let unseen = self.findings.blocks.iter().find(|(_, finding)| finding.chart == ChartWork::Unseen);
        let (mut plain, mut owners, mut data) = (Vec::new(), Vec::new(), Vec::new());
        let mut kept = Vec::new();
        for leftover in &undeclared.objects {
            let id = &leftover.live.id;
            match (&leftover.fate, unseen) {
                (Fate::Delete | Fate::Disown, _) => plain.push(leftover),
                (Fate::Keep(why), _) => kept.push((id, Why::Always(why))),
                (Fate::Data(what), _) if !destroy => kept.push((id, Why::NotAsked(what))),
                (Fate::Data(_), Some((block, _))) => kept.push((id, Why::Until(block))),
                (Fate::Data(_), None) if is_store(id) => data.push(leftover),
                (Fate::Data(_), None) => owners.push(leftover),
            }
        }
        self.draft.notes.extend(kept::notes(&kept));
        let stages = [
            self.removal("destroy/owners", "destroy undeclared objects that own data", &owners, Task::Destroy),
            self.removal("prune", "remove what is no longer declared", &plain, Task::Prune),
            undeclared.releases.iter().map(|removed| self.uninstall(removed)).collect(),
            self.removal("destroy/data", "destroy undeclared data", &data, Task::Destroy),
        ];
        for steps in stages.into_iter().filter(|steps| !steps.is_empty()) {
            let ids = steps.iter().map(|step| step.id.clone()).collect();
            self.draft.steps.extend(steps.into_iter().map(|step| step.after(before.iter().cloned())));
            before = ids;
        }
    }

    fn removal(
        &self,
        id: &str,
        summary: &str,
        leftovers: &[&Leftover],
        task: fn(Vec<Seen>) -> Task,
    ) -> Vec<Step<Action>> {
        if leftovers.is_empty() {
            return Vec::new();
        }
        let changes = leftovers.iter().map(|Leftover { live, fate }| match fate {
            Fate::Disown => diff::event(&live.id, "stays, without the lab's marks: it was there before"),
            _ => diff::removal(&live.id),
        });
        let loses = leftovers.iter().filter_map(|leftover| match &leftover.fate {
            Fate::Data(what) => Some(what.clone()),
            _ => None,
        });
        let task = task(leftovers.iter().map(|leftover| Seen::of(&leftover.live)).collect());
        vec![self.removal_step(StepId::new(id), "undeclared", summary.to_owned(), task).changing(changes).losing(loses)]
    }

    fn uninstall(&self, removed: &Removed) -> Step<Action> {
        let id = &removed.id;
        let task = Task::Uninstall { release: id.clone(), hooks: !removed.delete_hooks.is_empty() };
        let name = id.to_string();
        let dependents = self.findings.undeclared.releases.iter().filter(|other| other.needs.contains(&name));
        let target = removed.block.as_deref().unwrap_or("undeclared");
        self.removal_step(StepId::of("uninstall", id), target, format!("uninstall release {id}"), task)
            .changing(removed.objects.iter().map(diff::removal))
            .losing(removed.delete_hooks.iter().map(|hook| format!("whatever its {hook} erases")))
            .after(dependents.map(|other| StepId::of("uninstall", &other.id)))
    }

    fn removal_step(&self, id: StepId, target: &str, summary: String, task: Task) -> Step<Action> {
        let work = Work::OnCluster { task, stage: Stage::Apps, timeout: REMOVAL_TIMEOUT, known: self.known.clone() };
        Step::new(id, target, Effect::Update, summary, Action(work)).within(REMOVAL_TIMEOUT + GRACE)
    }
}

fn listed(names: &[&str]) -> String {
    let shown = names.iter().take(LONGEST_LIST).copied().collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(LONGEST_LIST) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
