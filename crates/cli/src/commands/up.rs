//! `up` and `down`: plan, ask, apply, and plan again.

use anyhow::{Result, bail};
use plan::{Effect, Fault};
use reconcile::{Folders, Goal, Proposal, Request, Session};

use super::apply::Applier;
use super::init;
use crate::args::{DownArgs, UpArgs};
use crate::{labs, prompt};

/// Each round can bring more into sight: the VMs, then the API, then the rest.
const MAX_ROUNDS: usize = 4;

pub async fn up(args: UpArgs) -> Result<()> {
    let (lab, folders) = (args.lab.lab.as_deref(), Folders::from_env()?);
    init::offer(lab, &folders)?;
    let session = Session::new(labs::load(lab, &folders)?, folders)?;
    let mut request = labs::check(args.scope.request(), &session.lab)?;
    let applier = Applier::start(&session, "up", lab, args.run.json)?;

    let mut proposal = session.propose(&request).await?;
    applier.show(&proposal)?;
    if let Some(hash) = args.hash.as_ref().filter(|hash| !hash.trim().eq_ignore_ascii_case(&proposal.hash)) {
        let message = format!("the plan is now {}, not {hash}, so nothing was changed", proposal.hash);
        bail!(Fault::new(message).hint("read the plan above, and pass its hash"));
    }
    let mut rounds = 0;
    while !proposal.plan.is_empty() {
        approve(&proposal, args.run.yes || args.hash.is_some(), args.scope.allow_destroy)?;
        applier.apply(&proposal).await?;
        rounds += 1;
        request.replace.retain(|node| !proposal.joins(node));
        let was_held = proposal.is_held();
        proposal = session.propose(&request).await?;
        if proposal.is_converged() {
            break;
        }
        applier.show(&proposal)?;
        if !proposal.plan.is_empty() && (!was_held || args.hash.is_some() || rounds == MAX_ROUNDS) {
            bail!(applier.unfinished("every step ran, and the lab still differs from its file, as shown above"));
        }
    }
    if proposal.is_held() {
        bail!(applier.unfinished("some work is held back, as shown above"));
    }

    let (name, kubeconfig) = (&session.lab.name, session.folders.kubeconfig(&session.lab.name));
    let state = match rounds {
        _ if !request.only.is_empty() => format!("What you named of {name} is up to date"),
        0 => format!("{name} is up to date"),
        _ => format!("{name} is up, after {}", applier.elapsed()),
    };
    eprintln!("{state}. Use it with:");
    eprintln!("  export KUBECONFIG={}", shlex::try_quote(&kubeconfig.to_string_lossy())?);
    eprintln!("  kubectl get nodes");
    Ok(())
}

pub fn approve(proposal: &Proposal, yes: bool, allow_destroy: bool) -> Result<()> {
    let lab = &proposal.lab;
    let destroys = proposal.count(Effect::Destroy) > 0 && !allow_destroy;
    if destroys && !prompt::is_possible() {
        bail!(
            Fault::new("the plan loses data, so nothing was changed")
                .hint("if that is what you want, add --allow-destroy")
        );
    }
    confirm(yes, &format!("Apply this plan to {lab}?"))?;
    if destroys
        && prompt::ask(&format!("The steps marked - lose data for good. Type {lab} to allow that:"))? != lab.as_str()
    {
        bail!("nothing was changed");
    }
    Ok(())
}

fn confirm(given: bool, question: &str) -> Result<()> {
    if !given && !prompt::is_possible() {
        bail!(Fault::new("there is no terminal to ask on, so nothing was changed").hint("add --yes"));
    }
    if !given && !prompt::confirm(question)? {
        bail!("nothing was changed");
    }
    Ok(())
}

pub async fn down(args: DownArgs) -> Result<()> {
    let lab = args.lab.lab.as_deref();
    let session = labs::open(lab)?;
    let name = &session.lab.name;
    let request =
        Request { goal: Goal::Down, adopt: args.adopt, destroy_data: args.allow_destroy, ..Request::default() };
    let applier = Applier::start(&session, "down", lab, args.run.json)?;

    let mut proposal = session.propose(&request).await?;
    applier.show(&proposal)?;
    if !proposal.plan.is_empty() {
        confirm(args.run.yes, &format!("Take {name} down? This cannot be undone."))?;
        applier.apply(&proposal).await?;
        proposal = session.propose(&request).await?;
        if !proposal.is_converged() {
            applier.show(&proposal)?;
        }
    }
    if !proposal.is_converged() {
        bail!(applier.unfinished("some of the lab is left, as shown above"));
    }
    eprintln!("{name} is down. Bring it up again with:\n  homelab up{}", labs::as_typed(lab));
    Ok(())
}
