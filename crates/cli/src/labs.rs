//! From the LAB of a command line to a loaded lab.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use reconcile::{Folders, Request, Session};
use topology::Lab;

use crate::BadInput;

/// Prints the file's warnings.
pub fn load(lab: Option<&str>, folders: &Folders) -> Result<Lab> {
    load_path(&topology::find(lab, &folders.config).map_err(|error| BadInput(error.into()))?)
}

pub fn load_path(path: &Path) -> Result<Lab> {
    let loaded = topology::load(path).map_err(|problems| BadInput(problems.into()))?;
    if !loaded.warnings.is_empty() {
        eprintln!("{}", loaded.warnings);
    }
    Ok(loaded.lab)
}

pub fn open(lab: Option<&str>) -> Result<Arc<Session>> {
    let folders = Folders::from_env()?;
    Session::new(load(lab, &folders)?, folders)
}

pub fn check(request: Request, lab: &Lab) -> Result<Request> {
    request.check(lab).map_err(BadInput)?;
    Ok(request)
}

/// What to type for this lab, in a command that is suggested to the user.
pub fn as_typed(lab: Option<&str>) -> String {
    lab.and_then(|lab| shlex::try_quote(lab).ok()).map(|lab| format!(" {lab}")).unwrap_or_default()
}
