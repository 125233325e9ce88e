//! Manifests and blobs from an OCI registry or its mirror.

use anyhow::{Context as _, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use oci_client::client::{BlobResponse, ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use percent_encoding::percent_decode_str;
use plan::Context;
use secrecy::ExposeSecret;
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::{Position, Url};

use crate::checksum::Digest;
use crate::progress::Progress;
use crate::retry::{CONNECT_TIMEOUT, STALL_TIMEOUT, retry, transient};
use crate::store::blocking;
use crate::transfer::{Body, Source};
use crate::{Blob, Cache, Credentials, USER_AGENT, failure};

const MANIFEST_TYPES: [&str; 4] =
    [OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Manifest {
    pub media_type: Option<String>,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).context("the manifest is not in the OCI or Docker v2 format")
    }
}

/// Clients for pulls without credentials. Setting one up reads the system's certificates, so they are shared.
#[derive(Default)]
pub(crate) struct AnonymousClients {
    http: OnceCell<Client>,
    https: OnceCell<Client>,
}

/// One reference, at the place where it is really fetched.
pub(crate) struct Repository<'a> {
    cache: &'a Cache,
    reference: Reference,
    plain_http: bool,
    auth: RegistryAuth,
    /// A client keeps the first credentials that it sees for a registry, so one with credentials is not shared.
    own_client: OnceCell<Client>,
}

impl<'a> Repository<'a> {
    pub fn new(cache: &'a Cache, reference: &Reference, credentials: Option<&Credentials>) -> Self {
        let mirror = cache.registry_mirrors.iter().find(|(host, _)| host.eq_ignore_ascii_case(reference.registry()));
        let given = credentials.map(|c| RegistryAuth::Basic(c.username.clone(), c.password.expose_secret().to_owned()));
        let (reference, plain_http, auth) = match mirror {
            Some((_, mirror)) => (mirrored(mirror, reference), mirror.scheme() == "http", login_in(mirror).or(given)),
            None => (reference.clone(), is_loopback(reference.registry()), given),
        };
        Self {
            cache,
            reference,
            plain_http,
            auth: auth.unwrap_or(RegistryAuth::Anonymous),
            own_client: OnceCell::new(),
        }
    }

    /// Where it is fetched from, with no credentials.
    pub fn location(&self) -> String {
        format!("{}://{}", if self.plain_http { "http" } else { "https" }, self.reference.resolve_registry())
    }

    pub fn key(&self) -> String {
        format!("{} {}", self.location(), self.reference)
    }

    /// The manifest or index that the reference names.
    pub async fn root(&self, cx: &Context) -> Result<Bytes> {
        retry(cx, || self.sign_in()).await?;
        self.manifest_at(&self.reference, cx).await
    }

    pub async fn manifest(&self, digest: &str, cx: &Context) -> Result<Bytes> {
        Digest::parse(digest)?;
        self.manifest_at(&self.reference.clone_with_digest(digest.to_owned()), cx).await
    }

    pub async fn blob(&self, descriptor: &Descriptor, progress: &Progress<'_>) -> Result<Blob> {
        let expected = Digest::parse(&descriptor.digest)?;
        anyhow::ensure!(expected.is_sha256(), "only SHA-256 layers are supported, not {}", descriptor.digest);
        let blob = self.cache.receive(&RemoteBlob { repository: self, descriptor }, &expected, progress).await;
        let blob = blob.with_context(|| format!("blob {}", descriptor.digest))?;
        progress.update(expected.hex(), blob.size, Some(blob.size));
        Ok(blob)
    }

    async fn manifest_at(&self, reference: &Reference, cx: &Context) -> Result<Bytes> {
        let client = self.client().await?;
        let pull = || async {
            client.pull_manifest_raw(reference, &self.auth, &MANIFEST_TYPES).await.map_err(failure::registry)
        };
        Ok(retry(cx, pull).await?.0)
    }

    /// The client would sign in by itself, but then hides why that failed.
    async fn sign_in(&self) -> Result<()> {
        match self.client().await?.auth(&self.reference, &self.auth, RegistryOperation::Pull).await {
            Ok(_) => Ok(()),
            // The status is lost, so it may be a busy server. A password is not tried twice: that can lock an account.
            Err(OciDistributionError::AuthenticationFailure(_)) if self.auth == RegistryAuth::Anonymous => {
                Err(transient(anyhow::anyhow!("the registry gave no access token: the name may be wrong or private")))
            }
            Err(error) => Err(failure::registry(error)),
        }
    }

    async fn client(&self) -> Result<&Client> {
        let cell = match (&self.auth, self.plain_http) {
            (RegistryAuth::Anonymous, true) => &self.cache.registries.http,
            (RegistryAuth::Anonymous, false) => &self.cache.registries.https,
            _ => &self.own_client,
        };
        let protocol = if self.plain_http { ClientProtocol::Http } else { ClientProtocol::Https };
        let build = || {
            let config = ClientConfig {
                protocol,
                connect_timeout: Some(CONNECT_TIMEOUT),
                read_timeout: Some(STALL_TIMEOUT),
                user_agent: USER_AGENT,
                ..ClientConfig::default()
            };
            Client::try_from(config).context("cannot set up HTTPS")
        };
        let client = cell.get_or_try_init(|| blocking(build)).await?;
        client.store_auth_if_needed(self.reference.resolve_registry(), &self.auth).await;
        Ok(client)
    }
}

/// A mirror's path goes before `/v2/`, as in containerd. What follows a `/v2/` of its own goes before the repository.
fn mirrored(mirror: &Url, original: &Reference) -> Reference {
    let path = format!("{}/", mirror.path().trim_end_matches('/'));
    let (base, prefix) = path.split_once("/v2/").unwrap_or((path.trim_end_matches('/'), ""));
    let (registry, repository) = (original.registry().to_owned(), format!("{prefix}{}", original.repository()));
    let mut reference = match original.digest() {
        Some(digest) => Reference::with_digest(registry, repository, digest.to_owned()),
        None => Reference::with_tag(registry, repository, original.tag().unwrap_or("latest").to_owned()),
    };
    reference.set_mirror_registry(format!("{}{base}", &mirror[Position::BeforeHost..Position::AfterPort]));
    reference
}

fn login_in(url: &Url) -> Option<RegistryAuth> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some(RegistryAuth::Basic(decoded(url.username()), decoded(url.password()?)))
}

fn is_loopback(registry: &str) -> bool {
    matches!(registry.split(':').next(), Some("localhost" | "127.0.0.1"))
}

struct RemoteBlob<'a> {
    repository: &'a Repository<'a>,
    descriptor: &'a Descriptor,
}

impl Source for RemoteBlob<'_> {
    fn limit(&self) -> u64 {
        self.descriptor.size
    }

    async fn open(&self, offset: u64) -> Result<Body> {
        let (client, reference) = (self.repository.client().await?, &self.repository.reference);
        let digest = self.descriptor.digest.as_str();
        let response = if (1..self.descriptor.size).contains(&offset) {
            client.pull_blob_stream_partial(reference, digest, offset, None).await
        } else {
            client.pull_blob_stream(reference, digest).await.map(BlobResponse::Full)
        };
        let (offset, body) = match response.map_err(failure::registry)? {
            BlobResponse::Full(body) => (0, body),
            BlobResponse::Partial(body) => (offset, body),
        };
        Ok(Body { offset, length: body.content_length, chunks: body.stream.map_err(failure::registry_stream).boxed() })
    }
}
