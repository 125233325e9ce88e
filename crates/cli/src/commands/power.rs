//! `stop`, `start` and `snapshot`. Each says plainly what is wanted, so only a loss of data is asked about.

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use reconcile::{Goal, PowerGoal, Request, Snapshot};
use topology::Name;

use super::apply::Applier;
use super::up::approve;
use crate::args::{LabArg, lab_and};
use crate::{BadInput, labs, view};

#[derive(Subcommand)]
pub enum SnapshotCommand {
    /// Save the disks and memory of all the lab's VMs, at one moment
    #[command(override_usage = "homelab snapshot save [OPTIONS] [LAB] NAME")]
    Save(SnapshotArgs),
    /// List the lab's snapshots
    List {
        #[command(flatten)]
        lab: LabArg,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take all the lab's VMs back to a snapshot; what they wrote since is lost
    #[command(override_usage = "homelab snapshot restore [OPTIONS] [LAB] NAME")]
    Restore(SnapshotArgs),
    /// Delete a snapshot
    #[command(override_usage = "homelab snapshot delete [OPTIONS] [LAB] NAME")]
    Delete(SnapshotArgs),
}

#[derive(Args)]
pub struct PowerArgs {
    #[command(flatten)]
    lab: LabArg,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct SnapshotArgs {
    /// The lab and the snapshot, or only the snapshot where there is just one lab
    #[arg(value_name = "[LAB] NAME", num_args = 1..=2, required = true)]
    names: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// Allow steps that lose data
    #[arg(long)]
    allow_destroy: bool,
    /// Act on a lab of this name that another file made, as after moving the file
    #[arg(long)]
    adopt: bool,
    /// Print the plan and each event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Taken so that a script can pass it as it does to `up` and `down`.
    #[arg(long = "yes", short = 'y', hide = true)]
    _yes: bool,
}

pub async fn stop(args: PowerArgs) -> Result<()> {
    run("stop", args.lab.lab.as_deref(), PowerGoal::Stop, &args.options).await
}

pub async fn start(args: PowerArgs) -> Result<()> {
    run("start", args.lab.lab.as_deref(), PowerGoal::Start, &args.options).await
}

pub async fn snapshot(command: SnapshotCommand) -> Result<()> {
    let (args, command, goal): (_, _, fn(Name) -> PowerGoal) = match command {
        SnapshotCommand::List { lab, json } => return list(lab.lab.as_deref(), json).await,
        SnapshotCommand::Save(args) => (args, "snapshot save", PowerGoal::Save),
        SnapshotCommand::Restore(args) => (args, "snapshot restore", PowerGoal::Restore),
        SnapshotCommand::Delete(args) => (args, "snapshot delete", PowerGoal::Delete),
    };
    let (lab, name) = lab_and(&args.names);
    let name = name.parse().with_context(|| format!("{name:?} cannot name a snapshot")).map_err(BadInput)?;
    run(command, lab, goal(name), &args.options).await
}

async fn run(command: &str, lab: Option<&str>, goal: PowerGoal, options: &Options) -> Result<()> {
    let session = labs::open(lab)?;
    let mut applier = Applier::start(&session, command, lab, options.json)?;
    if let PowerGoal::Save(snapshot) | PowerGoal::Restore(snapshot) | PowerGoal::Delete(snapshot) = &goal {
        applier.add_argument(snapshot.as_str());
    }
    let request = Request { goal: Goal::Power(goal.clone()), adopt: options.adopt, ..Request::default() };
    let proposal = session.propose(&request).await?;
    applier.show(&proposal)?;
    approve(&proposal, true, options.allow_destroy)?;
    applier.apply(&proposal).await?;

    let (name, lab, took) = (&session.lab.name, labs::as_typed(lab), applier.elapsed());
    match goal {
        PowerGoal::Stop => eprintln!("{name} is stopped, after {took}. Start it again with:\n  homelab start{lab}"),
        PowerGoal::Start => eprintln!("{name} is running, after {took}."),
        PowerGoal::Save(snapshot) => {
            let saved = session.snapshots().await?.iter().any(|it| it.name == snapshot && it.is_whole());
            ensure!(saved, applier.unfinished(&format!("snapshot {snapshot} was not saved, as shown above")));
            eprintln!(
                "Saved {snapshot}, after {took}. Go back to it with:\n  homelab snapshot restore{lab} {snapshot}"
            );
        }
        PowerGoal::Restore(snapshot) => eprintln!("{name} is back at {snapshot}, after {took}."),
        PowerGoal::Delete(snapshot) => eprintln!("Deleted {snapshot}."),
    }
    Ok(())
}

async fn list(lab: Option<&str>, json: bool) -> Result<()> {
    let snapshots = labs::open(lab)?.snapshots().await?;
    if json {
        return view::json(&snapshots);
    }
    let row = |snapshot: &Snapshot| {
        let state = snapshot.obstacle().unwrap_or_else(|| "ready".to_owned());
        let taken = snapshot.taken.strftime("%F %T UTC").to_string();
        [snapshot.name.to_string(), taken, snapshot.nodes.len().to_string(), state]
    };
    view::data(view::table(["SNAPSHOT", "TAKEN", "VMS", "STATE"], snapshots.iter().map(row)))
}
