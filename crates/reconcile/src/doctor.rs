//! What this machine, and a lab's machines, lack. It changes nothing.

use std::process::Stdio;

use plan::{Failure, Note};
use provision::vm;
pub use provision::vm::Check;

use crate::hosts::Reach;
use crate::{Request, Session};

/// With no lab, checks for one on the default hypervisor.
pub async fn doctor(session: Option<&Session>) -> Vec<Check> {
    let mut checks = vec![ssh_client().await];
    let hypervisor = match session.map(|session| &session.lab) {
        Some(lab) => lab.nodes.values().any(|node| Reach::of(node).ssh().is_none()).then(|| lab.hypervisor.clone()),
        None => topology::local_hypervisor(),
    };
    if let Some(hypervisor) = hypervisor {
        checks.extend(vm::doctor(&hypervisor).await);
    }
    if let Some(session) = session.filter(|_| checks.iter().all(|check| check.result.is_ok())) {
        let failure = |message| Failure { message, output: Vec::new(), hint: None };
        let result =
            session.propose(&Request::default()).await.map_err(|error| Failure::from(&error)).and_then(|proposal| {
                let held = proposal
                    .notes
                    .into_iter()
                    .filter_map(|note| if let Note::Held(text) = note { Some(text) } else { None });
                let held: Vec<_> = held.collect();
                if held.is_empty() {
                    Ok("nothing stands in the way of `up`".to_owned())
                } else {
                    Err(failure(held.join("\n")))
                }
            });
        checks.push(Check { name: format!("lab {}", session.lab.name), result });
    }
    checks
}

async fn ssh_client() -> Check {
    let output = tokio::process::Command::new("ssh").arg("-V").stdin(Stdio::null()).output().await;
    let result =
        output.map(|output| String::from_utf8_lossy(&output.stderr).trim().to_owned()).map_err(|error| Failure {
            message: format!("cannot run ssh: {error}"),
            output: Vec::new(),
            hint: Some("sudo apt install openssh-client, or sudo dnf install openssh-clients".to_owned()),
        });
    Check { name: "ssh".to_owned(), result }
}
