//! The commands that change no machine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use plan::GraphFormat;
use reconcile::{Folders, Request};
use secrecy::ExposeSecret;
use serde::Serialize;
use topology::Name;

use crate::args::{GraphArg, PlanArgs, lab_and};
use crate::{labs, view};

const PENDING: u8 = 3;

pub fn validate(lab: Option<&str>) -> Result<()> {
    let lab = labs::load(lab, &Folders::from_env()?)?;
    let (nodes, blocks) = (view::count(lab.nodes.len(), "node"), view::count(lab.apps.blocks.len(), "app block"));
    view::data(format!("{} is valid: {nodes}, {blocks}\n", lab.name))
}

pub async fn plan(args: PlanArgs) -> Result<ExitCode> {
    let session = labs::open(args.lab.lab.as_deref())?;
    let request = labs::check(Request { offline: args.offline, ..args.scope.request() }, &session.lab)?;
    let proposal = session.propose(&request).await?;
    match args.graph {
        Some(GraphArg::Dot) => view::data(proposal.plan.draw(GraphFormat::Dot))?,
        Some(GraphArg::Mermaid) => view::data(proposal.plan.draw(GraphFormat::Mermaid))?,
        None if args.json => view::json(&proposal)?,
        None => view::data(view::plan(&session.lab, &proposal))?,
    }
    Ok(if args.check && !proposal.is_converged() { ExitCode::from(PENDING) } else { ExitCode::SUCCESS })
}

pub async fn status(lab: Option<&str>, json: bool) -> Result<ExitCode> {
    let status = labs::open(lab)?.status().await?;
    if json { view::json(&status) } else { view::data(view::status(&status)) }?;
    Ok(ExitCode::from(u8::from(!status.ready)))
}

pub async fn doctor(lab: Option<&str>) -> Result<ExitCode> {
    let session = lab.map(|lab| labs::open(Some(lab))).transpose()?;
    let checks = reconcile::doctor(session.as_deref()).await;
    view::data(view::checks(&checks))?;
    Ok(ExitCode::from(u8::from(checks.iter().any(|check| check.result.is_err()))))
}

#[derive(Serialize)]
struct Listed {
    name: Option<Name>,
    state: &'static str,
    topology: Option<String>,
    nodes: Option<usize>,
    file: PathBuf,
}

/// Contacts nothing, so "created" means that this machine has the lab's keys.
pub fn list(json: bool) -> Result<()> {
    let folders = Folders::from_env()?;
    let created: BTreeMap<_, _> = folders.labs().into_iter().map(|owner| (owner.file, owner.lab)).collect();
    let found = topology::all(&folders.config).into_iter().filter_map(|path| path.canonicalize().ok());
    let files: std::collections::BTreeSet<_> = found.chain(created.keys().cloned()).collect();
    let describe = |file: PathBuf| {
        let lab = topology::load(&file).ok().map(|loaded| loaded.lab);
        let state = match (&lab, created.contains_key(&file)) {
            (Some(_), true) => "created",
            (Some(_), false) => "not created",
            (None, _) if !file.exists() => "file missing",
            (None, _) => "file invalid",
        };
        Listed {
            name: lab.as_ref().map(|lab| &lab.name).or(created.get(&file)).cloned(),
            state,
            topology: lab.as_ref().map(|lab| lab.cluster.topology.to_string()),
            nodes: lab.map(|lab| lab.nodes.len()),
            file,
        }
    };
    let labs: Vec<_> = files.into_iter().map(describe).collect();
    if json {
        return view::json(&labs);
    }
    let rows = labs.into_iter().map(|Listed { name, state, topology, nodes, file }| {
        [view::cell(name), state.to_owned(), view::cell(topology), view::cell(nodes), file.display().to_string()]
    });
    view::data(view::table(["LAB", "STATE", "TOPOLOGY", "NODES", "FILE"], rows))
}

pub fn kubeconfig(lab: Option<&str>, merge: bool) -> Result<()> {
    let session = labs::open(lab)?;
    if !merge {
        return view::data(session.kubeconfig()?.expose_secret());
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let first = std::env::split_paths(&listed).find(|path| !path.as_os_str().is_empty());
    let file =
        first.or_else(|| Some(std::env::home_dir()?.join(".kube/config"))).context("cannot find your home folder")?;
    session.merge_kubeconfig(&file)?;
    eprintln!(
        "Added to {}. Switch to it with:\n  kubectl config use-context homelab-{}",
        file.display(),
        session.lab.name
    );
    Ok(())
}

pub async fn ssh(names: &[String], command: &[String]) -> Result<ExitCode> {
    let (lab, node) = lab_and(names);
    let login = labs::open(lab)?.ssh_login(node).await?;
    // Ctrl-C is for ssh. We stay, to remove the key file.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let status = tokio::process::Command::new("ssh").args(&login.arguments).args(command).status().await;
    let code = status.context("cannot run ssh")?.code().and_then(|code| u8::try_from(code).ok());
    Ok(ExitCode::from(code.unwrap_or(u8::MAX)))
}
