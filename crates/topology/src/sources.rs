//! Reads a lab's file, or the files of its folder, into one table.

use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::read::{Item, Place, Raw, Report, Source, Table};

/// For all of a lab's files together.
pub const MAX_BYTES: usize = 4 * 1024 * 1024;
pub const MAX_FILES: usize = 256;
pub const MAX_BLOCKS: usize = 20_000;

pub fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// A folder's entries in order, without hidden ones, such as editors' lock files.
pub fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

pub fn files(lab: &Path) -> io::Result<Vec<PathBuf>> {
    if !lab.is_dir() {
        return Ok(vec![lab.to_owned()]);
    }
    let files: Vec<_> = entries(lab)?.into_iter().filter(|path| is_toml(path)).collect();
    match files.len() {
        0 => Err(io::Error::other("the folder has no .toml file")),
        1..=MAX_FILES => Ok(files),
        _ => Err(io::Error::other(format!("a lab has at most {MAX_FILES} files"))),
    }
}

/// The text with no byte order mark and with plain line ends, so that it means the same wherever it was saved.
pub fn read_text(path: &Path, max_bytes: usize) -> io::Result<String> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        let limit = format!("a lab's files hold at most {} KiB in all", MAX_BYTES / 1024);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn read_source(path: &Path, max_bytes: usize) -> io::Result<Source> {
    let text = read_text(path, max_bytes)?;
    let mut folder = path.canonicalize()?;
    folder.pop();
    Ok(Source { path: path.to_owned(), folder, text })
}

pub fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}

/// `None` if any file cannot be parsed, since checks of part of a lab would mislead.
pub fn read(lab: &Path, is_collection: &dyn Fn(&str) -> bool, report: &mut Report) -> Option<Item> {
    let place = Place::of_path(lab);
    let mut bytes_left = MAX_BYTES;
    let mut tables = Vec::new();
    for path in report.check(&place, files(lab).map_err(unreadable))? {
        let source = report.check(&Place::of_path(&path), read_source(&path, bytes_left).map_err(unreadable))?;
        bytes_left = bytes_left.saturating_sub(source.text.len());
        tables.push(Item::parse(&Arc::new(source), is_collection, report));
    }
    let tables = tables.into_iter().collect::<Option<Vec<_>>>()?;
    let blocks = tables.iter().flatten().map(|(key, item)| match &item.raw {
        Raw::Table(blocks) if is_collection(key) => blocks.len(),
        _ => 1,
    });
    if blocks.sum::<usize>() > MAX_BLOCKS {
        return report.refuse(&place, format!("a lab has at most {MAX_BLOCKS} blocks"));
    }
    let mut root = Table::new();
    for table in tables {
        merge(&mut root, table, is_collection, report);
    }
    Some(Item::new(&place, Raw::Table(root)))
}

fn merge(into: &mut Table, from: Table, is_collection: &dyn Fn(&str) -> bool, report: &mut Report) {
    for (key, item) in from {
        let merges = is_collection(&key);
        match into.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(item);
            }
            Entry::Occupied(mut entry) => match (entry.get_mut(), item.raw) {
                (Item { raw: Raw::Table(first), .. }, Raw::Table(more)) if merges => {
                    merge(first, more, &|_| false, report);
                }
                (first, _) => report.error(&item.place, format!("declared twice, here and at {}", first.place)),
            },
        }
    }
}
