//! Files on this machine that only their owner can read, from their first byte.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};

/// Replaces the file whole or not at all.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let replace = || -> Result<()> {
        let mut file = temporary_beside(path)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub fn temporary_beside(path: &Path) -> Result<tempfile::NamedTempFile> {
    Ok(tempfile::NamedTempFile::new_in(folder_of(path)?)?)
}

pub fn append_to(path: &Path) -> Result<File> {
    let open = || -> Result<File> {
        folder_of(path)?;
        Ok(File::options().create(true).append(true).mode(0o600).open(path)?)
    };
    open().with_context(|| format!("cannot open {}", path.display()))
}

/// Held until the file is dropped.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = append_to(path)?;
    file.lock()?;
    Ok(file)
}

fn folder_of(path: &Path) -> Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    Ok(folder)
}
