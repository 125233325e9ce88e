//! What can be told of a chart without helm.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use flate2::read::GzDecoder;
use plan::Context;
use sha2::{Digest, Sha256};
use topology::apps::{Chart, Release};

use crate::Workspace;

pub(crate) async fn fetch(release: &Release, workspace: &Workspace, context: &Context) -> Result<PathBuf> {
    let credentials = match &release.login {
        Some(login) => Some(workspace.secrets.login(login).await?),
        None => None,
    };
    workspace.cache.chart(&release.chart, credentials.as_ref(), context).await
}

pub(crate) fn describe(chart: &Chart) -> String {
    match chart {
        Chart::Repository { name, version, .. } => format!("{name} {version}"),
        Chart::Oci { reference, version } => format!("{} {version}", reference.rsplit('/').next().unwrap_or_default()),
        Chart::Local(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
    }
}

/// Changes when the chart does. A published version is taken never to change, so this needs no network.
pub(crate) fn digest(chart: &Chart) -> Result<String> {
    let Chart::Local(root) = chart else { return Ok(plan::digest(chart)) };
    let hash = || {
        let files = files_under(root)?.into_iter().map(|file| {
            let name = file.strip_prefix(root)?.to_string_lossy().into_owned();
            anyhow::Ok((name, hex::encode(Sha256::digest(fs::read(&file)?))))
        });
        anyhow::Ok(plan::digest(&files.collect::<Result<Vec<_>>>()?))
    };
    hash().with_context(|| format!("cannot read the chart {}", root.display()))
}

/// False only if it surely has none, which saves two runs of helm. A packed subchart may.
pub(crate) fn may_have_crds(chart: &Path) -> Result<bool> {
    let tells =
        |file: &Path| file.iter().any(|part| part == "crds") || file.extension().is_some_and(|end| end == "tgz");
    if chart.is_dir() {
        return Ok(files_under(chart)?.iter().any(|file| file.strip_prefix(chart).is_ok_and(tells)));
    }
    let search = || {
        for entry in tar::Archive::new(GzDecoder::new(File::open(chart)?)).entries()? {
            if tells(&entry?.path()?) {
                return Ok(true);
            }
        }
        anyhow::Ok(false)
    };
    search().with_context(|| format!("{} is not a chart archive", chart.display()))
}

/// Follows links, as helm does. The system ends a loop of them with an error.
fn files_under(root: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut paths) = (Vec::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let metadata = path.metadata().with_context(|| path.display().to_string())?;
        if metadata.is_file() {
            files.push(path);
        } else if metadata.is_dir() && !path.ends_with(".git") {
            for entry in fs::read_dir(&path)? {
                paths.push(entry?.path());
            }
        }
    }
    files.sort();
    Ok(files)
}
