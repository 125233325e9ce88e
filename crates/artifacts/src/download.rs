//! Files over HTTP.

use anyhow::{Context as _, Result};
use futures::{StreamExt, TryStreamExt};
use percent_encoding::percent_decode_str;
use plan::Context;
use reqwest::{Client, StatusCode, header};
use secrecy::ExposeSecret;
use serde::Serialize;
use url::{Position, Url};

use crate::checksum::{self, Digest};
use crate::progress::Progress;
use crate::retry::{CONNECT_TIMEOUT, STALL_TIMEOUT};
use crate::store::blocking;
use crate::transfer::{Body, Source};
use crate::{Blob, Cache, Credentials, USER_AGENT, failure};

const MAX_FILE: u64 = 64 << 30;
const MAX_CHECKSUM_FILE: u64 = 4 << 20;

#[derive(Debug, Clone, Serialize)]
pub struct Download {
    pub url: Url,
    pub checksum: Checksum,
}

#[derive(Debug, Clone, Serialize)]
pub enum Checksum {
    Sha256(String),
    /// A bare SHA-256 or SHA-512, or a GNU or BSD list that names the download.
    File(Url),
}

impl Cache {
    pub async fn fetch(&self, download: &Download, cx: &Context) -> Result<Blob> {
        self.fetch_as(download, None, cx).await
    }

    /// The credentials go to the download's own origin only: not to a mirror, nor to where a redirect leads.
    pub async fn fetch_as(&self, download: &Download, credentials: Option<&Credentials>, cx: &Context) -> Result<Blob> {
        let login = credentials.map(|credentials| (&download.url, credentials));
        let file = self.remote(&download.url, login, MAX_FILE);
        let progress = Progress::new(cx, None);
        let fetched = match &download.checksum {
            Checksum::Sha256(hex) => async { self.receive(&file, &Digest::parse(hex)?, &progress).await }.await,
            Checksum::File(url) => {
                let list = self.remote(url, login, MAX_CHECKSUM_FILE);
                let fetch = async {
                    let expected = self.published(&list, &download.url).await;
                    let expected = expected.with_context(|| format!("no checksum from {}", list.shown()))?;
                    self.receive(&file, &expected, &progress).await
                };
                self.store.once(&format!("file {} {}", file.key(), list.key()), cx, fetch).await
            }
        };
        fetched.with_context(|| format!("cannot download {}", file.shown()))
    }

    async fn published(&self, list: &Remote<'_>, of: &Url) -> Result<Digest> {
        let file = self.receive_unchecked(list, &Progress::new(&Context::detached(), None)).await?;
        let name = of.path_segments().and_then(|mut segments| segments.next_back()).unwrap_or_default();
        let name = percent_decode_str(name).decode_utf8_lossy();
        let text = std::fs::read(&file)?;
        checksum::find(&String::from_utf8_lossy(&text), &name).with_context(|| format!("it does not list {name}"))
    }

    /// `url` as it is really fetched. `login` is used only if that is on the origin of the URL it comes with.
    pub(crate) fn remote<'a>(&'a self, url: &Url, login: Option<(&Url, &'a Credentials)>, limit: u64) -> Remote<'a> {
        let url = self.mirror.as_ref().and_then(|mirror| mirrored(mirror, url)).unwrap_or_else(|| url.clone());
        let credentials = login.filter(|(home, _)| home.origin() == url.origin()).map(|(_, credentials)| credentials);
        Remote { cache: self, url, credentials, limit }
    }

    async fn http(&self) -> Result<&Client> {
        let build = || {
            let client = Client::builder().user_agent(USER_AGENT);
            client.connect_timeout(CONNECT_TIMEOUT).read_timeout(STALL_TIMEOUT).build().context("cannot set up HTTPS")
        };
        self.http.get_or_try_init(|| blocking(build)).await
    }
}

fn mirrored(mirror: &Url, url: &Url) -> Option<Url> {
    if url.scheme() != "https" || url.origin() == mirror.origin() {
        return None;
    }
    let mut mirrored = mirror.clone();
    let host_and_path = &url[Position::BeforeHost..Position::AfterPath];
    mirrored.set_path(&format!("{}/{host_and_path}", mirror.path().trim_end_matches('/')));
    mirrored.set_query(url.query().or(mirror.query()));
    Some(mirrored)
}

/// Without the user, the password and the query, which can hold a token.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

pub(crate) struct Remote<'a> {
    cache: &'a Cache,
    url: Url,
    credentials: Option<&'a Credentials>,
    limit: u64,
}

impl Remote<'_> {
    pub fn shown(&self) -> String {
        shown(&self.url)
    }

    /// What the cache knows the file by. A new password does not change it.
    pub fn key(&self) -> String {
        format!("{}?{}", self.shown(), self.url.query().unwrap_or_default())
    }

    async fn get(&self, offset: u64) -> Result<reqwest::Response> {
        let mut request = self.cache.http().await?.get(self.url.clone());
        if let Some(credentials) = self.credentials.filter(|_| self.url.username().is_empty()) {
            request = request.basic_auth(&credentials.username, Some(credentials.password.expose_secret()));
        }
        if offset > 0 {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        request.send().await.map_err(failure::network)
    }
}

impl Source for Remote<'_> {
    fn limit(&self) -> u64 {
        self.limit
    }

    async fn open(&self, offset: u64) -> Result<Body> {
        let mut response = self.get(offset).await?;
        if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            response = self.get(0).await?;
        }
        let offset = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => offset,
            other => return Err(failure::status(other)),
        };
        let length = response.content_length();
        Ok(Body { offset, length, chunks: response.bytes_stream().map_err(failure::network).boxed() })
    }
}
