//! Helm charts from a repository or a registry.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use oci_client::Reference;
use plan::{Context, Fault};
use serde::Deserialize;
use serde_saphyr::options::DuplicateKeyPolicy;
use tempfile::NamedTempFile;
use topology::apps::Chart;
use url::Url;

use crate::checksum::Digest;
use crate::download::{Remote, shown};
use crate::failure::NotFound;
use crate::progress::Progress;
use crate::registry::{Manifest, Repository};
use crate::store::blocking;
use crate::{Blob, Cache, Credentials, is_not_found};

const MAX_INDEX: u64 = 256 << 20;
const MAX_CHART: u64 = 256 << 20;
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const VERSIONS_SHOWN: usize = 5;

/// Only these few fields are kept while the index streams by.
#[derive(Deserialize)]
struct Index {
    entries: BTreeMap<String, Option<Vec<Option<Release>>>>,
}

#[derive(Deserialize)]
struct Release {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

impl Cache {
    /// A path that helm can load: the chart's archive, or a local chart as it is.
    pub async fn chart(&self, chart: &Chart, credentials: Option<&Credentials>, cx: &Context) -> Result<PathBuf> {
        let blob = match chart {
            Chart::Local(path) => return Ok(path.clone()),
            Chart::Oci { reference, version } => self.registry_chart(reference, version, credentials, cx).await?,
            Chart::Repository { url, name, version } => {
                let login = credentials.map(|credentials| (url, credentials));
                let index = self.remote(&resolve(url, "index.yaml")?, login, MAX_INDEX);
                let key = format!("chart {} {name} {version}", index.key());
                let fetch = async {
                    let release = self.release(&index, name, version, cx).await?;
                    self.released_chart(url, &release, credentials, cx).await
                };
                let blob = self.store.once(&key, cx, fetch).await;
                blob.with_context(|| format!("cannot get chart {name} {version} from {}", index.shown()))?
            }
        };
        Ok(blob.path)
    }

    async fn release(&self, index: &Remote<'_>, name: &str, version: &str, cx: &Context) -> Result<Release> {
        let file = self.receive_unchecked(index, &Progress::new(cx, None)).await?;
        let mut index = blocking(move || read_index(&file)).await?;
        let releases = index.entries.remove(name).flatten();
        let releases = releases.ok_or_else(|| NotFound("the repository has no chart of that name".into()))?;
        choose(releases.into_iter().flatten().collect(), version)
    }

    async fn released_chart(
        &self,
        repository: &Url,
        release: &Release,
        credentials: Option<&Credentials>,
        cx: &Context,
    ) -> Result<Blob> {
        let link = release.urls.iter().flatten().next().context("the index gives no URL for it")?;
        let url = resolve(repository, link)?;
        if url.scheme() == "oci" {
            let at_home = url.host_str() == repository.host_str() && url.port() == repository.port();
            let location = shown(&url);
            let location = location.trim_start_matches("oci://");
            let tagged = location.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
            let (reference, tag) = tagged.unwrap_or((location, release.version.as_deref().unwrap_or_default()));
            return self.registry_chart(reference, tag, credentials.filter(|_| at_home), cx).await;
        }
        let file = self.remote(&url, credentials.map(|credentials| (repository, credentials)), MAX_CHART);
        let progress = Progress::new(cx, None);
        let blob = match release.digest.as_deref().filter(|digest| !digest.is_empty()) {
            Some(digest) => self.receive(&file, &Digest::parse(digest)?, &progress).await,
            None => {
                async { self.store.admit(self.receive_unchecked(&file, &progress).await?.path(), None).await }.await
            }
        };
        blob.with_context(|| format!("cannot download {}", file.shown()))
    }

    async fn registry_chart(
        &self,
        reference: &str,
        version: &str,
        credentials: Option<&Credentials>,
        cx: &Context,
    ) -> Result<Blob> {
        let tagged = |version: &str| {
            // A tag cannot hold a plus sign, so helm writes an underscore.
            let text = format!("{reference}:{}", version.replace('+', "_"));
            let parsed =
                text.parse::<Reference>().with_context(|| format!("{text:?} is not a chart's name and tag"))?;
            anyhow::Ok(Repository::new(self, &parsed, credentials))
        };
        let repository = tagged(version)?;
        let fetch = async {
            match chart_layer(&repository, cx).await {
                Err(error) if is_not_found(&error) => {
                    let respelled = version.strip_prefix('v').map_or_else(|| format!("v{version}"), str::to_owned);
                    chart_layer(&tagged(&respelled)?, cx).await
                }
                result => result,
            }
        };
        let blob = self.store.once(&format!("chart {}", repository.key()), cx, fetch).await;
        blob.with_context(|| format!("cannot get chart {reference} {version} from {}", repository.location()))
    }
}

async fn chart_layer(repository: &Repository<'_>, cx: &Context) -> Result<Blob> {
    let manifest = Manifest::parse(&repository.root(cx).await?).context("it is not a Helm chart")?;
    let layer = manifest.layers.iter().find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
    repository.blob(layer.context("it is not a Helm chart")?, &Progress::new(cx, None)).await
}

/// As in helm, a relative link is below the repository's URL and keeps its query.
fn resolve(repository: &Url, link: &str) -> Result<Url> {
    if let Ok(absolute) = Url::parse(link) {
        return Ok(absolute);
    }
    let mut base = repository.clone();
    base.set_path(&format!("{}/", repository.path().trim_end_matches('/')));
    let mut url = base.join(link).context("the index gives an invalid URL")?;
    if url.query().is_none() && url.origin() == repository.origin() {
        url.set_query(repository.query());
    }
    Ok(url)
}

fn read_index(file: &NamedTempFile) -> Result<Index> {
    // The file's size is limited already, and large repositories exceed the parser's default counts.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_events: usize::MAX, max_nodes: usize::MAX, max_total_scalar_bytes: usize::MAX },
        duplicate_keys: DuplicateKeyPolicy::FirstWins,
        with_snippet: false,
    };
    let index = serde_saphyr::from_reader_with_options(BufReader::new(file.reopen()?), options);
    let fault = || Fault::new("that is not a Helm repository's index").hint("check the chart's `repo`");
    index.map_err(|error| anyhow::anyhow!("{error}").context(fault()))
}

/// The exact spelling wins. Failing that, a leading `v` and unasked-for build metadata do not count.
fn choose(mut releases: Vec<Release>, wanted: &str) -> Result<Release> {
    let versions: Vec<_> = releases.iter().map(|release| release.version.as_deref().unwrap_or_default()).collect();
    let bare = wanted.trim_start_matches('v');
    let alike = |version: &&str| {
        let version = version.trim_start_matches('v');
        version == bare || version.split('+').next() == Some(bare)
    };
    match versions.iter().position(|version| *version == wanted).or_else(|| versions.iter().position(alike)) {
        Some(position) => Ok(releases.swap_remove(position)),
        None => {
            let listed: Vec<_> = versions.into_iter().take(VERSIONS_SHOWN).collect();
            Err(NotFound(format!("the repository has no such version; its list begins with {listed:?}")).into())
        }
    }
}
