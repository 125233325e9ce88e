//! Container images, and the archive in which containerd takes them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use futures::future::{try_join, try_join_all};
use oci_client::Reference;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use plan::Context;
use serde::Deserialize;
use serde_json::json;
use topology::Arch;

use crate::progress::Progress;
use crate::registry::{Manifest, Repository};
use crate::{Blob, Cache, Credentials};

/// One architecture of an image, wholly in the cache.
#[derive(Debug, Clone)]
pub struct Image {
    /// The reference as the CRI spells it, such as `docker.io/library/busybox:latest`.
    pub name: String,
    pub manifest: Blob,
    /// Its digest is the image's id in the CRI.
    pub config: Blob,
    pub layers: Vec<Blob>,
    media_type: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    Bytes(Vec<u8>),
    File(PathBuf),
}

#[derive(Deserialize)]
struct Index {
    manifests: Vec<IndexEntry>,
}

#[derive(Deserialize)]
struct IndexEntry {
    digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl Platform {
    fn runs_on(&self, arch: Arch) -> bool {
        self.os == "linux" && self.architecture == arch.as_str()
    }
}

impl Cache {
    /// A tag is resolved once: later pulls get the same image, with no network.
    pub async fn pull(
        &self,
        reference: &str,
        arch: Arch,
        credentials: Option<&Credentials>,
        cx: &Context,
    ) -> Result<Image> {
        let parsed: Reference =
            reference.trim().parse().with_context(|| format!("{reference:?} is not an image name"))?;
        let repository = Repository::new(self, &parsed, credentials);
        let name = cri_name(&parsed);
        let first_pull = async {
            let manifest = self.store.admit_bytes(&manifest_for(arch, &repository, cx).await?).await?;
            let image = complete(&name, manifest, &repository, cx).await?;
            let platform: Platform =
                serde_json::from_slice(&std::fs::read(&image.config.path)?).context("it is not a container image")?;
            ensure!(platform.runs_on(arch), "it has no build for linux/{}", arch.as_str());
            Ok(image.manifest)
        };
        let pull = async {
            let key = format!("image {} {}", repository.key(), arch.as_str());
            complete(&name, self.store.once(&key, cx, first_pull).await?, &repository, cx).await
        };
        pull.await.with_context(|| format!("cannot pull {name} from {}", repository.location()))
    }
}

/// The CRI drops the tag from a reference that also has a digest.
fn cri_name(reference: &Reference) -> String {
    reference.digest().map_or_else(|| reference.whole(), |digest| reference.clone_with_digest(digest.into()).whole())
}

async fn manifest_for(arch: Arch, repository: &Repository<'_>, cx: &Context) -> Result<bytes::Bytes> {
    let root = repository.root(cx).await?;
    let Ok(index) = serde_json::from_slice::<Index>(&root) else { return Ok(root) };
    let builds = index.manifests.iter().filter_map(|entry| Some((entry.platform.as_ref()?, &entry.digest)));
    // The lowest variant runs on every processor of the architecture.
    let best = builds.filter(|(platform, _)| platform.runs_on(arch)).min_by_key(|(platform, _)| &platform.variant);
    let (_, digest) = best.with_context(|| format!("it has no build for linux/{}", arch.as_str()))?;
    repository.manifest(digest, cx).await
}

/// Fetches whatever the manifest names and the cache lacks.
async fn complete(name: &str, manifest: Blob, repository: &Repository<'_>, cx: &Context) -> Result<Image> {
    let Manifest { media_type, config, layers } = Manifest::parse(&std::fs::read(&manifest.path)?)?;
    let sizes: BTreeMap<_, _> = layers.iter().chain([&config]).map(|part| (&part.digest, part.size)).collect();
    let progress = Progress::new(cx, sizes.into_values().try_fold(0, u64::checked_add));
    let layers = try_join_all(layers.iter().map(|layer| repository.blob(layer, &progress)));
    let (config, layers) = try_join(repository.blob(&config, &progress), layers).await?;
    let media_type = media_type.unwrap_or_else(|| OCI_IMAGE_MEDIA_TYPE.to_owned());
    Ok(Image { name: name.to_owned(), manifest, config, layers, media_type })
}

/// The files of an OCI layout, by path, for `ctr -n k8s.io images import -` to read as a tar.
pub fn archive(images: &[Image]) -> Vec<(String, Content)> {
    let by_name: BTreeMap<_, _> = images.iter().map(|image| (&image.name, image)).collect();
    let manifests = by_name.values().map(|image| {
        json!({
            "mediaType": image.media_type,
            "digest": format!("sha256:{}", image.manifest.sha256),
            "size": image.manifest.size,
            "annotations": { "io.containerd.image.name": image.name },
        })
    });
    let index = json!({ "schemaVersion": 2, "manifests": manifests.collect::<Vec<_>>() });
    let documents = [("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })), ("index.json", index)]
        .map(|(path, json)| (path.to_owned(), Content::Bytes(json.to_string().into_bytes())));
    let blobs: BTreeMap<_, _> = by_name
        .values()
        .flat_map(|image| image.layers.iter().chain([&image.manifest, &image.config]))
        .map(|blob| (format!("blobs/sha256/{}", blob.sha256), Content::File(blob.path.clone())))
        .collect();
    documents.into_iter().chain(blobs).collect()
}
