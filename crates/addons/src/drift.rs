//! Where a live object departs from its declaration, and whose doing that is.

use anyhow::Result;
use serde_json::Value;

use crate::api::{Api, Kind};
use crate::bundle::{Bundle, Origin};
use crate::diff::{Delta, field_of, item_of};
use crate::mark;
use crate::object::{Fields, Object};

/// The field managers of tools that people edit with. Any other is taken for a controller.
const HAND_TOOLS: [&str; 14] = [
    "kubectl",
    "k9s",
    "helm",
    "homelab",
    "headlamp",
    "dashboard",
    "lens",
    "freelens",
    "node-fetch",
    "mozilla",
    "curl",
    "openapi-generator",
    "before-first-apply",
    "unknown",
];

const ROLL: [&str; 5] = ["spec", "template", "metadata", "annotations", mark::CONFIG];

/// A declaration, fitted to the object that exists.
pub(crate) struct Fitted {
    pub object: Object,
    /// It is declared as it was when last applied.
    pub same_declaration: bool,
    /// Its pods restart, since a Secret or ConfigMap that they use has changed.
    pub config_changed: bool,
    /// Declared fields whose live value is another, as far as can be told without the API server.
    pub deltas: Vec<Delta>,
    /// Fields that stay with a controller, and its name.
    pub yielded: Vec<(String, String)>,
}

pub(crate) async fn fit(api: &Api, bundle: &Bundle<'_>, mut object: Object, live: &Object) -> Result<Fitted> {
    let established = mark::is_established(live);
    let is_as_applied = |digest| live.annotation(mark::DIGEST) == Some(digest);
    let same_declaration = established && object.annotation(mark::DIGEST).is_none_or(is_as_applied);

    let mut deltas = Vec::new();
    let mut yielded = Vec::new();
    for departure in departures(&object.body, live, bundle.manager()) {
        let controller = match departure.holder {
            // Nobody else has touched it, so the server merely spells the value its own way.
            Holder::Us if same_declaration => continue,
            Holder::Scaler(_) if is_autoscaled(api, live).await? => Some("its autoscaler".to_owned()),
            // That is an autoscaler which is gone.
            Holder::Scaler(name) if name == "kube-controller-manager" => None,
            Holder::Scaler(name) | Holder::Controller(name) => same_declaration.then_some(name),
            Holder::Us | Holder::Hand => None,
        };
        match controller.filter(|_| object.body.unset(&departure.path).is_some()) {
            Some(controller) => yielded.push((departure.delta.field, controller)),
            None => deltas.push(departure.delta),
        }
    }

    // The pod template is touched only by a change, so that taking over a workload does not restart it.
    let config = object.annotation(mark::CONFIG).map(str::to_owned);
    let config_changed = live.annotation(mark::CONFIG).zip(config.as_deref()).is_some_and(|(old, new)| old != new);
    let standing = live.body.at("/spec/template/metadata/annotations").get(mark::CONFIG).cloned();
    if let Some(value) = if config_changed { config.map(Value::from) } else { standing } {
        object.body.set(&ROLL, value);
    }

    let adopted = !established && matches!(bundle.origin, Origin::Lab);
    if adopted || live.annotation(mark::ADOPTED).is_some() {
        object.body.set(&["metadata", "annotations", mark::ADOPTED], "true");
    }
    Ok(Fitted { object, same_declaration, config_changed, deltas, yielded })
}

async fn is_autoscaled(api: &Api, live: &Object) -> Result<bool> {
    let kind = Kind::known("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true);
    Ok(api.list(&kind, &live.id.namespace, &[]).await?.objects.iter().any(|autoscaler| {
        let target = autoscaler.body.at("/spec/scaleTargetRef");
        target.text("/kind") == live.id.kind && target.text("/name") == live.id.name
    }))
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Us,
    /// A controller that set it through the `scale` subresource.
    Scaler(String),
    Controller(String),
    /// Also for a field that was removed, which nobody holds.
    Hand,
}

struct Departure {
    /// In the declaration.
    path: Vec<String>,
    delta: Delta,
    holder: Holder,
}

/// An entry of `managedFields`, and the part of its field set at the place being compared.
type Share<'a> = (&'a Value, &'a Value);

fn departures(declared: &Value, live: &Object, manager: &str) -> Vec<Departure> {
    let entries = live.body.items("/metadata/managedFields").iter();
    let shares: Vec<_> = entries.map(|entry| (entry, entry.at("/fieldsV1"))).collect();
    let mut walk = Walk { manager, path: Vec::new(), found: Vec::new() };
    walk.compare("", declared, &live.body, &shares);
    walk.found
}

struct Walk<'a> {
    manager: &'a str,
    path: Vec<String>,
    found: Vec<Departure>,
}

impl Walk<'_> {
    fn compare(&mut self, field: &str, declared: &Value, live: &Value, shares: &[Share<'_>]) {
        if declared == live || declared.is_null() || (live.is_null() && is_blank(declared)) {
            return;
        }
        let members: Vec<_> = shares.iter().flat_map(|(_, set)| set.entries("").map(|(member, _)| member)).collect();
        // A table or list that is held as a whole has no members in any field set.
        let whole = !shares.is_empty() && members.is_empty();
        match declared {
            Value::Object(entries) if !whole => {
                for (key, value) in entries {
                    let live = live.get(key).unwrap_or(&Value::Null);
                    self.descend(key.clone(), &field_of(field, key), value, live, &narrow(shares, &format!("f:{key}")));
                }
            }
            Value::Array(items) if members.iter().any(|member| member.starts_with("k:")) => {
                let keys = members.iter().filter_map(|member| {
                    Some((*member, serde_json::from_str::<Value>(member.strip_prefix("k:")?).ok()?))
                });
                let keys: Vec<_> = keys.collect();
                for (index, item) in items.iter().enumerate() {
                    let field = item_of(field, item, index);
                    // A key's field that the declaration leaves out, such as a port's protocol, has a default.
                    let fits =
                        |key: &Value| key.entries("").all(|(name, part)| item.get(name).is_none_or(|v| v == part));
                    let counterpart = keys.iter().filter(|(_, key)| fits(key)).find_map(|(member, key)| {
                        let has_key = |live: &&Value| key.entries("").all(|(name, part)| live.get(name) == Some(part));
                        Some((live.items("").iter().find(has_key)?, narrow(shares, member)))
                    });
                    match counterpart {
                        Some((live, shares)) => self.descend(index.to_string(), &field, item, live, &shares),
                        None => self.record(&field, item, &Value::Null, &[]),
                    }
                }
            }
            Value::Array(items) if !whole && items.iter().all(|item| live.items("").contains(item)) => {}
            Value::Array(_) if !whole => self.record(field, declared, live, &[]),
            _ => self.record(field, declared, live, shares),
        }
    }

    fn descend(&mut self, step: String, field: &str, declared: &Value, live: &Value, shares: &[Share<'_>]) {
        self.path.push(step);
        self.compare(field, declared, live, shares);
        self.path.pop();
    }

    fn record(&mut self, field: &str, declared: &Value, live: &Value, shares: &[Share<'_>]) {
        let holder = shares.iter().map(|(entry, _)| self.holder(entry)).min().unwrap_or(Holder::Hand);
        let delta = Delta { field: field.to_owned(), old: live.clone(), new: declared.clone() };
        self.found.push(Departure { path: self.path.clone(), delta, holder });
    }

    fn holder(&self, entry: &Value) -> Holder {
        let name = entry.text("/manager");
        if name == self.manager && entry.text("/operation") == "Apply" {
            Holder::Us
        } else if HAND_TOOLS.iter().any(|tool| name.to_lowercase().starts_with(tool)) {
            Holder::Hand
        } else if entry.text("/subresource") == "scale" {
            Holder::Scaler(name.to_owned())
        } else {
            Holder::Controller(name.to_owned())
        }
    }
}

fn narrow<'a>(shares: &[Share<'a>], member: &str) -> Vec<Share<'a>> {
    shares.iter().filter_map(|(entry, set)| Some((*entry, set.get(member)?))).collect()
}

/// The API server leaves such values out.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(declared: Value, mut live: Value, sets: &[(&str, Value)]) -> Vec<(String, Holder)> {
        let entries =
            sets.iter().map(|(manager, set)| json!({ "manager": manager, "operation": "Apply", "fieldsV1": set }));
        live.set(&["metadata", "managedFields"], entries.collect::<Value>());
        departures(&declared, &Object::new(live), "homelab").into_iter().map(|it| (it.delta.field, it.holder)).collect()
    }

    #[test]
    fn defaults_and_injected_items_are_no_departure() {
        let declared = json!({ "ports": [{ "port": 80 }], "paused": false, "env": [] });
        let live = json!({ "ports": [{ "port": 9, "protocol": "TCP" }, { "port": 80, "protocol": "TCP" }] });
        let ours = json!({ "f:ports": { r#"k:{"port":80,"protocol":"TCP"}"#: { "f:port": {} } } });
        assert_eq!(found(declared, live, &[("homelab", ours)]), []);
    }

    #[test]
    fn a_departure_is_put_down_to_whoever_holds_the_field() {
        let declared = json!({ "a": 0.5, "b": [{ "from": 1 }], "c": "", "d": "x" });
        let live = json!({ "a": "500m", "b": [{ "from": 1, "ports": 2 }], "c": "bundle" });
        let sets = [
            ("homelab", json!({ "f:a": {} })),
            ("kubectl-edit", json!({ "f:b": {} })),
            ("injector", json!({ "f:c": {} })),
        ];
        let expected =
            [("a", Holder::Us), ("b", Holder::Hand), ("c", Holder::Controller("injector".into())), ("d", Holder::Hand)];
        assert_eq!(found(declared, live, &sets), expected.map(|(field, holder)| (field.to_owned(), holder)));
    }
}
