//! Verified downloads and OCI pulls into one content-addressed cache.

mod chart;
mod checksum;
mod download;
mod failure;
mod image;
mod progress;
mod registry;
mod retry;
mod store;
#[cfg(test)]
mod tests;
mod transfer;
pub mod upstream;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use secrecy::SecretString;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

pub use download::{Checksum, Download};
pub use failure::is_not_found;
pub use image::{Content, Image, archive};
pub use store::Blob;

const USER_AGENT: &str = concat!("homelab/", env!("CARGO_PKG_VERSION"));
const MAX_CONNECTIONS: usize = 12;

#[derive(Debug, Clone)]
pub struct Credentials {
    pub username: String,
    pub password: SecretString,
}

/// Fetches each thing once, however many tasks and processes ask. What it holds needs no network.
#[derive(Clone)]
pub struct Cache {
    store: store::Store,
    mirror: Option<Url>,
    registry_mirrors: BTreeMap<String, Url>,
    http: Arc<OnceCell<reqwest::Client>>,
    registries: Arc<registry::AnonymousClients>,
    connections: Arc<Semaphore>,
}

impl Cache {
    /// Touches neither the disk nor the network. `registry_mirrors` is keyed by the registry's host.
    pub fn new(dir: PathBuf, mirror: Option<Url>, registry_mirrors: BTreeMap<String, Url>) -> Self {
        Self {
            store: store::Store::new(dir),
            mirror,
            registry_mirrors,
            http: Arc::default(),
            registries: Arc::default(),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        }
    }

    /// Hashes a file of the user's, which stays where it is.
    pub async fn import(&self, path: &Path) -> Result<Blob> {
        let file = path.to_owned();
        let blob = store::blocking(move || {
            let metadata = file.metadata()?;
            anyhow::ensure!(metadata.is_file(), "it is not a regular file");
            Ok(Blob { sha256: checksum::Digest::sha256_of(&file)?.hex().to_owned(), size: metadata.len(), path: file })
        });
        blob.await.with_context(|| format!("cannot read {}", path.display()))
    }

    /// The folder that holds the contents of a `.tar.gz`. It appears whole or not at all.
    pub async fn unpack(&self, archive: &Blob) -> Result<PathBuf> {
        self.store.unpack(archive).await
    }
}
