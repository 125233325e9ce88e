//! The lab's objects as a folder for Argo CD.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use topology::apps::{Chart, Identity, Release, patch};

use super::item::{Contents, FileNames, yaml};
use super::{Files, release};

const WAVE: &str = "argocd.argoproj.io/sync-wave";
const OPTIONS: &str = "argocd.argoproj.io/sync-options";

pub fn files(contents: &Contents<'_>) -> Result<Files> {
    let mut files = Files::new();
    let mut objects: Vec<_> = contents.objects.iter().map(|item| (item.object.clone(), item.wave)).collect();
    for item in &contents.releases {
        match source(item.release) {
            Some(source) => objects.push((application(item.release, source), item.wave)),
            None => drop(files.insert(release::values_path(item.release).into(), release::values_file(item.release)?)),
        }
    }
    let mut names = FileNames::default();
    let mut seen = BTreeSet::new();
    for (object, wave) in objects {
        let identity = Identity::of(&object);
        ensure!(
            seen.insert(identity.clone()),
            "the lab declares {identity}, which is also the Application of a release"
        );
        // What the object says itself wins.
        let mut annotated = json!({"metadata": {"annotations": {WAVE: wave.to_string(), OPTIONS: options(&identity)}}});
        patch(&mut annotated, &object);
        let is_application = identity.group == "argoproj.io" && identity.kind == "Application";
        let folder = if is_application { "applications" } else { "objects" };
        files.insert(format!("{folder}/{}", names.of(&identity)).into(), yaml(&annotated)?);
    }
    Ok(files)
}

fn options(identity: &Identity) -> &'static str {
    let kept = ["Namespace", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition"];
    if kept.iter().any(|kind| identity.is(kind)) {
        // As with `up`, taking data out of the folder is not asking to erase it.
        "Prune=false,Delete=false"
    } else {
        // A kind may be defined by a chart of an earlier wave.
        "SkipDryRunOnMissingResource=true"
    }
}

/// Where Argo CD finds the chart. It cannot reach one on this machine.
pub fn source(release: &Release) -> Option<Value> {
    let (repository, chart, version) = match &release.chart {
        Chart::Repository { url, name, version } => (url.as_str(), name.as_str(), version),
        Chart::Oci { reference, version } => {
            let (repository, chart) = reference.rsplit_once('/')?;
            (repository, chart, version)
        }
        Chart::Local(_) => return None,
    };
    let helm = json!({"releaseName": release.name, "valuesObject": crate::helm::plain_values(release)});
    Some(json!({"repoURL": repository, "chart": chart, "targetRevision": version, "helm": helm}))
}

fn application(release: &Release, source: Value) -> Value {
    // Releases of one name may be in several namespaces, and all Applications are in one.
    let name = if release.name == release.namespace {
        release.name.to_string()
    } else {
        format!("{}.{}", release.name, release.namespace)
    };
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name, "namespace": "argocd"},
        "spec": {
            "project": "default",
            "source": source,
            "destination": {"server": "https://kubernetes.default.svc", "namespace": release.namespace},
            // Some definitions are too large for a client-side apply.
            "syncPolicy": {"automated": {}, "syncOptions": ["CreateNamespace=true", "ServerSideApply=true"]},
        },
    })
}
