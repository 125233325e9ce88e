use console::style;
use reconcile::{Check, NodeStatus, Status};

use super::{cell, count, failure, notes, printable, table};

pub fn status(status: &Status) -> String {
    let row = |NodeStatus { node, state, version, certificates_expire }: &NodeStatus| {
        let expires = cell(certificates_expire.map(|time| time.strftime("%F")));
        [
            node.name.to_string(),
            node.role.to_string(),
            (*state).to_owned(),
            cell(version.as_ref()),
            cell(node.address),
            expires,
        ]
    };
    let nodes =
        table(["NODE", "ROLE", "STATE", "VERSION", "ADDRESS", "CERTIFICATES UNTIL"], status.nodes.iter().map(row));
    let pending = match status.pending {
        0 => String::new(),
        steps => format!("{} pending; `homelab plan` shows them.\n", count(steps, "step")),
    };
    format!("Lab {}: {}\n\n{nodes}{}{pending}", status.lab, printable(&status.cluster), notes(&status.notes))
}

pub fn checks(checks: &[Check]) -> String {
    let line = |Check { name, result }: &Check| match result {
        Ok(found) => format!("{} {name}: {}\n", style("ok     ").green(), printable(found)),
        Err(problem) => format!("{} {name}: {}", style("problem").red().bold(), failure(problem)),
    };
    checks.iter().map(line).collect()
}
