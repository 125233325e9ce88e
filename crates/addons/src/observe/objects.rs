//! Comparing declared objects with live ones.

use anyhow::Result;
use futures::future::try_join_all;
use plan::Note;

use super::{Finding, Observer};
use crate::api::Refusal;
use crate::apply::ready::{self, State};
use crate::apply::{Intent, is_awaited, turns_to_recreate};
use crate::bundle::{Bundle, configs_used};
use crate::diff::{self, Delta, Veil, event};
use crate::drift::{self, Fitted};
use crate::leftover::{Claims, sheds_claims};
use crate::mark;
use crate::object::Object;

/// What applying would do to an object that exists.
struct Preview {
    fitted: Fitted,
    outcome: Outcome,
}

enum Outcome {
    Update,
    Replace,
    Refused(anyhow::Error),
}

impl Observer<'_> {
    pub(super) async fn objects(
        &self,
        finding: &mut Finding,
        bundle: &Bundle<'_>,
        wait: bool,
        veil: &Veil,
    ) -> Result<()> {
        let objects = bundle.stamp_all(&self.session).await?;
        let unmarked: Vec<_> = objects.iter().filter(|object| !self.marked.contains_key(&object.id)).collect();
        let others = self.session.api.get_all(&unmarked).await?;

        let mut existing = Vec::new();
        for object in &objects {
            match self.marked.get(&object.id).or_else(|| others.get(&object.id)) {
                _ if self.session.ledger.has_run(object) => finding.intents.insert(&object.id, Intent::Leave),
                Some(live) if live.is_terminating() => {
                    finding.changes.push(event(&object.id, "new, once the one that is being deleted is gone"));
                }
                Some(live) => existing.push((object, live)),
                None => {
                    finding.intents.insert(&object.id, Intent::Create);
                    finding.changes.push(event(&object.id, "new"));
                }
            }
        }
        let previews = try_join_all(existing.iter().map(|(object, live)| self.preview(bundle, object, live))).await?;
        for ((object, live), preview) in existing.into_iter().zip(previews) {
            self.describe(finding, live, preview, wait && is_awaited(bundle, object), veil);
        }
        finding.objects.extend(objects);
        Ok(())
    }

    /// Asks the API server only about an object that is declared anew, or that somebody has touched.
    async fn preview(&self, bundle: &Bundle<'_>, object: &Object, live: &Object) -> Result<Preview> {
        let api = &self.session.api;
        let mut fitted = drift::fit(api, bundle, object.clone(), live).await?;
        fitted.deltas.retain(|delta| !diff::is_bookkeeping(&delta.field));
        if (fitted.same_declaration && fitted.deltas.is_empty()) || turns_to_recreate(object, live) {
            return Ok(Preview { fitted, outcome: Outcome::Update });
        }
        let outcome = match api.dry_run(&fitted.object, bundle.manager()).await {
            Ok(after) => {
                fitted.deltas = diff::between(&live.body, &after.body);
                Outcome::Update
            }
            Err(error) if Refusal::is_immutable(&error) => match Claims::observe(api).await?.would_lose(live) {
                None => Outcome::Replace,
                Some(_) => Outcome::Refused(error),
            },
            Err(error) if error.is::<Refusal>() => Outcome::Refused(error),
            Err(error) => return Err(error),
        };
        Ok(Preview { fitted, outcome })
    }

    fn describe(&self, finding: &mut Finding, live: &Object, preview: Preview, wait: bool, veil: &Veil) {
        let (id, Preview { fitted, outcome }) = (&live.id, preview);
        let mut changes = veil.changes(id, &fitted.deltas);
        if veil.all_text {
            for text in changes.iter_mut().flat_map(|change| [&mut change.old, &mut change.new]).flatten() {
                *text = self.session.workspace.secrets.redact(text);
            }
        }
        finding.exists = true;
        let yielded = fitted.yielded.iter().map(|(field, controller)| format!("{id} {field} is left to {controller}"));
        finding.notes.extend(yielded.map(Note::Info));

        if fitted.same_declaration && !changes.is_empty() {
            changes.insert(0, event(id, "has drifted, and is set back"));
        }
        if fitted.config_changed {
            changes.push(event(id, "restarts, since a Secret or ConfigMap that it uses has changed"));
        }
        let in_template = |delta: &Delta| delta.field.starts_with("spec.template.");
        finding.restarts |= fitted.config_changed || (live.rolls() && fitted.deltas.iter().any(in_template));
        let configs = configs_used(&fitted.object);
        let sources = configs.iter().filter_map(|config| self.session.index.configs.get(config));
        finding.restarts_after.extend(sources.map(|(block, _)| block.clone()));

        let replicas = fitted.deltas.iter().find(|delta| delta.field == "spec.replicas");
        if replicas.is_some_and(|replicas| sheds_claims(&fitted.object, live, &replicas.new)) {
            finding.loses.push(format!("the claims of the pods that {id} gives up, since its `whenScaled` is Delete"));
            finding.intents.insert(id, Intent::Shrink);
        }

        let state = if wait && ready::runs_pods(live) { ready::state(live) } else { State::Ready };
        let was_ready = live.label(mark::READY).is_some() && live.label(mark::READY) == live.annotation(mark::DIGEST);
        let replacement = match (outcome, state) {
            (Outcome::Replace, _) => Some("is deleted and created again, since it cannot be changed in place"),
            (Outcome::Update, State::Failed(_)) if live.id.is("Job") => Some("has failed, and runs again"),
            (Outcome::Update, State::Pending(_)) if changes.is_empty() && fitted.same_declaration && !was_ready => {
                changes.push(event(id, "is awaited, since it has not become ready yet"));
                None
            }
            (Outcome::Update, _) => None,
            (Outcome::Refused(error), _) => {
                self.warn(finding, &format!("the API server would refuse {id} as things stand"), &error);
                None
            }
        };
        if let Some(why) = replacement {
            changes.push(event(id, why));
            finding.intents.insert(id, Intent::Replace);
            finding.restarts = true;
        }
        if !mark::is_established(live) {
            changes.insert(0, event(id, "exists, and is taken over"));
        } else if changes.is_empty() && !fitted.same_declaration {
            changes.push(event(id, "gets new marks only"));
        } else if changes.is_empty() {
            finding.intents.insert(id, Intent::Leave);
        }
        finding.changes.extend(changes);
    }
}

/// The object that a chart's `crds/` has under this name.
pub(super) fn definition(name: &str) -> Object {
    Object::named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name)
}
