//! Running plans under the lab's lock, with progress, a log, and Ctrl-C.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use plan::{Fault, Outcome};
use reconcile::{LabLock, Proposal, Session};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::labs;
use crate::view::{self, Progress};

const INTERRUPTED: i32 = 130;
/// Only our own crates: a library's debug output could hold a secret.
const LOGGED: [&str; 7] = ["addons", "artifacts", "bootstrap", "homelab", "plan", "provision", "reconcile"];

pub struct Applier {
    session: Arc<Session>,
    lock: LabLock,
    log: PathBuf,
    /// The command that carries on after a failure.
    again: String,
    json: bool,
    started: Instant,
    /// Stops the plan that is running, if one is.
    running: watch::Sender<Option<CancellationToken>>,
}

/// The first signal lets running steps end. Any other ends the process.
fn handle_signals(running: watch::Receiver<Option<CancellationToken>>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            match running.borrow().as_ref().filter(|stop| !stop.is_cancelled()) {
                Some(stop) => stop.cancel(),
                None => std::process::exit(INTERRUPTED),
            }
            eprintln!("\nStopping once the running steps end. Press Ctrl-C again to stop now; that is safe too.");
        }
    });
    Ok(())
}

impl Applier {
    pub fn start(session: &Arc<Session>, command: &str, lab: Option<&str>, json: bool) -> Result<Self> {
        let lock = session.folders.lock(&session.lab.name)?;
        let (log, file) = session.folders.new_log(&session.lab.name, &command.replace(' ', "-"))?;
        let ours = Targets::new().with_targets(LOGGED.map(|name| (name, Level::DEBUG)));
        let to_file = tracing_subscriber::fmt::layer().with_target(false).with_writer(Mutex::new(file));
        tracing_subscriber::registry().with(to_file).with(ours).try_init()?;
        let again = format!("homelab {command}{}", labs::as_typed(lab));
        let running = watch::Sender::new(None);
        handle_signals(running.subscribe())?;
        Ok(Self { session: session.clone(), lock, log, again, json, started: Instant::now(), running })
    }

    /// For a command that takes a plain word after the lab.
    pub fn add_argument(&mut self, word: &str) {
        self.again = format!("{} {word}", self.again);
    }

    pub fn show(&self, proposal: &Proposal) -> Result<()> {
        let text = view::plan(&self.session.lab, proposal);
        tracing::info!("the plan:\n{}", console::strip_ansi_codes(&text));
        if self.json { view::json_line(proposal) } else { view::data(text) }
    }

    pub async fn apply(&self, proposal: &Proposal) -> Result<()> {
        let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
        let (stop, mut progress) = (CancellationToken::new(), Progress::new(proposal));
        self.running.send_replace(Some(stop.clone()));
        let mut run = std::pin::pin!(self.session.apply(&self.lock, proposal, sender, &stop));
        let mut ticks = tokio::time::interval(Duration::from_secs(1));
        let mut report = None;
        let report = loop {
            tokio::select! {
                biased;
                Some(event) = events.recv() => {
                    if self.json {
                        view::json_line(&event)?;
                    }
                    progress.show(event);
                }
                () = async {}, if report.is_some() => break report.unwrap_or_default(),
                ended = &mut run => report = Some(ended),
                _ = ticks.tick() => progress.tick(),
            }
        };
        drop(progress);
        self.running.send_replace(None);

        let plan::Report { outcomes } = &report;
        if report.succeeded() {
            return Ok(());
        }
        eprint!("{}", view::failures(proposal, &report));
        let failed = outcomes.values().filter(|outcome| matches!(outcome, Outcome::Failed(_))).count();
        let left =
            outcomes.values().filter(|outcome| matches!(outcome, Outcome::Skipped { .. } | Outcome::Cancelled)).count();
        let what = if failed == 0 { "stopped".to_owned() } else { format!("{} failed", view::count(failed, "step")) };
        bail!(self.unfinished(&format!("{what}, and {left} did not run")))
    }

    pub fn unfinished(&self, why: &str) -> Fault {
        Fault::new(why).hint(format!("`{}` carries on from here; the full log is {}", self.again, self.log.display()))
    }

    pub fn elapsed(&self) -> String {
        view::duration(self.started.elapsed())
    }
}
