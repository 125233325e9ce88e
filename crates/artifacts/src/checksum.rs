//! Digests, and the files in which upstreams publish them.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use anyhow::{Context as _, Result};
use sha2::{Sha256, Sha512};

/// A checked, lower-case hex digest, which is therefore also a safe file name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Digest(String);

const SHA256_DIGITS: usize = 64;
const SHA512_DIGITS: usize = 128;

impl Digest {
    /// Reads a SHA-256 or SHA-512, with or without OCI's `sha256:`.
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let hex = lower.strip_prefix("sha256:").or(lower.strip_prefix("sha512:")).unwrap_or(&lower);
        let valid = matches!(hex.len(), SHA256_DIGITS | SHA512_DIGITS) && hex.bytes().all(|b| b.is_ascii_hexdigit());
        valid.then(|| Self(hex.to_owned())).with_context(|| format!("{text:?} is not a SHA-256 or SHA-512 checksum"))
    }

    pub fn sha256_of(path: &Path) -> io::Result<Self> {
        Self::of::<Sha256>(path)
    }

    pub fn sha512_of(path: &Path) -> io::Result<Self> {
        Self::of::<Sha512>(path)
    }

    fn of<H: sha2::Digest>(path: &Path) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
        let mut hasher = H::new();
        loop {
            let chunk = reader.fill_buf()?;
            let length = chunk.len();
            if length == 0 {
                return Ok(Self(hex::encode(hasher.finalize())));
            }
            hasher.update(chunk);
            reader.consume(length);
        }
    }

    pub fn is_sha256(&self) -> bool {
        self.0.len() == SHA256_DIGITS
    }

    pub fn hex(&self) -> &str {
        &self.0
    }
}

/// The digest that a checksum file gives for `file_name`. Other lines, such as a PGP signature's, are passed over.
pub(crate) fn find(text: &str, file_name: &str) -> Option<Digest> {
    let text = text.trim_start_matches('\u{feff}');
    let named = |line: &str| {
        let line = line.trim();
        let (name, digest) = bsd_line(line).or_else(|| gnu_line(line))?;
        (name.rsplit('/').next() == Some(file_name)).then(|| Digest::parse(digest).ok())?
    };
    text.lines().find_map(named).or_else(|| Digest::parse(text).ok())
}

/// `SHA256 (NAME) = DIGEST`
fn bsd_line(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = line.strip_prefix("SHA256").or(line.strip_prefix("SHA512"))?.split_once('(')?;
    let (name, digest) = rest.rsplit_once('=')?;
    Some((name.trim_end().strip_suffix(')')?, digest))
}

/// `DIGEST  NAME` or `DIGEST *NAME`
fn gnu_line(line: &str) -> Option<(&str, &str)> {
    let (digest, name) = line.split_once(char::is_whitespace)?;
    Some((name.trim_start().trim_start_matches('*'), digest))
}
