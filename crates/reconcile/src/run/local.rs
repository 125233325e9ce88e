//! Steps on this machine.

use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use artifacts::Image;
use bootstrap::{Credentials, kubeconfig};
use plan::{Context, Fault};
use secrecy::ExposeSecret;
use topology::Arch;

use super::Run;
use crate::Session;
use crate::action::Local;

impl Run {
    pub(super) async fn locally(&self, work: Local, context: &Context) -> Result<()> {
        let Session { lab, folders, workspace, distribution, .. } = &*self.session;
        match work {
            Local::SaveCredentials { lab_id } => {
                let mut credentials = match &self.setting.credentials {
                    Some(credentials) => Credentials::clone(credentials),
                    None => Credentials::generate(lab)?,
                };
                credentials.owner.file = lab.path.clone();
                credentials.owner.id = lab_id.unwrap_or(credentials.owner.id);
                credentials.save(&folders.credentials(&lab.name))?;
                let _ = self.new_credentials.set(Arc::new(credentials));
            }
            Local::WriteKubeconfig { server } => {
                let text = kubeconfig::for_user(&lab.name, &server, self.credentials()?, *distribution)?;
                provision::private::write(&folders.kubeconfig(&lab.name), text.expose_secret().as_bytes())?;
            }
            Local::ForgetCredentials => {
                for file in [folders.kubeconfig(&lab.name), folders.credentials(&lab.name)] {
                    match std::fs::remove_file(&file) {
                        Err(error) if error.kind() == ErrorKind::NotFound => {}
                        removed => removed.with_context(|| format!("cannot delete {}", file.display()))?,
                    }
                }
            }
            Local::RecordHostKey(key) => key.record(&folders.known_hosts())?,
            Local::Download(supply) => match workspace.cache.fetch(&supply.download, context).await {
                Err(error) if artifacts::is_not_found(&error) => {
                    let hint = "check `version` and [versions] in the lab file against the project's list of releases; \
                                for a k3s release other than +k3s1, set `k3s = N` in [versions]";
                    return Err(error.context(Fault::new(format!("there is no release {}", supply.name)).hint(hint)));
                }
                fetched => _ = fetched?,
            },
            Local::Pull { image, arch } => match self.pull(&image, arch, context).await {
                // The table only guesses at a release that is newer than itself.
                Err(error) if artifacts::is_not_found(&error) => tracing::info!("{error:#}"),
                pulled => _ = pulled?,
            },
        }
        Ok(())
    }

    pub(super) async fn pull(&self, image: &str, arch: Arch, context: &Context) -> Result<Image> {
        let Session { lab, workspace, .. } = &*self.session;
        let registry = image.split('/').next().and_then(|host| lab.registries.get(host));
        let login = match registry.and_then(|registry| registry.login.as_ref()) {
            Some(login) => Some(workspace.secrets.login(login).await?),
            None => None,
        };
        workspace.cache.pull(image, arch, login.as_ref(), context).await
    }
}
