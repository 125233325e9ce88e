//! Live progress: a line for each node and each download on a terminal, and plain lines anywhere else.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};
use plan::{Event, Outcome, Step, StepId};
use reconcile::{Action, Proposal};

use super::{duration, printable};

/// How often a plain log says what a long step is waiting for.
const REMIND_EVERY: Duration = Duration::from_secs(15);

pub struct Progress<'a> {
    steps: BTreeMap<&'a StepId, &'a Step<Action>>,
    running: BTreeMap<&'a StepId, Running>,
    /// By target: how many steps there are, and how many have ended.
    tally: BTreeMap<&'a str, (usize, usize)>,
    terminal: MultiProgress,
    lines: BTreeMap<&'a str, ProgressBar>,
    started: Instant,
}

struct Running {
    detail: String,
    reminded: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(proposal: &'a Proposal) -> Self {
        let mut tally = BTreeMap::<_, (usize, usize)>::new();
        proposal.plan.steps().iter().for_each(|step| tally.entry(step.target.as_str()).or_default().0 += 1);
        Self {
            steps: proposal.plan.steps().iter().map(|step| (&step.id, step)).collect(),
            running: BTreeMap::new(),
            tally,
            terminal: MultiProgress::new(),
            lines: BTreeMap::new(),
            started: Instant::now(),
        }
    }

    pub fn show(&mut self, event: Event) {
        let (Event::Started { step: id }
        | Event::Status { step: id, .. }
        | Event::Transfer { step: id, .. }
        | Event::Notice { step: id, .. }
        | Event::Finished { step: id, .. }) = &event;
        let Some(&step) = self.steps.get(id) else { return };
        match event {
            Event::Started { .. } => {
                _ = self.running.insert(&step.id, Running { detail: String::new(), reminded: Instant::now() })
            }
            Event::Status { text, .. } => self.detail(step, text),
            Event::Transfer { bytes, total: None, .. } => self.detail(step, HumanBytes(bytes).to_string()),
            Event::Transfer { bytes, total: Some(total), .. } => {
                self.detail(step, format!("{} of {}", HumanBytes(bytes), HumanBytes(total)));
            }
            Event::Notice { text, .. } => self.say(step, &text),
            Event::Finished { outcome, took, .. } => self.finish(step, &outcome, took),
        }
        self.draw(step);
    }

    pub fn tick(&mut self) {
        self.lines.values().for_each(ProgressBar::tick);
        let mut reminders = Vec::new();
        for (id, running) in self.running.iter_mut().filter(|(_, running)| running.reminded.elapsed() > REMIND_EVERY) {
            running.reminded = Instant::now();
            reminders.extend(self.steps.get(id).map(|step| (*step, running.describe(step))));
        }
        if self.terminal.is_hidden() {
            reminders.iter().for_each(|(step, text)| self.say(step, &format!("still at: {text}")));
        }
    }

    fn detail(&mut self, step: &Step<Action>, text: String) {
        if let Some(running) = self.running.get_mut(&step.id) {
            running.detail = text;
        }
    }

    fn finish(&mut self, step: &'a Step<Action>, outcome: &Outcome, took: Duration) {
        self.running.remove(&step.id);
        let (all, ended) = self.tally.entry(&step.target).or_default();
        *ended += usize::from(matches!(outcome, Outcome::Done | Outcome::Warned(_)));
        let is_last = ended == all;
        match outcome {
            Outcome::Done if self.terminal.is_hidden() => {
                self.say(step, &format!("{} ({})", step.summary, duration(took)))
            }
            Outcome::Done if is_last => self.say(step, "done"),
            Outcome::Warned(why) => self.say(step, &format!("warning: could not {}: {}", step.summary, why.message)),
            Outcome::Failed(_) => self.say(step, &format!("FAILED to {}", step.summary)),
            Outcome::Done | Outcome::Skipped { .. } | Outcome::Cancelled => {}
        }
    }

    fn say(&self, step: &Step<Action>, text: &str) {
        let line = printable(&format!("[{:6.1}s] {}: {text}", self.started.elapsed().as_secs_f32(), step.target));
        self.terminal.suspend(|| eprintln!("{line}"));
    }

    /// Redraws the line that the step is on.
    fn draw(&mut self, step: &'a Step<Action>) {
        if self.terminal.is_hidden() {
            return;
        }
        let line_of = |step: &'a Step<Action>| if step.target == "downloads" { step.id.as_str() } else { &step.target };
        let name = line_of(step);
        let running = self.running.iter().filter_map(|(id, running)| Some((*self.steps.get(id)?, running)));
        let doing: Vec<_> =
            running.filter(|(other, _)| line_of(other) == name).map(|(step, running)| running.describe(step)).collect();
        if doing.is_empty() {
            self.lines.remove(name).inspect(|line| self.terminal.remove(line));
            return;
        }
        let line = self.lines.entry(name).or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {prefix:.bold} {wide_msg}");
            self.terminal
                .add(ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner())))
        });
        let (all, ended) = self.tally.get(step.target.as_str()).copied().unwrap_or_default();
        line.set_prefix(printable(&format!("{} {ended}/{all}", step.target)));
        line.set_message(printable(&doing.join("; ")).replace('\n', " "));
    }
}

impl Running {
    fn describe(&self, step: &Step<Action>) -> String {
        if self.detail.is_empty() { step.summary.clone() } else { format!("{}: {}", step.summary, self.detail) }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        let _ = self.terminal.clear();
    }
}
