//! A file server with ranges, whose next answers for a path can be made to go wrong.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use futures::{StreamExt, stream};
use tokio::task::JoinHandle;
use url::Url;

#[derive(Clone)]
pub enum Trouble {
    Status(u16),
    Answer(u16, &'static str),
    CutAfter(usize),
    StallAfter(usize),
    IgnoreRange,
    Redirect(Url),
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub uri: String,
    pub path: String,
    pub offset: Option<usize>,
    pub authorization: Option<String>,
}

#[derive(Default)]
struct Site {
    files: HashMap<String, Vec<u8>>,
    troubles: HashMap<String, VecDeque<Trouble>>,
    seen: Vec<Seen>,
    /// Below `/v2/`: the `Authorization` that is demanded, and the challenge for requests without it.
    guard: Option<(String, String)>,
}

pub struct Server {
    base: Url,
    site: Arc<Mutex<Site>>,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let site = Arc::<Mutex<Site>>::default();
        let router = axum::Router::new().fallback(answer).with_state(site.clone());
        Self { base, site, task: tokio::spawn(async { axum::serve(listener, router).await.unwrap() }) }
    }

    pub fn url(&self, path: &str) -> Url {
        self.base.join(path).unwrap()
    }

    pub fn host(&self) -> &str {
        self.base.authority()
    }

    pub fn put(&self, path: &str, bytes: impl Into<Vec<u8>>) -> Url {
        self.site.lock().unwrap().files.insert(path.into(), bytes.into());
        self.url(path)
    }

    pub fn trouble(&self, path: &str, troubles: impl IntoIterator<Item = Trouble>) {
        self.site.lock().unwrap().troubles.insert(path.into(), troubles.into_iter().collect());
    }

    pub fn guard(&self, authorization: &str, challenge: &str) {
        self.site.lock().unwrap().guard = Some((authorization.into(), challenge.into()));
    }

    pub fn log(&self) -> Vec<Seen> {
        self.site.lock().unwrap().seen.clone()
    }

    pub fn seen(&self, path: &str) -> Vec<Seen> {
        self.log().into_iter().filter(|seen| seen.path == path).collect()
    }

    pub fn offsets(&self, path: &str) -> Vec<Option<usize>> {
        self.seen(path).iter().map(|seen| seen.offset).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(State(site): State<Arc<Mutex<Site>>>, request: Request) -> Response {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap().to_owned());
    let seen = Seen {
        uri: request.uri().to_string(),
        path: request.uri().path().into(),
        offset: header("range").map(|range| range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap()),
        authorization: header("authorization"),
    };
    let mut site = site.lock().unwrap();
    site.seen.push(seen.clone());
    let status = |code| Response::builder().status(code);
    if let Some((demanded, challenge)) = site.guard.as_ref().filter(|_| seen.path.starts_with("/v2/"))
        && seen.authorization.as_ref() != Some(demanded)
    {
        return status(401).header("www-authenticate", challenge).body(Body::empty()).unwrap();
    }
    let trouble = site.troubles.get_mut(&seen.path).and_then(VecDeque::pop_front);
    let offset = seen.offset.filter(|_| !matches!(trouble, Some(Trouble::IgnoreRange)));
    match (trouble, site.files.get(&seen.path)) {
        (Some(Trouble::Status(code)), _) => status(code).body(Body::empty()),
        (Some(Trouble::Answer(code, text)), _) => status(code).body(text.into()),
        (Some(Trouble::Redirect(url)), _) => status(307).header("location", url.as_str()).body(Body::empty()),
        (_, None) => status(404).body(Body::empty()),
        (_, Some(file)) if offset >= Some(file.len()) => status(416).body(Body::empty()),
        (trouble, Some(file)) => {
            let rest = &file[offset.unwrap_or(0)..];
            let response = status(if offset.is_some() { 206 } else { 200 }).header("content-length", rest.len());
            response.body(match trouble {
                Some(Trouble::CutAfter(length)) => broken(&rest[..length], Duration::from_millis(20)),
                Some(Trouble::StallAfter(length)) => broken(&rest[..length], Duration::from_secs(3600)),
                _ => rest.to_vec().into(),
            })
        }
    }
    .unwrap()
}

fn broken(start: &[u8], silence: Duration) -> Body {
    let end = async move {
        tokio::time::sleep(silence).await;
        Err(io::Error::other("cut"))
    };
    Body::from_stream(stream::iter([Ok(start.to_vec())]).chain(stream::once(end)))
}
