//! `backup` and `restore`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use reconcile::{Backup, BackupTarget, Goal, Request};
use topology::Name;

use super::apply::Applier;
use super::up::approve;
use crate::args::{LabArg, lab_and};
use crate::{BadInput, labs, view};

#[derive(Args)]
pub struct BackupArgs {
    #[command(flatten)]
    lab: LabArg,
    /// The file to write; by default a new one in the lab's data folder
    #[arg(long, short, value_name = "FILE")]
    out: Option<std::path::PathBuf>,
    /// Encrypt it to this age public key; may be repeated
    #[arg(long, value_name = "AGE-KEY")]
    encrypt_to: Vec<String>,
}

#[derive(Args)]
pub struct RestoreArgs {
    /// The lab and the backup file, or only the file where there is just one lab
    #[arg(value_name = "[LAB] FILE", num_args = 1..=2, required = true)]
    names: Vec<String>,
    /// Accept the new host key of this node, which was reinstalled
    #[arg(long, value_name = "NODE")]
    replace: Vec<Name>,
    /// Allow the loss of what changed in the cluster since the backup
    #[arg(long)]
    allow_destroy: bool,
    /// Act on a lab of this name that another file made, as after moving the file
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    run: crate::args::RunArgs,
}

pub async fn backup(args: BackupArgs) -> Result<()> {
    let lab = args.lab.lab.as_deref();
    let target = BackupTarget { file: args.out.map(std::path::absolute).transpose()?, recipients: args.encrypt_to };
    target.check().map_err(BadInput)?;
    let session = labs::open(lab)?;
    let applier = Applier::start(&session, "backup", lab, false)?;
    applier.apply(&session.propose(&Request { goal: Goal::Backup(target), ..Request::default() }).await?).await
}

pub async fn restore(args: RestoreArgs) -> Result<()> {
    let (lab, file) = lab_and(&args.names);
    let session = labs::open(lab)?;
    let goal = Goal::Restore(Arc::new(Backup::open(Path::new(file)).map_err(BadInput)?));
    let request =
        Request { goal, adopt: args.adopt, replace: args.replace.into_iter().collect(), ..Request::default() };
    let request = labs::check(request, &session.lab)?;
    let mut applier = Applier::start(&session, "restore", lab, args.run.json)?;
    applier.add_argument(file);

    let mut proposal = session.propose(&request).await?;
    applier.show(&proposal)?;
    // VMs that are off are started first.
    if proposal.is_held() && !proposal.plan.is_empty() {
        approve(&proposal, args.run.yes, args.allow_destroy)?;
        applier.apply(&proposal).await?;
        proposal = session.propose(&request).await?;
        applier.show(&proposal)?;
    }
    if proposal.is_held() {
        bail!(applier.unfinished("a restore needs every declared node; take those that are gone out of the lab file"));
    }
    approve(&proposal, args.run.yes, args.allow_destroy)?;
    applier.apply(&proposal).await?;

    eprintln!(
        "{} is restored, after {}. Volumes hold what they held before the restore.",
        session.lab.name,
        applier.elapsed()
    );
    let pending = session.propose(&Request::default()).await?.plan.steps().len();
    if pending > 0 {
        eprintln!(
            "The lab file asks for {} more. See them with:\n  homelab plan{}",
            view::count(pending, "step"),
            labs::as_typed(lab)
        );
    }
    Ok(())
}
