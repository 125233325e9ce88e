//! The backup file: a tar archive of `backup.json` and `etcd.db`, encrypted with age if that is asked for.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bootstrap::{Credentials, Shape};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use plan::Fault;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use topology::{Name, Version};

const FORMAT: u32 = 1;
const CONTENTS: &str = "backup.json";
const SNAPSHOT: &str = "etcd.db";
const MAX_CONTENTS: u64 = 16 << 20;
/// Twice the most that etcd is meant to hold.
const MAX_SNAPSHOT: u64 = 16 << 30;
const AGE_MAGIC: &[u8] = b"age-encryption.org/";

/// All but etcd's data.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contents {
    pub taken: Timestamp,
    pub version: Version,
    pub shape: Shape,
    pub schedulable_control_plane: bool,
    /// By Node.
    pub pod_ranges: BTreeMap<Name, Ipv4Net>,
    pub credentials: Credentials,
    pub generated_secrets: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    snapshot_sha256: String,
    contents: T,
}

/// A backup that was read and checked, whole.
pub struct Backup {
    pub(crate) contents: Contents,
    pub(crate) snapshot: NamedTempFile,
    pub(crate) snapshot_sha256: String,
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the backup of {}", self.contents.taken.strftime("%F %T UTC"))
    }
}

/// Where a backup goes, and who can read it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct BackupTarget {
    /// `None` for a new file in the lab's own folder.
    pub file: Option<PathBuf>,
    /// age recipients. With none, the file is only private.
    pub recipients: Vec<String>,
}

impl BackupTarget {
    pub fn check(&self) -> Result<()> {
        if let Some(file) = self.file.as_ref().filter(|file| file.exists()) {
            bail!("{} exists, and a backup overwrites nothing", file.display());
        }
        self.encryptor().map(drop)
    }

    fn encryptor(&self) -> Result<Option<age::Encryptor>> {
        let recipients: Vec<_> = self.recipients.iter().map(|text| recipient(text.trim())).collect::<Result<_>>()?;
        let encryptor = || age::Encryptor::with_recipients(recipients.iter().map(Box::as_ref));
        Ok((!recipients.is_empty()).then(encryptor).transpose()?)
    }
}

/// The error does not quote the text, in case it is the secret key.
#[expect(deprecated, reason = "most people's age keys are X25519")]
fn recipient(text: &str) -> Result<Box<dyn age::Recipient>> {
    match (text.parse::<age::pq::Recipient>(), text.parse::<age::x25519::Recipient>()) {
        (Ok(key), _) => Ok(Box::new(key)),
        (_, Ok(key)) => Ok(Box::new(key)),
        _ => bail!("--encrypt-to takes an age public key, which starts with age1"),
    }
}

/// The file appears whole or not at all.
pub(crate) fn write(path: &Path, target: &BackupTarget, contents: &Contents, snapshot: &Path) -> Result<()> {
    let file = provision::private::temporary_beside(path)?;
    let output = BufWriter::new(file.as_file());
    match target.encryptor()? {
        Some(encryptor) => pack(encryptor.wrap_output(output)?, contents, snapshot)?.finish()?.flush()?,
        None => pack(output, contents, snapshot)?.flush()?,
    }
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}

fn pack<W: Write>(output: W, contents: &Contents, snapshot: &Path) -> Result<W> {
    let json = serde_json::to_vec_pretty(&Stored { format: FORMAT, snapshot_sha256: sha256(snapshot)?, contents })?;
    let mut archive = tar::Builder::new(output);
    let mut append = |name, size, data: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o600);
        header.set_size(size);
        archive.append_data(&mut header, name, data)
    };
    append(CONTENTS, json.len() as u64, &mut json.as_slice())?;
    append(SNAPSHOT, snapshot.metadata()?.len(), &mut File::open(snapshot)?)?;
    Ok(archive.into_inner()?)
}

impl Backup {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut input = BufReader::new(File::open(path)?);
            if !input.fill_buf()?.starts_with(AGE_MAGIC) {
                return Self::unpack(input);
            }
            let identities = addons::secret::age_identities()?;
            let identities = identities.iter().map(|identity| &**identity as &dyn age::Identity);
            Self::unpack(age::Decryptor::new_buffered(input)?.decrypt(identities)?)
        };
        open().with_context(|| format!("cannot use {} as a backup", path.display()))
    }

    /// No error quotes the input, which holds keys.
    fn unpack(input: impl Read) -> Result<Self> {
        let mut archive = tar::Archive::new(input);
        let mut entries = archive.entries()?;
        let mut next = |name: &str, limit: u64| {
            let entry = entries.next().and_then(Result::ok);
            let entry = entry.filter(|entry| *entry.path_bytes() == *name.as_bytes() && entry.size() <= limit);
            entry.with_context(|| format!("it has no {name}, so it is cut short or another kind of file"))
        };
        let damaged = || format!("its {CONTENTS} is damaged");
        let stored: Stored<serde_json::Value> =
            serde_json::from_reader(next(CONTENTS, MAX_CONTENTS)?).ok().with_context(damaged)?;
        ensure!(stored.format <= FORMAT, Fault::new("a newer homelab wrote it").hint("upgrade homelab"));
        let contents = serde_json::from_value(stored.contents).ok().with_context(damaged)?;

        let mut snapshot = NamedTempFile::new()?;
        io::copy(&mut next(SNAPSHOT, MAX_SNAPSHOT)?, &mut snapshot)?;
        ensure!(sha256(snapshot.path())? == stored.snapshot_sha256, "its {SNAPSHOT} is damaged or cut short");
        Ok(Self { contents, snapshot, snapshot_sha256: stored.snapshot_sha256 })
    }
}

fn sha256(file: &Path) -> io::Result<String> {
    let (mut hasher, mut input) = (Sha256::new(), BufReader::with_capacity(1 << 20, File::open(file)?));
    loop {
        let chunk = input.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(chunk);
        input.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    /// Users hold these, so every later release has to read them. The credentials are as in `credentials.json`.
    const FORMAT_1: &str = include_str!("../fixtures/backup-format-1.json");

    fn archive(contents: &str, snapshot: &str) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, text) in [(CONTENTS, contents), (SNAPSHOT, snapshot)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, name, text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn format_1_is_read_and_written_again_whole() {
        let Backup { contents, snapshot, .. } = Backup::unpack(archive(FORMAT_1, "etcd").as_slice()).unwrap();
        assert_eq!(contents.credentials.encryption_key.expose_secret(), "canary");
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("backup.tar");
        write(&file, &BackupTarget::default(), &contents, snapshot.path()).unwrap();
        assert!(write(&file, &BackupTarget::default(), &contents, snapshot.path()).is_err(), "it overwrote a backup");
        let again = serde_json::to_value(Backup::open(&file).unwrap().contents).unwrap();
        assert_eq!(again, serde_json::from_str::<serde_json::Value>(FORMAT_1).unwrap()["contents"]);
    }

    #[test]
    fn a_damaged_or_newer_backup_is_refused_and_not_quoted() {
        let cases = [
            (archive(FORMAT_1, "etcf"), "etcd.db is damaged"),
            (archive(FORMAT_1, "etcd")[..700].to_vec(), "backup.json is damaged"),
            (archive(&FORMAT_1.replace("\"format\": 1", "\"format\": 2"), "etcd"), "a newer homelab"),
            (archive(&FORMAT_1.replace("true", "\"canary\""), "etcd"), "backup.json is damaged"),
        ];
        for (bytes, reason) in cases {
            let error = format!("{:#}", Backup::unpack(bytes.as_slice()).unwrap_err());
            assert!(error.contains(reason) && !error.contains("canary"), "{error}");
        }
    }
}
