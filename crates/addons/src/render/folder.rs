//! Writes rendered files into a folder that may hold the user's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use plan::Fault;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Files;

/// It has no `.json`, or `kubectl apply -f` would take it for an object.
pub const RECORD: &str = ".homelab-render";
const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    format: u32,
    /// The digests that each file may have. While it is being replaced, there are two.
    #[serde(default)]
    files: BTreeMap<PathBuf, BTreeSet<String>>,
}

#[derive(PartialEq)]
enum State {
    Missing,
    Ours,
    /// Made or edited by someone else.
    Theirs,
}

/// Replaces what an earlier run wrote, and touches nothing else. Returns the files that are no longer rendered, and
/// stay because they were edited.
pub fn write_folder(folder: &Path, files: &Files) -> Result<Vec<PathBuf>> {
    let mut record = Record::read(folder)?;
    let mut in_the_way = Vec::new();
    for path in files.keys() {
        in_the_way.extend((record.state(folder, path)? == State::Theirs).then(|| folder.join(path)));
    }
    if let Some((first, others)) = in_the_way.split_first() {
        let more = if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
        let message =
            format!("{}{more} was edited, or not written by `render`, so nothing was written", first.display());
        return Err(Fault::new(message).hint("move it away, or choose another --out").into());
    }

    // Recorded first, so that a run that is cut short leaves nothing that the next one would refuse.
    for (path, text) in files {
        record.files.entry(path.clone()).or_default().insert(digest(text));
    }
    record.write(folder)?;
    let mut kept = Vec::new();
    for path in record.files.keys().filter(|path| !files.contains_key(*path)) {
        let file = folder.join(path);
        match record.state(folder, path)? {
            State::Ours => fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?,
            State::Theirs => kept.push(file),
            State::Missing => {}
        }
    }
    for (path, text) in files {
        replace(&folder.join(path), text)?;
    }
    record.files = files.iter().map(|(path, text)| (path.clone(), [digest(text)].into())).collect();
    record.write(folder)?;
    Ok(kept)
}

impl Record {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(RECORD);
        let record = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self { format: FORMAT, ..Self::default() }),
            bytes => bytes.map_err(anyhow::Error::from).and_then(|bytes| Ok(serde_json::from_slice::<Self>(&bytes)?)),
        };
        let record = record.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(record.format == FORMAT, "{} was written by a newer homelab", path.display());
        let is_inside = |path: &PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(record.files.keys().all(is_inside), "{} names a file outside its folder", path.display());
        Ok(record)
    }

    fn write(&self, folder: &Path) -> Result<()> {
        replace(&folder.join(RECORD), &(serde_json::to_string_pretty(self)? + "\n"))
    }

    fn state(&self, folder: &Path, path: &Path) -> Result<State> {
        let file = folder.join(path);
        let state = || match (file.symlink_metadata(), self.files.get(path)) {
            (Err(error), _) if error.kind() == ErrorKind::NotFound => Ok(State::Missing),
            (Err(error), _) => Err(error),
            (Ok(found), Some(digests)) if found.is_file() && digests.contains(&digest(fs::read(&file)?)) => {
                Ok(State::Ours)
            }
            (Ok(_), _) => Ok(State::Theirs),
        };
        state().with_context(|| format!("cannot read {}", file.display()))
    }
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The file is whole at every moment.
fn replace(file: &Path, text: &str) -> Result<()> {
    let write = || {
        let parent = file.parent().unwrap_or(file);
        fs::create_dir_all(parent)?;
        let mut new = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(parent)?;
        new.write_all(text.as_bytes())?;
        new.persist(file).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}
