//! Turns the LAB of a command line into a path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

use crate::Name;
use crate::sources::{self, MAX_BYTES};

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error(
        "there is no lab named {0} in ./inventory, this folder or the config folder; `homelab init {0}` writes one"
    )]
    NotFound(Name),
    #[error("there is no lab file or folder at {}", .0.display())]
    NoSuchPath(PathBuf),
    #[error("{} is no lab: it cannot be read as TOML with a [cluster] block", .0.display())]
    NotALab(PathBuf),
    #[error("there is no lab in ./inventory, this folder or the config folder; `homelab init NAME` writes one")]
    NoLabs,
    #[error("say which lab: {}", .0.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", "))]
    Ambiguous(Vec<PathBuf>),
}

/// `lab` is a path, or a name to look up in `./inventory`, `.` and `config_dir`. `None` means the only lab there is.
pub fn find(lab: Option<&str>, config_dir: &Path) -> Result<PathBuf, FindError> {
    find_in(lab, &folders(config_dir))
}

/// Every lab that [`find`] can see.
pub fn all(config_dir: &Path) -> Vec<PathBuf> {
    all_in(&folders(config_dir))
}

fn folders(config_dir: &Path) -> [PathBuf; 3] {
    ["inventory".into(), ".".into(), config_dir.to_owned()]
}

fn find_in(lab: Option<&str>, folders: &[PathBuf]) -> Result<PathBuf, FindError> {
    let Some(lab) = lab else { return only(all_in(folders))?.ok_or(FindError::NoLabs) };
    let Ok(name) = lab.parse::<Name>() else {
        let path = PathBuf::from(lab);
        return if path.exists() { Ok(path) } else { Err(FindError::NoSuchPath(path)) };
    };
    let file = format!("{name}.toml");
    for folder in folders {
        let candidates = [folder.join(&file), folder.join(lab)].into_iter().filter(|path| may_be_lab(path, folders));
        if let Some(path) = only(candidates.filter(|path| !clusters(path).is_empty()).collect())? {
            return Ok(path);
        }
    }
    let renamed = all_in(folders).into_iter().filter(|path| clusters(path) == [Some(lab.to_owned())]);
    if let Some(path) = only(renamed.collect())? {
        return Ok(path);
    }
    // Such a name is not new, so nothing should offer to write its file.
    let taken = folders.iter().map(|folder| folder.join(&file)).find(|path| path.exists());
    Err(taken.map_or(FindError::NotFound(name), FindError::NotALab))
}

fn only(mut paths: Vec<PathBuf>) -> Result<Option<PathBuf>, FindError> {
    if paths.len() > 1 { Err(FindError::Ambiguous(paths)) } else { Ok(paths.pop()) }
}

fn all_in(folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    let entries = folders.iter().flat_map(|folder| sources::entries(folder).unwrap_or_default());
    // A folder with several clusters is a collection of labs, and not one itself.
    entries
        .filter(|path| may_be_lab(path, folders) && clusters(path).len() == 1)
        .filter(|path| seen.insert(path.canonicalize().ok()))
        .collect()
}

fn may_be_lab(path: &Path, folders: &[PathBuf]) -> bool {
    let is_searched = || folders.iter().any(|folder| folder.canonicalize().ok() == path.canonicalize().ok());
    if path.is_dir() { !is_searched() } else { sources::is_toml(path) }
}

/// The `name` of each `[cluster]` in a file or folder. A syntax error elsewhere does not hide one.
fn clusters(path: &Path) -> Vec<Option<String>> {
    let cluster = |file: &PathBuf| {
        let text = sources::read_text(file, MAX_BYTES).ok()?;
        let (root, _) = DeTable::parse_recoverable(&text);
        let name = root.get_ref().get("cluster")?.get_ref().get("name");
        Some(name.and_then(|name| name.get_ref().as_str()).map(|name| name.trim().to_owned()))
    };
    sources::files(path).unwrap_or_default().iter().filter_map(cluster).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const LAB: &str = "[cluster]\n";

    fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, [PathBuf; 3]) {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let folders = ["here/inventory", "here", "config"].map(|folder| root.path().join(folder));
        (root, folders)
    }

    #[test]
    fn a_name_is_looked_up_in_order() {
        let (root, folders) = tree(&[
            ("here/inventory/a.toml", LAB),
            ("here/a.toml", LAB),
            ("here/b/cluster.toml", LAB),
            ("config/b.toml", LAB),
            ("config/renamed.toml", "[cluster]\nname = \"c\"\n"),
        ]);
        for (name, path) in [("a", "here/inventory/a.toml"), ("b", "here/b"), ("c", "config/renamed.toml")] {
            assert_eq!(find_in(Some(name), &folders).unwrap(), root.path().join(path));
        }
        assert!(matches!(find_in(Some("d"), &folders), Err(FindError::NotFound(name)) if name.as_str() == "d"));
        assert!(matches!(find_in(Some("no/such.toml"), &folders), Err(FindError::NoSuchPath(_))));
        assert!(matches!(find_in(None, &folders), Err(FindError::Ambiguous(labs)) if labs.len() == 5));
    }

    #[test]
    fn the_only_lab_needs_no_name_even_with_a_syntax_error() {
        let (root, folders) =
            tree(&[("here/inventory/a.toml", "[cluster]\nversion = v1\n"), ("here/Cargo.toml", "[package]\n")]);
        assert_eq!(find_in(None, &folders).unwrap(), root.path().join("here/inventory/a.toml"));
    }

    #[test]
    fn a_file_with_no_cluster_is_no_lab_and_its_name_is_not_new() {
        let (_root, folders) = tree(&[("here/inventory/a.toml", "[clutser]\n")]);
        assert!(matches!(find_in(None, &folders), Err(FindError::NoLabs)));
        assert!(matches!(find_in(Some("a"), &folders), Err(FindError::NotALab(_))));
    }

    #[test]
    fn a_file_and_a_folder_of_one_name_are_ambiguous() {
        let (_root, folders) = tree(&[("here/a.toml", LAB), ("here/a/cluster.toml", LAB)]);
        assert!(matches!(find_in(Some("a"), &folders), Err(FindError::Ambiguous(_))));
    }
}
