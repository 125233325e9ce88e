//! The file of generated values.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use rand::distr::{Alphanumeric, SampleString};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

pub(super) struct Store {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Contents<V> {
    format: u32,
    values: V,
}

type Values = BTreeMap<String, String>;

pub(super) fn random(length: usize) -> SecretString {
    Alphanumeric.sample_string(&mut rand::rng(), length).into()
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn get(&self, key: &str) -> Result<Option<SecretString>> {
        Ok(self.read()?.remove(key).map(SecretString::from))
    }

    pub fn insert_if_new(&self, key: &str, make: impl FnOnce() -> SecretString) -> Result<()> {
        if self.get(key)?.is_some() {
            return Ok(());
        }
        self.update(|values| {
            values.entry(key.to_owned()).or_insert_with(|| make().expose_secret().to_owned());
        })
    }

    /// The old value stays as `KEY.previous`: a database goes on wanting it until it is told the new one.
    pub fn replace(&self, key: &str, value: SecretString) -> Result<()> {
        self.update(|values| {
            if let Some(old) = values.insert(key.to_owned(), value.expose_secret().to_owned()) {
                values.insert(format!("{key}.previous"), old);
            }
        })
    }

    fn path(&self) -> PathBuf {
        self.folder.join("secrets.json")
    }

    pub fn read(&self) -> Result<Values> {
        let path = self.path();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Values::new()),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The parser's own message may quote a value.
        let damaged = |_| anyhow!("{} is damaged; restore it from a backup, or move it away", path.display());
        let Contents::<serde_json::Value> { format, values } = serde_json::from_slice(&bytes).map_err(damaged)?;
        ensure!(format <= FORMAT, "{} was written by a newer homelab (format {format})", path.display());
        serde_json::from_value(values).map_err(damaged)
    }

    fn update(&self, change: impl FnOnce(&mut Values)) -> Result<()> {
        let save = || -> Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let lock = File::create(self.folder.join("secrets.lock"))?;
            lock.lock()?;
            let mut values = self.read()?;
            change(&mut values);
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec_pretty(&Contents { format: FORMAT, values })?)?;
            file.as_file().sync_all()?;
            file.persist(self.path())?;
            Ok(File::open(&self.folder)?.sync_all()?)
        };
        save().with_context(|| format!("cannot save generated secrets in {}", self.folder.display()))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn racing_writers_agree_on_one_private_value() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path().join("lab"));
        let write = || {
            store.insert_if_new("key", || random(32)).unwrap();
            store.get("key").unwrap().unwrap().expose_secret().to_owned()
        };
        let values = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(write)).map(|it| it.join().unwrap()));
        assert!(values.iter().all(|value| *value == values[0] && value.len() == 32));
        assert_eq!(store.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_damaged_or_newer_file_is_neither_replaced_nor_quoted() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path().to_owned());
        for (text, why) in [(r#"{"format":1,"values":"hunter2"}"#, "damaged"), (r#"{"format":2,"values":[]}"#, "newer")]
        {
            fs::write(store.path(), text).unwrap();
            let error = format!("{:#}", store.replace("key", random(8)).unwrap_err());
            assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
            assert_eq!(fs::read_to_string(store.path()).unwrap(), text);
        }
    }
}
