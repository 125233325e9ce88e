//! The public API against servers on loopback. Inside the crate, where the delays between retries are short.

mod charts;
mod checksums;
mod files;
mod images;
mod server;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;

use plan::{Context, Failure};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{Cache, Credentials};

/// `me:hunter2`
const BASIC: &str = "Basic bWU6aHVudGVyMg==";

fn credentials() -> Credentials {
    Credentials { username: "me".into(), password: "hunter2".into() }
}

fn cache() -> (TempDir, Cache) {
    let dir = TempDir::new().unwrap();
    let cache = Cache::new(dir.path().into(), None, BTreeMap::new());
    (dir, cache)
}

fn cx() -> Context {
    Context::detached()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn content(length: usize) -> Vec<u8> {
    (0..length).map(|i| (i % 251) as u8).collect()
}

fn files_in(dir: &TempDir, folder: &str) -> Vec<PathBuf> {
    std::fs::read_dir(dir.path().join(folder)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn fails_with<T: Debug>(result: anyhow::Result<T>, text: &str) -> anyhow::Error {
    let error = result.unwrap_err();
    let message = Failure::from(&error).message;
    assert!(message.contains(text), "{message}");
    error
}
