use std::path::Path;

use serde_json::{Value, json};

use crate::apps::{self, Declared};
use crate::file::LabFile;
use crate::read::{Field, Report};
use crate::{Diagnostics, Lab, resolve, sources};

#[derive(Debug, Clone)]
pub struct Loaded {
    pub lab: Lab,
    pub warnings: Diagnostics,
}

/// Reads and checks a lab's file or folder. It contacts nothing.
pub fn load(path: &Path) -> Result<Loaded, Diagnostics> {
    let mut report = Report::default();
    match read(path, &mut report) {
        Some(lab) if !report.has_errors() => Ok(Loaded { lab, warnings: report.into_warnings() }),
        _ => Err(report.into_errors()),
    }
}

fn read(path: &Path, report: &mut Report) -> Option<Lab> {
    let schema = LabFile::schema();
    let is_collection = |key: &str| schema["properties"][key]["additionalProperties"].is_object();
    let mut root = sources::read(path, &is_collection, report)?;
    let references = apps::fill_references(&mut root, report);
    let file = LabFile::read(&root, report)?;
    let lab = resolve::lab(path, &file, report)?;
    let cluster = file.cluster.0.as_ref()?;
    let declared = Declared { root, references, blocks: &file.apps, addons: &cluster.addons, cluster: &cluster.place };
    Some(Lab { apps: apps::resolve(declared, &lab, report), ..lab })
}

/// The JSON Schema of a lab file.
pub fn schema() -> Value {
    let mut schema = LabFile::schema();
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!("homelab lab file");
    schema
}
