mod apply;
mod backup;
mod init;
mod look;
mod power;
mod render;
mod up;

use std::process::ExitCode;

use anyhow::Result;
pub use backup::{BackupArgs, RestoreArgs};
use clap::CommandFactory;
pub use power::{PowerArgs, SnapshotCommand};
pub use render::RenderArgs;
use secrecy::ExposeSecret;

use crate::args::{Cli, Command, SecretCommand, lab_and};
use crate::{BadInput, labs, view};

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Plan(args) => return look::plan(args).await,
        Command::Status { lab, json } => return look::status(lab.lab.as_deref(), json).await,
        Command::Doctor { lab } => return look::doctor(lab.as_deref()).await,
        Command::Ssh { names, command } => return look::ssh(&names, &command).await,
        Command::Up(args) => up::up(args).await?,
        Command::Down(args) => up::down(args).await?,
        Command::Stop(args) => power::stop(args).await?,
        Command::Start(args) => power::start(args).await?,
        Command::Snapshot(command) => power::snapshot(command).await?,
        Command::Backup(args) => backup::backup(args).await?,
        Command::Restore(args) => backup::restore(args).await?,
        Command::Init { name, topology } => init::init(&name, topology.into())?,
        Command::Validate(lab) => look::validate(lab.lab.as_deref())?,
        Command::List { json } => look::list(json)?,
        Command::Kubeconfig { lab, merge } => look::kubeconfig(lab.lab.as_deref(), merge)?,
        Command::Render(args) => render::render(args)?,
        Command::Secret(command) => secret(command).await?,
        Command::Schema => view::json(&topology::schema())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "homelab", &mut script);
            view::data(script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn secret(command: SecretCommand) -> Result<()> {
    let (SecretCommand::Show(args) | SecretCommand::Rotate(args)) = &command;
    let (lab, key) = lab_and(&args.names);
    let session = labs::open(lab)?;
    let secrets = &session.workspace.secrets;
    match command {
        SecretCommand::Show(_) => {
            view::data(addons::secret::show(&session.lab, secrets, key).await.map_err(BadInput)?.expose_secret())
        }
        SecretCommand::Rotate(_) => {
            let _lock = session.folders.lock(&session.lab.name)?;
            addons::secret::rotate(&session.lab, secrets, key).map_err(BadInput)?;
            eprintln!("{key} has a new value. Apply it with:\n  homelab up{}", labs::as_typed(lab));
            Ok(())
        }
    }
}
