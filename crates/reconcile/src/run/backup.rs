//! Taking a backup from a control plane, and bringing one to it.

use anyhow::{Context as _, Result};
use artifacts::Content;
use bootstrap::{Credentials, SNAPSHOT_FILE, Site};
use jiff::Timestamp;
use plan::Context;
use provision::ssh::Connection;
use provision::{host, private};

use super::Run;
use crate::Session;
use crate::action::TakeBackup;
use crate::backup::{self, Backup, Contents};

impl Run {
    pub(super) async fn take_backup(&self, host: &Connection, order: TakeBackup, context: &Context) -> Result<()> {
        let Session { lab, folders, workspace, distribution, .. } = &*self.session;
        let TakeBackup { target, version, place, pod_ranges } = order;
        let taken = Timestamp::now();
        let suffix = if target.recipients.is_empty() { "" } else { ".age" };
        let name = format!("{}-{}-v{version}.tar{suffix}", lab.name, taken.strftime("%Y%m%dT%H%M%SZ"));
        let own_file = folders.lab(&lab.name).join("backups").join(name);

        distribution.save_snapshot(host).await?;
        // Not beside the backup, which may be encrypted because its folder is shared.
        let snapshot = private::temporary_beside(&own_file)?;
        host::take_file(host, SNAPSHOT_FILE, snapshot.reopen()?).await?;
        let contents = Contents {
            taken,
            version,
            shape: place.shape,
            schedulable_control_plane: place.schedulable_control_plane,
            pod_ranges,
            credentials: Credentials::clone(self.credentials()?),
            generated_secrets: workspace.secrets.generated()?,
        };
        let file = target.file.clone().unwrap_or(own_file);
        let written = tokio::task::block_in_place(|| backup::write(&file, &target, &contents, snapshot.path()));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        context.notice(format!("wrote {}; it does not hold the contents of volumes", file.display()));
        Ok(())
    }

    pub(super) async fn load_backup(&self, site: Site<'_>) -> Result<()> {
        let Backup { contents, snapshot, .. } = self.setting.backup.as_deref().context("the plan has no backup")?;
        self.session.workspace.secrets.keep_generated(&contents.generated_secrets)?;
        host::put_file(site.host, SNAPSHOT_FILE, Content::File(snapshot.path().to_owned()), site.context).await?;
        self.session.distribution.load_snapshot(site).await
    }
}
