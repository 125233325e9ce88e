//! Removing what the lab owns, and nothing else.

use anyhow::Result;
use plan::{Effect, Note, Step};
use provision::vm;
use topology::apps::VOLUME_FOLDER;
use topology::{Lab, Role};

use crate::action::{Local, OnHost, Work, ids};
use crate::facts::{Facts, Keys};
use crate::hosts::Reach;
use crate::run::Setting;
use crate::{Proposal, Request};

pub fn down(lab: &Lab, facts: &Facts, request: &Request) -> Result<Proposal> {
    let draft = facts.hypervisor.as_ref().map(|hypervisor| vm::plan_down(lab, hypervisor)).unwrap_or_default();
    let (mut steps, mut notes): (Vec<_>, _) = (draft.steps.into_iter().map(|s| s.map(Work::Vm)).collect(), draft.notes);

    let leaving = facts.leaving(lab);
    // Only the cluster knows where these are, so it goes after them.
    let undeclared: Vec<_> = leaving.keys().map(ids::reset).collect();
    let declared = lab.nodes.values().map(|node| (node.name.clone(), Reach::of(node)));
    for (name, reach) in declared.chain(leaving).filter(|(_, reach)| reach.ssh().is_some()) {
        let host = match facts.hosts.get(&reach) {
            Some(Ok(host)) => host,
            Some(Err(why)) => {
                notes.push(Note::Held(format!("{name} cannot be reset: {why}")));
                continue;
            }
            None => continue,
        };
        let on_host =
            |id, summary: &str, work| Step::new(id, &name, Effect::Destroy, summary, Work::Host(reach.clone(), work));
        let is_marked = host.mark.as_ref().is_some_and(|mark| mark.owner.lab == lab.name);
        if is_marked {
            let step = on_host(ids::reset(&name), "stop Kubernetes and remove its files", OnHost::Reset);
            let holds_state = host.has_role(Role::ControlPlane) && lab.nodes.contains_key(&name);
            let state = "the cluster's objects and Secrets".to_owned();
            steps.push(if holds_state { step.losing([state]).after(undeclared.clone()) } else { step });
        }

        let volumes = &host.facts.volumes;
        if volumes.is_empty() || !is_marked && (host.mark.is_some() || !lab.nodes.contains_key(&name)) {
            continue;
        }
        if request.destroy_data {
            let step = on_host(ids::volumes(&name), "delete the local volumes", OnHost::DeleteVolumes);
            steps.push(
                step.losing(volumes.iter().map(|folder| format!("{VOLUME_FOLDER}/{folder}")))
                    .after([ids::reset(&name)]),
            );
        } else {
            let count = volumes.len();
            notes.push(Note::Info(format!(
                "{name} keeps {count} volume folders in {VOLUME_FOLDER}; --allow-destroy deletes them"
            )));
        }
    }

    if matches!(facts.cluster, plan::Fact::Unknown(_)) && facts.hypervisor.is_none() {
        notes.push(Note::Warning(
            "the API does not answer, so a node that the file no longer declares is not found and not reset".into(),
        ));
    }

    // While a host may still be the lab's, so are its keys.
    let is_held = notes.iter().any(|note| matches!(note, Note::Held(_)));
    if !is_held && (matches!(facts.keys, Keys::Stored(_)) || facts.kubeconfig.is_some()) {
        let summary = "delete the lab's keys and kubeconfig; generated secrets are kept";
        let step =
            Step::new(ids::credentials(), "lab", Effect::Destroy, summary, Work::Local(Local::ForgetCredentials));
        let all: Vec<_> = steps.iter().map(|step| step.id.clone()).collect();
        steps.push(step.after(all));
    }
    super::propose(lab, facts, steps, notes, Setting::new(facts, [], None), &request.only)
}
