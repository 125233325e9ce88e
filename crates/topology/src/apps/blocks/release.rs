use std::path::PathBuf;

use serde_json::Value;
use url::Url;

use super::config::Source;
use super::manifest::own_objects;
use super::{Scope, Site, unused};
use crate::apps::draft::{Body, Control, Draft, Feature, Role};
use crate::apps::field::Word;
use crate::apps::{Chart, Release, SecretSource, catalog, yaml};
use crate::read::{At, Field, Item, Place, Raw, Report, Table, block};
use crate::{Login, Name, Passthrough};

/// Helm's limit.
const MAX_NAME: usize = 53;

block! {
    pub struct ChartSettings includes control: Control {
        /// A chart's name, with `repo`; or `oci://HOST/PATH`; or a local folder or `.tgz`. Required but for an addon.
        chart: At<Option<String>>,
        /// The repository that has the chart.
        repo: At<Option<Url>>,
        /// The chart's exact version. Required unless the chart is local.
        version: At<Option<Word>>,
        /// For a repository or registry that wants a login.
        username: At<Option<String>>,
        /// Where its password comes from.
        password: At<Option<Source>>,
        /// Chart values in YAML. References in it are not filled in.
        values_file: Option<At<PathBuf>>,
        /// Chart values, which win over the file's.
        values: Passthrough,
        /// Where secret chart values come from, by their path, such as `{ auth.password = "generate:" }`.
        secret_values: Table,
        /// Whether the chart's hooks run.
        hooks: bool = true,
    }

    pub struct Helm includes chart: ChartSettings {
        /// The release's name. Default: the block's key.
        name: Option<Name>,
        /// The release's namespace. If the lab does not declare it, it is created, with no default deny.
        namespace: Name = "default",
        /// What it does for the whole cluster, in place of an entry of the catalog.
        provides: Vec<Role>,
    }

    pub struct Operator includes helm: Helm {
        /// Its custom resources. One that names no namespace goes in the release's.
        resources: Vec<At<Passthrough>>,
        /// More of them, in a YAML file or a folder of such files.
        resources_file: Option<At<PathBuf>>,
    }
}

impl Helm {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let name = self.name.as_ref().unwrap_or(site.key);
        if name.as_str().len() > MAX_NAME {
            report.error(site.place, format!("a release's name has up to {MAX_NAME} characters"));
        }
        let chart = self.chart.chart(None, report);
        let release = self.chart.release(name, &self.namespace, chart, site.scope, report)?;
        let mut provides = catalog::features_of_chart(chart_name(&release.chart));
        provides.extend(self.provides.iter().copied().map(Feature::Role));
        let body = Body::Release(Box::new(release));
        Some(Draft { body, provides, ..site.draft(&self.chart.control, Vec::new()) })
    }
}

impl Operator {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let draft = self.helm.draft(site, report);
        let inline = |it: &At<Passthrough>| At { value: Value::Object(it.value.clone()), place: it.place.unquoted() };
        let mut documents: Vec<_> = self.resources.iter().map(inline).collect();
        if let Some(path) = &self.resources_file {
            documents.extend(yaml::read_objects(path, report)?);
        }
        let objects = own_objects(documents, &self.helm.namespace, report)?;
        let mut draft = Draft { objects, ..draft? };
        if let Body::Release(release) = &mut draft.body {
            release.resources = Some(Vec::new());
        }
        Some(draft)
    }
}

fn chart_name(chart: &Chart) -> &str {
    match chart {
        Chart::Repository { name, .. } => name,
        Chart::Oci { reference, .. } => reference.rsplit('/').next().unwrap_or_default(),
        Chart::Local(path) => path.file_name().and_then(|name| name.to_str()).unwrap_or_default(),
    }
}

impl ChartSettings {
    /// What is not set comes from the catalog's entry.
    pub fn chart(&self, entry: Option<&catalog::Entry>, report: &mut Report) -> Option<Chart> {
        let is_broken = |place: &Place| report.is_broken(&place.keys().collect::<Vec<_>>());
        if [&self.chart.place, &self.repo.place, &self.version.place].into_iter().any(is_broken) {
            return None;
        }
        let (chart, repo) = match (&*self.chart, entry) {
            (Some(chart), _) => (chart.trim(), self.repo.as_ref()),
            (None, Some(entry)) => (entry.chart.as_str(), self.repo.as_ref().or(entry.repo.as_ref())),
            (None, None) => return report.refuse(&self.chart.place, "is required"),
        };
        let version = self.version.as_ref().map(|version| &version.0).or(entry.map(|entry| &entry.version));
        let version = |report: &mut Report| match version {
            Some(version) if is_exact(version) => Some(version.clone()),
            Some(_) => report.refuse(&self.version.place, "expects one exact version, such as \"1.2.3\""),
            None => report.refuse(&self.version.place, "is required, so that the same file installs the same chart"),
        };
        let is_plain = |text: &str, more: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c) || more.contains(c))
        };
        match (chart.strip_prefix("oci://"), repo) {
            (Some(reference), _) => {
                unused(&self.repo, false, "a chart that is not in an OCI registry", report);
                match reference.split_once('/') {
                    Some((host, path)) if is_plain(host, ":") && is_plain(path, "/") && !path.ends_with('/') => {
                        Some(Chart::Oci { reference: reference.to_owned(), version: version(report)? })
                    }
                    _ => report.refuse(&self.chart.place.unquoted(), "expects oci://HOST/PATH, with no login or tag"),
                }
            }
            (None, Some(url)) if is_plain(chart, "") => {
                Some(Chart::Repository { url: url.clone(), name: chart.to_owned(), version: version(report)? })
            }
            (None, Some(_)) => report.refuse(&self.chart.place, "expects just the chart's name, since `repo` is set"),
            (None, None) => {
                let path = report.check(&self.chart.place, self.chart.place.resolve(chart))?;
                if !path.is_file() && !path.join("Chart.yaml").is_file() {
                    let cause = format!("has no `repo`, and {} is no chart folder or .tgz", path.display());
                    return report.refuse(&self.chart.place, cause);
                }
                unused(&self.version, false, "a chart in a repository or registry", report);
                Some(Chart::Local(path))
            }
        }
    }

    /// Reports the errors of the other settings even when there is no chart.
    pub fn release(
        &self,
        name: &Name,
        namespace: &Name,
        chart: Option<Chart>,
        scope: &Scope<'_>,
        report: &mut Report,
    ) -> Option<Release> {
        let mut values: Vec<_> = self.values_file.iter().flat_map(|path| yaml::read_values(path, report)).collect();
        values.extend(Some(self.values.clone()).filter(|inline| !inline.is_empty()));
        let mut secret_values = Vec::new();
        read_secret_values(&self.secret_values, &[], scope, &mut secret_values, report);
        let is_broken = report.is_broken(&self.password.place.keys().collect::<Vec<_>>());
        let login = match (&*self.username, &*self.password) {
            (Some(username), Some(password)) => {
                password.resolve(scope, report).map(|password| Login { username: username.clone(), password })
            }
            (Some(_), None) if !is_broken => report.refuse(&self.password.place, "is required with `username`"),
            (None, Some(_)) => report.refuse(&self.username.place, "is required with `password`"),
            _ => None,
        };
        let (name, namespace, hooks) = (name.clone(), namespace.clone(), self.hooks);
        Some(Release { name, namespace, chart: chart?, login, values, secret_values, hooks, resources: None })
    }
}

/// A range would let the chart change under an unchanged lab.
fn is_exact(version: &str) -> bool {
    let core = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
    let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c));
    is_plain && core.split('.').all(|number| number.parse::<u64>().is_ok())
}

/// Nested tables and dotted keys both make a path. As in helm, `\.` is a dot within a key.
fn read_secret_values(
    table: &Table,
    above: &[String],
    scope: &Scope<'_>,
    found: &mut Vec<(Vec<String>, SecretSource)>,
    report: &mut Report,
) {
    for (key, item) in table {
        let escaped = key.replace(r"\.", "\0");
        let path: Vec<_> = above.iter().cloned().chain(escaped.split('.').map(|it| it.replace('\0', "."))).collect();
        if let Raw::Table(inner) = &item.raw {
            read_secret_values(inner, &path, scope, found, report);
        } else if let Some(source) = read_secret_value(item, &path, scope, report) {
            found.push((path, source));
        }
    }
}

fn read_secret_value(item: &Item, path: &[String], scope: &Scope<'_>, report: &mut Report) -> Option<SecretSource> {
    match Source::read(item, report)? {
        // `a.password` and `b.password` are two secrets.
        Source::Own(SecretSource::Generate { length, .. }) => {
            let key = format!("{}.{}", item.place.block().join("."), path.join("."));
            Some(SecretSource::Generate { key, length })
        }
        source => source.resolve(scope, report),
    }
}
