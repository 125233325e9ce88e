//! Secret sources, before anything is planned with them.

use anyhow::{Context as _, Result, ensure};
use plan::{Failure, Fault, Note};
use secrecy::ExposeSecret;
use topology::Lab;
use topology::apps::{Content, SecretSource};

use super::{Observer, releases};
use crate::helm::record::ReleaseId;
use crate::object::Fields;
use crate::secret::{self, Secrets};

/// Names every source that cannot be read. They are read in turn, as a command may ask the user something.
pub(super) async fn check_sources(lab: &Lab, secrets: &Secrets) -> Result<Vec<Note>> {
    let logins =
        releases(lab).filter_map(|(id, release)| Some((format!("{id}.password"), &release.login.as_ref()?.password)));
    let (mut notes, mut problems) = (Vec::new(), Vec::new());
    for (key, source) in secret::declared(lab).chain(logins).collect::<Vec<_>>() {
        match (secrets.peek(source).await, source) {
            (Err(error), _) => problems.push(Failure::from(&error.context(key))),
            (Ok(Some(value)), SecretSource::Generate { length, .. }) if value.expose_secret().len() != *length => {
                let rotate = format!("`homelab secret rotate {} {key}`", lab.name);
                notes.push(Note::Info(format!("{key} keeps its value, which is not {length} long, until {rotate}")));
            }
            (Ok(_), _) => {}
        }
    }
    let messages: Vec<_> = problems.iter().map(|problem| problem.message.as_str()).collect();
    let hints: Vec<_> = problems.iter().filter_map(|problem| problem.hint.as_deref()).collect();
    let fault = Fault::new(messages.join("; "));
    ensure!(problems.is_empty(), if hints.is_empty() { fault } else { fault.hint(hints.join("; ")) });
    Ok(notes)
}

impl Observer<'_> {
    /// A generated value that this machine lacks and the cluster has is the one in use, so it stays. Returns their keys.
    pub(super) async fn recover_generated(&self) -> Result<Vec<String>> {
        let secrets = &self.session.workspace.secrets;
        let unsaved = |source: &SecretSource| match source {
            SecretSource::Generate { key, .. } => anyhow::Ok((!secrets.is_saved(key)?).then(|| key.clone())),
            _ => Ok(None),
        };
        let mut found = Vec::new();
        for block in self.session.lab.apps.blocks.values() {
            match &block.content {
                Content::Objects(_) => {}
                Content::Secret(secret) => {
                    for (field, source) in &secret.sources {
                        let Some(key) = unsaved(source)? else { continue };
                        let object = self.session.api.locate(secret.object.clone(), "default").await?;
                        let Some(value) =
                            self.session.api.get(&object).await?.and_then(|live| live.secret_value(field))
                        else {
                            continue;
                        };
                        let value = String::from_utf8(value).ok();
                        found.push((
                            key,
                            value.with_context(|| format!("{} has a {field} that is not text", object.id))?,
                        ));
                    }
                }
                Content::Release(release) => {
                    let last = self.releases.get(&ReleaseId::of(release)).and_then(|history| history.last());
                    let Some(values) = last.map(|last| last.revision.json.at("/config")) else { continue };
                    for (path, source) in &release.secret_values {
                        let value = path.iter().try_fold(values, |values, key| values.get(key));
                        found.extend(unsaved(source)?.zip(value.and_then(|value| value.as_str()).map(str::to_owned)));
                    }
                }
            }
        }
        found.retain(|(_, value)| !value.is_empty());
        let keys = found.into_iter().map(|(key, value)| {
            secrets.recover(&key, value.into());
            key
        });
        Ok(keys.collect())
    }
}
