//! The cache's folder: files named by content, and an index from where they came from.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use flate2::read::MultiGzDecoder;
use plan::{Context, Fault};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::checksum::Digest;

const FORMAT: u32 = 1;
const LOCK_POLL: Duration = Duration::from_millis(20);

/// A file whose content is known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    pub path: PathBuf,
    pub sha256: String,
    pub size: u64,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u32,
    sha256: String,
}

#[derive(Clone)]
pub(crate) struct Store {
    dir: PathBuf,
}

/// Verified files carry this modification time. Any later write moves it, so only then is a file hashed again.
fn verified_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl Store {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// The blob indexed under `source`. If there is none, one task of one process runs `make`, and the others wait.
    pub async fn once(&self, source: &str, cx: &Context, make: impl Future<Output = Result<Blob>>) -> Result<Blob> {
        // Hashed, because a URL's query can hold a token.
        let key = plan::digest(&source);
        if let Some(blob) = self.indexed(&key).await? {
            return Ok(blob);
        }
        let _lock = self.lock(&key, cx).await?;
        if let Some(blob) = self.indexed(&key).await? {
            return Ok(blob);
        }
        let blob = make.await?;
        let entry = serde_json::to_vec(&Entry { format: FORMAT, sha256: blob.sha256.clone() })?;
        let file = self.scratch()?;
        let path = self.folder("index")?.join(key);
        fs::write(&file, entry).and_then(|()| Ok(file.persist(path)?)).map_err(|e| self.unwritable(e))?;
        Ok(blob)
    }

    async fn indexed(&self, key: &str) -> Result<Option<Blob>> {
        let path = self.dir.join("index").join(key);
        // A missing or damaged entry is simply made again.
        let entry = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok());
        let Some(entry) = entry else { return Ok(None) };
        if entry.get("format").and_then(|format| format.as_u64()) > Some(FORMAT.into()) {
            let fault = Fault::new(format!("{} was written by a newer homelab", path.display()));
            return Err(fault.hint(format!("upgrade homelab, or delete the cache {}", self.dir.display())).into());
        }
        match Entry::deserialize(entry).ok().and_then(|entry| Digest::parse(&entry.sha256).ok()) {
            Some(digest) => self.blob(&digest).await,
            None => Ok(None),
        }
    }

    /// The blob with this SHA-256, if it is here and intact.
    pub async fn blob(&self, digest: &Digest) -> Result<Option<Blob>> {
        let path = self.dir.join("blobs").join(digest.hex());
        let Ok(metadata) = fs::metadata(&path) else { return Ok(None) };
        if metadata.modified()? != verified_time() {
            let file = path.clone();
            if blocking(move || Ok(Digest::sha256_of(&file)?)).await.ok().as_ref() != Some(digest) {
                tracing::warn!("{} is damaged and is fetched again", path.display());
                return Ok(None);
            }
            // In a read-only cache this fails, which only costs hashing the file again next time.
            let _ = File::open(&path).and_then(|file| file.set_modified(verified_time()));
        }
        Ok(Some(Blob { path, sha256: digest.hex().to_owned(), size: metadata.len() }))
    }

    /// Moves a finished file in, unless it fails the check.
    pub async fn admit(&self, file: &Path, expected: Option<&Digest>) -> Result<Blob> {
        let (store, file, expected) = (self.clone(), file.to_owned(), expected.cloned());
        blocking(move || {
            let sha256 = Digest::sha256_of(&file)?;
            if let Some(expected) = expected {
                let found = if expected.is_sha256() { sha256.clone() } else { Digest::sha512_of(&file)? };
                anyhow::ensure!(found == expected, Mismatch { expected, found });
            }
            let path = store.folder("blobs")?.join(sha256.hex());
            let size = seal(&file, &path).map_err(|e| store.unwritable(e))?;
            Ok(Blob { path, sha256: sha256.hex().to_owned(), size })
        })
        .await
    }

    pub async fn admit_bytes(&self, bytes: &[u8]) -> Result<Blob> {
        let file = self.scratch()?;
        fs::write(&file, bytes).map_err(|e| self.unwritable(e))?;
        self.admit(file.path(), None).await
    }

    pub async fn unpack(&self, archive: &Blob) -> Result<PathBuf> {
        let target = self.dir.join("unpacked").join(&archive.sha256);
        if target.is_dir() {
            return Ok(target);
        }
        let lock = self.lock(&format!("unpack-{}", archive.sha256), &Context::detached()).await?;
        let (store, archive) = (self.clone(), archive.path.clone());
        blocking(move || {
            let _lock = lock;
            if !target.is_dir() {
                let staging = tempfile::tempdir_in(store.folder("unpacked")?).map_err(|e| store.unwritable(e))?;
                extract(&archive, staging.path()).with_context(|| format!("cannot unpack {}", archive.display()))?;
                fs::rename(&staging, &target).map_err(|e| store.unwritable(e))?;
            }
            Ok(target)
        })
        .await
    }

    /// Held until the file is dropped or its process ends. Polled, because a blocked `flock` cannot be cancelled.
    pub async fn lock(&self, name: &str, cx: &Context) -> Result<File> {
        let file = File::create(self.folder("locks")?.join(name)).map_err(|e| self.unwritable(e))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => cx.status("waiting for another download of the same file"),
                Err(TryLockError::Error(error)) => return Err(self.unwritable(error)),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// Named by the expected content, so that a resumed download never continues a different file.
    pub fn partial(&self, expected: &Digest) -> Result<PathBuf> {
        Ok(self.folder("partial")?.join(expected.hex()))
    }

    pub fn scratch(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.folder("partial")?).map_err(|e| self.unwritable(e))
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.dir.join(name);
        // Private, because charts and images can come from private repositories.
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(|e| self.unwritable(e))?;
        Ok(path)
    }

    pub fn unwritable(&self, error: io::Error) -> anyhow::Error {
        let hint = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space there",
            _ => "make that folder writable",
        };
        let fault = Fault::new(format!("cannot write to the cache {}", self.dir.display()));
        anyhow::Error::new(error).context(fault.hint(format!("{hint}, or set XDG_CACHE_HOME to another folder")))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the checksum is {}, but should be {}", found.hex(), expected.hex())]
pub(crate) struct Mismatch {
    expected: Digest,
    found: Digest,
}

fn seal(from: &Path, to: &Path) -> io::Result<u64> {
    let file = File::open(from)?;
    file.sync_data()?;
    file.set_modified(verified_time())?;
    fs::rename(from, to)?;
    Ok(file.metadata()?.len())
}

fn extract(archive: &Path, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(File::open(archive)?));
    archive.unpack(folder)
}
