//! A release as a values file, which starts with the command that installs it.

use anyhow::Result;
use topology::apps::{Chart, Release};

use super::Files;
use super::item::{Contents, comment, yaml};
use crate::helm::plain_values;

pub const FOLDER: &str = "releases";

pub fn values_path(release: &Release) -> String {
    format!("{FOLDER}/{}.{}.yaml", release.name, release.namespace)
}

pub fn values_files(contents: &Contents<'_>) -> Result<Files> {
    contents.releases.iter().map(|item| Ok((values_path(item.release).into(), values_file(item.release)?))).collect()
}

pub fn values_file(release: &Release) -> Result<String> {
    let (chart, options) = match &release.chart {
        Chart::Repository { url, name, version } => (name.clone(), vec!["--repo", url.as_str(), "--version", version]),
        Chart::Oci { reference, version } => (format!("oci://{reference}"), vec!["--version", version]),
        Chart::Local(path) => (path.display().to_string(), Vec::new()),
    };
    let file = values_path(release);
    let mut words = vec!["helm", "upgrade", "--install", release.name.as_str(), &chart];
    words.extend(options);
    words.extend(["--namespace", release.namespace.as_str(), "--create-namespace", "--values", &file]);
    words.extend((!release.hooks).then_some("--no-hooks"));
    Ok(format!("{}{}", comment(&[shlex::try_join(words)?]), yaml(&plain_values(release))?))
}
