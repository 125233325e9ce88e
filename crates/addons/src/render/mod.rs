//! A lab's objects as files, for other tools. It contacts nothing and reads no secret.

mod folder;
mod gitops;
mod helm;
mod item;
mod release;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use topology::Lab;

pub use folder::write_folder;
use item::{Contents, FileNames, comment, yaml};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One file of many documents.
    Yaml,
    Helm,
    Kustomize,
    /// A Kustomize base for Argo CD, with an Application for each chart.
    Gitops,
}

type Files = BTreeMap<PathBuf, String>;

/// The text of each file, by its relative path.
pub fn render(lab: &Lab, format: Format) -> Result<Files> {
    let contents = Contents::of(&lab.apps);
    let header = comment(&notes(&contents, format));
    match format {
        Format::Yaml => {
            let mut text = header;
            for item in &contents.objects {
                text.push_str("---\n");
                text.push_str(&yaml(item.object)?);
            }
            Ok(Files::from([(format!("{}.yaml", lab.name).into(), text)]))
        }
        Format::Helm => helm::chart(&lab.name, &contents, &header),
        Format::Kustomize => {
            let mut names = FileNames::default();
            let objects = contents.objects.iter().map(|item| Ok((names.of(&item.identity).into(), yaml(item.object)?)));
            let mut files = kustomization(objects.collect::<Result<_>>()?, &header)?;
            files.extend(release::values_files(&contents)?);
            Ok(files)
        }
        Format::Gitops => kustomization(gitops::files(&contents)?, &header),
    }
}

/// What the lab has and these files lack, a sentence each.
pub fn left_out(lab: &Lab, format: Format) -> Vec<String> {
    notes(&Contents::of(&lab.apps), format)
}

fn notes(contents: &Contents<'_>, format: Format) -> Vec<String> {
    let mut notes = Vec::new();
    for release in contents.releases.iter().map(|item| item.release) {
        let name = format!("{}/{}", release.namespace, release.name);
        match format {
            Format::Yaml => notes.push(format!("The chart of release {name} is left out.")),
            Format::Gitops if gitops::source(release).is_some() => {}
            Format::Helm | Format::Kustomize | Format::Gitops => {
                let file = release::values_path(release);
                notes.push(format!("The chart of release {name} is left out: {file} says how to install it."));
            }
        }
        if !release.secret_values.is_empty() {
            let paths: Vec<_> = release.secret_values.iter().map(|(path, _)| path.join(".")).collect();
            notes.push(format!("The secret values of release {name} are left out: {}.", paths.join(", ")));
        }
    }
    for secret in &contents.secrets {
        let (identity, keys) = (&secret.identity, secret.keys.join(", "));
        notes.push(match format {
            Format::Helm => format!("{identity} is made only if the chart's values give its keys: {keys}."),
            _ => format!("{identity} is left out. Its keys: {keys}."),
        });
    }
    notes
}

/// Adds the file that lists these files as a Kustomize base.
fn kustomization(mut files: Files, header: &str) -> Result<Files> {
    let resources: Vec<_> = files.keys().filter(|path| !path.starts_with(release::FOLDER)).collect();
    let list =
        json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources});
    files.insert("kustomization.yaml".into(), format!("{header}{}", yaml(&list)?));
    Ok(files)
}
