//! Selectors that select nothing.

use serde_json::Value;

use crate::apps::index::{Found, Index, has_labels};
use crate::apps::object::{Labels, at, containers, items, labels, text};
use crate::read::Report;

pub fn check<'a>(found: Found<'a>, index: &Index<'a>, report: &mut Report) {
    let object = &found.object.value;
    if let Some(pod) = found.pod_template() {
        let selector = labels(object, "/spec/selector/matchLabels");
        let own = labels(pod, "/metadata/labels");
        let meets = |expression| meets(expression, &own);
        if !has_labels(pod, &selector) || !items(object, "/spec/selector/matchExpressions").iter().all(meets) {
            let cause =
                format!("has a selector ({}) that its own pods' labels ({}) do not match", list(&selector), list(&own));
            found.error((&[], ""), cause, report);
        }
    } else if found.object.identity.is("Service") && !found.is_external() {
        service(found, index, report);
    }
}

fn service<'a>(found: Found<'a>, index: &Index<'a>, report: &mut Report) {
    let selector = labels(&found.object.value, "/spec/selector");
    // The pods of a chart are not known until it is rendered.
    let mut needs = found.draft.needs.iter().filter_map(|id| index.drafts.get(&id.value).copied());
    let may_select_chart =
        found.draft.release().is_some() || needs.any(|it| it.release().is_some() || it.id.kind() == "external");
    if selector.is_empty() || may_select_chart || report.is_broken(&["workload"]) || report.is_broken(&["manifest"]) {
        return;
    }
    if index.selected(found.namespace(), &selector).next().is_none() {
        let (namespace, labels) = (found.namespace(), list(&selector));
        let hint = "if a chart runs them, name it in `needs`";
        return found.error(
            (&[], ""),
            format!("selects nothing: no pod in namespace {namespace} has {labels}; {hint}"),
            report,
        );
    }
    for name in items(&found.object.value, "/spec/ports").iter().filter_map(|port| at(port, "/targetPort").as_str()) {
        let pods = index.selected(found.namespace(), &selector).filter_map(|it| it.pod_template());
        if !pods.flat_map(containers).flat_map(|it| items(it, "/ports")).any(|port| text(port, "/name") == name) {
            found.error(
                (&["target_port", "ports"], name),
                format!("names the port {name}, which its pods do not have"),
                report,
            );
        }
    }
}

fn meets(expression: &Value, labels: &Labels) -> bool {
    let value = labels.get(text(expression, "/key"));
    let is_listed = || value.is_some_and(|value| items(expression, "/values").iter().any(|it| it == value));
    match text(expression, "/operator") {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => value.is_some(),
        _ => value.is_none(),
    }
}

fn list(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}
