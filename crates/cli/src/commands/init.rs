use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use reconcile::Folders;
use topology::{FindError, MAX_LAB_NAME, Name, Topology};

use crate::{BadInput, prompt};

pub fn init(name: &Name, topology: Topology) -> Result<()> {
    if let Ok(path) = topology::find(Some(name.as_str()), &Folders::from_env()?.config) {
        return Err(BadInput(anyhow!("there is a lab named {name} already: {}", path.display())).into());
    }
    let path = write(name, topology)?;
    eprintln!("Wrote {}. Look it over, then:\n  homelab up {name}", path.display());
    Ok(())
}

/// For `up`: only a name with no file, and no lab behind it whose file went missing, is offered a new one.
pub fn offer(lab: Option<&str>, folders: &Folders) -> Result<()> {
    let Err(FindError::NotFound(name)) = topology::find(lab, &folders.config) else { return Ok(()) };
    if let Some(owner) = folders.labs().into_iter().find(|owner| owner.lab == name) {
        let file = owner.file.display();
        return Err(BadInput(anyhow!("the lab {name} exists, and its file is not here; it was {file}")).into());
    }
    if prompt::is_possible() && prompt::confirm(&format!("There is no lab named {name}. Write a file for one?"))? {
        eprintln!("Wrote {}.", write(&name, Topology::Multi)?.display());
    }
    Ok(())
}

fn write(name: &Name, topology: Topology) -> Result<PathBuf> {
    if name.as_str().len() > MAX_LAB_NAME {
        return Err(BadInput(anyhow!("a lab's name has at most {MAX_LAB_NAME} characters")).into());
    }
    let folder = Some(Path::new("inventory")).filter(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let path = folder.join(format!("{name}.toml"));
    let written =
        File::create_new(&path).and_then(|mut file| file.write_all(topology::starter(name, topology).as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
