//! Field-level differences, as a plan shows them.

use std::collections::{BTreeSet, HashSet};

use plan::Change;
use serde_json::Value;
use topology::apps::Identity;

use crate::mark;
use crate::object::Fields;
use crate::secret::HIDDEN;

const MOST_CHANGES: usize = 30;
const LONGEST_VALUE: usize = 200;

/// Null stands for a field that is not there.
#[derive(Debug, PartialEq)]
pub(crate) struct Delta {
    pub field: String,
    pub old: Value,
    pub new: Value,
}

pub(crate) fn field_of(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

pub(crate) fn item_of(list: &str, item: &Value, index: usize) -> String {
    match item.text("/name") {
        "" => format!("{list}[{index}]"),
        name => format!("{list}[{name}]"),
    }
}

pub(crate) fn between(old: &Value, new: &Value) -> Vec<Delta> {
    let mut deltas = Vec::new();
    compare("", old, new, &mut deltas);
    deltas
}

/// What the server or the lab keeps on an object for itself.
pub(crate) fn is_bookkeeping(field: &str) -> bool {
    const FIELDS: [&str; 6] = [
        "status",
        "metadata.generation",
        "metadata.managedFields",
        "metadata.resourceVersion",
        "metadata.annotations.deprecated.daemonset.template.generation",
        "metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
    ];
    FIELDS.contains(&field) || field.contains(mark::PREFIX)
}

fn compare(field: &str, old: &Value, new: &Value, deltas: &mut Vec<Delta>) {
    if old == new || is_bookkeeping(field) {
        return;
    }
    let filled = |value: &Value| value.entries("").next().is_some();
    match (old, new) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) if filled(old) || filled(new) => {
            let keys: BTreeSet<_> = old.entries("").chain(new.entries("")).map(|(key, _)| key).collect();
            for key in keys {
                compare(&field_of(field, key), &old[key], &new[key], deltas);
            }
        }
        (Value::Array(olds), Value::Array(news)) if has_names(olds) && has_names(news) => {
            let before = deltas.len();
            let names: BTreeSet<_> = olds.iter().chain(news).map(|item| item.text("/name")).collect();
            for name in names {
                let [old, new] = [olds, news].map(|items| items.iter().find(|item| item.text("/name") == name));
                let field = format!("{field}[{name}]");
                match (old, new) {
                    (Some(old), Some(new)) => compare(&field, old, new, deltas),
                    _ => deltas.push(Delta { field, old: old.cloned().into(), new: new.cloned().into() }),
                }
            }
            if deltas.len() == before {
                let [old, new] = [olds, news].map(|items| items.iter().map(|item| item.text("/name")).collect());
                deltas.push(Delta { field: format!("{field} order"), old, new });
            }
        }
        (Value::Array(olds), Value::Array(news)) if olds.len() == news.len() => {
            for (index, (old, new)) in olds.iter().zip(news).enumerate() {
                compare(&format!("{field}[{index}]"), old, new, deltas);
            }
        }
        _ => deltas.push(Delta { field: field.to_owned(), old: old.clone(), new: new.clone() }),
    }
}

fn has_names(items: &[Value]) -> bool {
    let names: HashSet<_> = items.iter().filter_map(|item| item.get("name")?.as_str()).collect();
    names.len() == items.len()
}

/// What a plan leaves out, beyond the contents of Secrets.
#[derive(Default)]
pub(crate) struct Veil {
    /// A chart was given secret values, and can have put them, or something made from them, in any text.
    pub all_text: bool,
    /// Text that a chart makes up at each render.
    pub generated: HashSet<String>,
}

impl Veil {
    pub fn changes(&self, id: &Identity, deltas: &[Delta]) -> Vec<Change> {
        let mut changes: Vec<_> = deltas.iter().take(MOST_CHANGES).map(|delta| self.change(id, delta)).collect();
        if let more @ 1.. = deltas.len() - changes.len() {
            changes.push(event(id, format!("{more} more fields change")));
        }
        changes
    }

    fn change(&self, id: &Identity, Delta { field, old, new }: &Delta) -> Change {
        let label = field.contains("metadata.labels.");
        let harmless = label || field.ends_with(".image") || [old, new].iter().all(|v| v.is_boolean() || v.is_null());
        let count = field.ends_with("spec.replicas");
        let [old_text, new_text] = if (id.is("Secret") && !label) || (self.all_text && !harmless && !count) {
            [HIDDEN.to_owned(), if old.is_null() { HIDDEN } else { "(another secret)" }.to_owned()]
        } else if self.holds_generated(new) {
            ["(generated)".to_owned(), "(generated anew)".to_owned()]
        } else {
            excerpts([old, new].map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        };
        let (old, new) = ((!old.is_null()).then_some(old_text), (!new.is_null()).then_some(new_text));
        Change { field: format!("{id} {field}"), old, new }
    }

    fn holds_generated(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.generated.contains(text),
            Value::Array(items) => items.iter().any(|item| self.holds_generated(item)),
            Value::Object(entries) => entries.values().any(|value| self.holds_generated(value)),
            _ => false,
        }
    }
}

/// Something that happens to an object as a whole.
pub(crate) fn event(id: &Identity, what: impl Into<String>) -> Change {
    Change { field: id.to_string(), old: None, new: Some(what.into()) }
}

pub(crate) fn removal(id: &Identity) -> Change {
    Change { field: id.to_string(), old: Some("no longer declared".to_owned()), new: None }
}

/// Of two files, the lines that differ; and one short line in any case.
fn excerpts([old, new]: [String; 2]) -> [String; 2] {
    let [olds, news] = [&old, &new].map(|text| text.split('\n').collect::<Vec<_>>());
    let head = olds.iter().zip(&news).take_while(|(old, new)| old == new).count();
    let tail = olds.iter().skip(head).rev().zip(news.iter().skip(head).rev()).take_while(|(a, b)| a == b).count();
    [olds, news].map(|lines| {
        let differing: Vec<_> = lines.iter().take(lines.len() - tail).skip(head).copied().collect();
        let text = differing.join("\\n").replace(char::is_control, " ");
        let shown: String = text.chars().take(LONGEST_VALUE).collect();
        let dots = |cut| if cut { "…" } else { "" };
        format!("{}{shown}{}", dots(head > 0), dots(tail > 0 || shown.len() < text.len()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(veil: &Veil, kind: &str, old: Value, new: Value) -> Vec<String> {
        let changes = veil.changes(&Identity::builtin(kind, "n", "x"), &between(&old, &new));
        let text = |value: Option<String>| value.unwrap_or("-".into());
        changes.into_iter().map(|it| format!("{}: {} -> {}", it.field, text(it.old), text(it.new))).collect()
    }

    #[test]
    fn lists_go_by_name_and_files_by_line() {
        let old = json!({ "env": [{ "name": "A", "value": "1" }], "file": "a\nb\nc", "status": 1 });
        let new =
            json!({ "env": [{ "name": "B" }, { "name": "A", "value": "2" }], "file": "a\nB\u{1b}\nc", "status": 2 });
        assert_eq!(
            shown(&Veil::default(), "Pod", old, new),
            ["Pod n/x env[A].value: 1 -> 2", "Pod n/x env[B]: - -> {\"name\":\"B\"}", "Pod n/x file: …b… -> …B …"]
        );
    }

    #[test]
    fn what_may_hold_a_secret_is_hidden() {
        let secret = shown(&Veil::default(), "Secret", json!({}), json!({ "data": { "a": "dmFsdWU=" } }));
        assert_eq!(secret, ["Secret n/x data.a: - -> (secret)"]);
        let spec = |n: u32| json!({ "spec": { "args": [n], "image": format!("i:{n}"), "replicas": n } });
        assert_eq!(
            shown(&Veil { all_text: true, ..Veil::default() }, "Pod", spec(1), spec(2)),
            [
                "Pod n/x spec.args[0]: (secret) -> (another secret)",
                "Pod n/x spec.image: i:1 -> i:2",
                "Pod n/x spec.replicas: 1 -> 2"
            ]
        );
    }
}
