use std::collections::BTreeMap;

use artifacts::Download;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

/// Named values as a plan shows them, old → new.
pub type Settings = BTreeMap<String, String>;

/// Files that are installed together and then put to work. A plain value: it says nothing of how they get there.
#[derive(Debug, Clone, Serialize)]
pub struct Part {
    pub name: &'static str,
    pub summary: String,
    /// What the files were made from.
    pub settings: Settings,
    pub files: Vec<File>,
    /// A script that runs once the files are in place. It must be safe to run again.
    pub activate: &'static str,
    /// The systemd unit that is active on a working node.
    pub unit: Option<&'static str>,
}

#[derive(Debug, Clone, Serialize)]
pub struct File {
    pub path: String,
    pub mode: u32,
    pub source: Source,
}

#[derive(Debug, Clone, Serialize)]
pub enum Source {
    Text(String),
    Secret(#[serde(skip)] SecretString),
    Download(Supply),
    /// One member of a `.tar.gz`.
    Archived(Supply, String),
}

/// A download, and a name for it such as `kubelet-1.33.4-amd64`.
#[derive(Debug, Clone, Serialize)]
pub struct Supply {
    pub name: String,
    pub download: Download,
}

/// What a host records when a part is installed and active.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Installed {
    pub digest: String,
    pub settings: Settings,
}

/// A part on a host, beside the part that the lab wants.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartState {
    Missing,
    /// Installed from these other settings, or by another release of ours.
    Outdated(Settings),
    /// A file was edited or removed.
    Altered,
    Stopped,
    Current,
}

impl File {
    pub fn text(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), mode: 0o644, source: Source::Text(text.into()) }
    }

    pub fn secret(path: impl Into<String>, text: SecretString) -> Self {
        Self { path: path.into(), mode: 0o600, source: Source::Secret(text) }
    }

    pub fn program(path: impl Into<String>, source: Source) -> Self {
        Self { path: path.into(), mode: 0o755, source }
    }

    pub fn unit(name: &str, text: impl Into<String>) -> Self {
        Self::text(format!("/etc/systemd/system/{name}"), text)
    }

    pub(super) fn content(&self) -> Option<&str> {
        match &self.source {
            Source::Text(text) => Some(text),
            Source::Secret(text) => Some(text.expose_secret()),
            Source::Download(_) | Source::Archived(..) => None,
        }
    }
}

impl Part {
    pub fn supplies(&self) -> impl Iterator<Item = &Supply> {
        self.files.iter().filter_map(|file| match &file.source {
            Source::Download(supply) | Source::Archived(supply, _) => Some(supply),
            Source::Text(_) | Source::Secret(_) => None,
        })
    }

    /// Covers secrets too, so it is kept only where root alone can read it.
    pub(super) fn installed(&self) -> Installed {
        let files: Vec<_> = self.files.iter().map(|file| (file, file.content())).collect();
        Installed { digest: plan::digest(&files), settings: self.settings.clone() }
    }
}
