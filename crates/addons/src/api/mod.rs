//! Requests to the API server, for objects of any kind.

mod kinds;
mod ledger;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context as _, Result};
use futures::StreamExt;
use futures::future::{ready, try_join_all};
use futures::stream::BoxStream;
use http::{Method, Request, header};
use kube::core::WatchEvent;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use topology::apps::Identity;

use crate::mark;
use crate::object::{Fields, Object};

pub(crate) use kinds::{Kind, TYPED_KINDS};
pub(crate) use ledger::Ledger;

/// Shared by all steps, of which hundreds can start at once: each request in flight is a connection.
static IN_FLIGHT: Semaphore = Semaphore::const_new(24);

const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

pub(crate) type Live = HashMap<Identity, Object>;

/// The API server's "no".
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Refusal {
    pub fn has_code(error: &anyhow::Error, code: u16) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refusal| refusal.code == code)
    }

    /// A webhook or an extension's server is not answering yet.
    pub fn is_passing(error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refusal| {
            refusal.message.contains("failed calling webhook")
                || refusal.message.contains("conversion webhook")
                || refusal.message.contains("status unknown for quota")
                || refusal.message.contains("error looking up service account")
                || refusal.code == 503
        })
    }

    /// The change can be made only by deleting the object and creating it again.
    pub fn is_immutable(error: &anyhow::Error) -> bool {
        const SIGNS: [&str; 6] = [
            "immutable",
            "may not change once set",
            "cannot change roleRef",
            "updates to statefulset spec",
            "pod updates may not change",
            "are forbidden",
        ];
        let refusal = error.downcast_ref::<Self>();
        refusal.is_some_and(|refusal| refusal.code == 422 && SIGNS.iter().any(|sign| refusal.message.contains(sign)))
    }
}

pub(crate) struct Api {
    client: kube::Client,
    discovered: kinds::Discovered,
}

pub(crate) struct Listing {
    pub objects: Vec<Object>,
    pub version: String,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self { client, discovered: kinds::Discovered::default() }
    }

    pub async fn get(&self, object: &Object) -> Result<Option<Object>> {
        let Some(kind) = self.kind_of(object).await? else { return Ok(None) };
        let found = self.read(&kind.url_of(&object.id)).await;
        Ok(found.with_context(|| format!("cannot read {}", object.id))?.map(Object::new))
    }

    /// The live copies of those that exist. Many of a kind in one namespace cost one request.
    pub async fn get_all(&self, objects: &[&Object]) -> Result<Live> {
        const WORTH_A_LIST: usize = 8;
        let mut groups: BTreeMap<_, Vec<&Object>> = BTreeMap::new();
        for object in objects {
            groups.entry((object.api_version(), &object.id.kind, &object.id.namespace)).or_default().push(object);
        }
        let mut reads = Vec::new();
        for ((api_version, kind, namespace), group) in groups {
            reads.push(async move {
                if group.len() < WORTH_A_LIST {
                    let found = try_join_all(group.iter().map(|object| self.get(object))).await?;
                    return anyhow::Ok(found.into_iter().flatten().collect());
                }
                let Some(kind) = self.kind(api_version, kind).await? else { return Ok(Vec::new()) };
                let listed = self.list(&kind, namespace, &[]).await?.objects;
                let mut listed: Live = listed.into_iter().map(|live| (live.id.clone(), live)).collect();
                Ok(group.iter().filter_map(|object| listed.remove(&object.id)).collect())
            });
        }
        Ok(try_join_all(reads).await?.into_iter().flatten().map(|live| (live.id.clone(), live)).collect())
    }

    /// An empty `namespace` is all of them.
    pub async fn list(&self, kind: &Kind, namespace: &str, query: &[(&str, &str)]) -> Result<Listing> {
        self.list_as(JSON, kind, &with_query(kind.url(namespace), query)).await
    }

    /// Every object of a kind, with nothing but its metadata.
    pub async fn list_metadata(&self, kind: &Kind) -> Result<Vec<Object>> {
        Ok(self.list_as(METADATA_LIST, kind, &kind.url("")).await?.objects)
    }

    async fn list_as(&self, media: &str, kind: &Kind, url: &str) -> Result<Listing> {
        let list = self.read_as(media, url).await;
        let mut list = list.with_context(|| format!("cannot list {}", kind.plural))?.unwrap_or_default();
        let Some(Value::Array(items)) = list.unset(&["items"]) else {
            return Ok(Listing { objects: Vec::new(), version: String::new() });
        };
        let objects = items.into_iter().map(|mut body| {
            body.set(&["apiVersion"], &*kind.api_version);
            body.set(&["kind"], &*kind.name);
            Object::new(body)
        });
        Ok(Listing { objects: objects.collect(), version: list.text("/metadata/resourceVersion").to_owned() })
    }

    pub async fn watch(
        &self,
        kind: &Kind,
        namespace: &str,
        query: &[(&str, &str)],
    ) -> Result<BoxStream<'static, WatchEvent<Value>>> {
        let request = Request::get(with_query(kind.url(namespace), query) + "&watch=true").body(Vec::new())?;
        let events = self.client.request_events::<Value>(request).await?;
        Ok(events.take_while(|event| ready(event.is_ok())).filter_map(|event| ready(event.ok())).boxed())
    }

    /// Server-side apply, which takes the fields that it sets from whoever had them.
    pub async fn apply(&self, object: &Object, manager: &str) -> Result<Object> {
        self.change(object, APPLY_PATCH, &[("fieldManager", manager), ("force", "true")], &object.body).await
    }

    /// What `apply` would leave.
    pub async fn dry_run(&self, object: &Object, manager: &str) -> Result<Object> {
        let query = [("fieldManager", manager), ("force", "true"), ("dryRun", "All")];
        self.change(object, APPLY_PATCH, &query, &object.body).await
    }

    pub async fn patch(&self, object: &Object, patch: &Value) -> Result<Object> {
        let patched = self.change(object, MERGE_PATCH, &[("fieldManager", mark::PATCH_MANAGER)], patch).await;
        patched.with_context(|| format!("cannot change {}", object.id))
    }

    /// Fails with 409 if it exists.
    pub async fn create(&self, object: &Object, manager: &str) -> Result<Object> {
        let url = with_query(self.served(object).await?.url(&object.id.namespace), &[("fieldManager", manager)]);
        let created = self.send(Method::POST, &url, JSON, Some(&object.body)).await;
        Ok(Object::new(created.with_context(|| format!("cannot create {}", object.id))?))
    }

    /// Deletes this very object, and not a newer one of its name.
    pub async fn delete(&self, live: &Object) -> Result<()> {
        let Some(kind) = self.kind_of(live).await? else { return Ok(()) };
        let options = json!({ "propagationPolicy": "Background", "preconditions": { "uid": live.uid() } });
        match self.send(Method::DELETE, &kind.url_of(&live.id), JSON, Some(&options)).await {
            Err(error) if !Refusal::has_code(&error, 404) => Err(error.context(format!("cannot delete {}", live.id))),
            _ => Ok(()),
        }
    }

    pub async fn delete_labelled(&self, kind: &Kind, namespace: &str, selector: &str) -> Result<()> {
        let url = with_query(kind.url(namespace), &[("labelSelector", selector)]);
        self.send(Method::DELETE, &url, JSON, None).await.with_context(|| format!("cannot delete {}", kind.plural))?;
        Ok(())
    }

    pub async fn log_tail(&self, pod: &Identity) -> Result<String> {
        let url = format!("{}/log?tailLines=20&limitBytes=8192", Kind::core("Pod", "pods").url_of(pod));
        Ok(self.client.request_text(Request::get(url).body(Vec::new())?).await?)
    }

    async fn change(&self, object: &Object, media: &str, query: &[(&str, &str)], body: &Value) -> Result<Object> {
        let url = with_query(self.served(object).await?.url_of(&object.id), query);
        Ok(Object::new(self.send(Method::PATCH, &url, media, Some(body)).await?))
    }

    async fn read(&self, url: &str) -> Result<Option<Value>> {
        self.read_as(JSON, url).await
    }

    async fn read_as(&self, media: &str, url: &str) -> Result<Option<Value>> {
        match self.send(Method::GET, url, media, None).await {
            Err(error) if Refusal::has_code(&error, 404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Not `Client::request`, which logs replies, and a reply can hold a secret.
    async fn send(&self, method: Method, url: &str, media: &str, body: Option<&Value>) -> Result<Value> {
        let _permit = IN_FLIGHT.acquire().await?;
        tracing::debug!("{method} {url}");
        let body = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let media_header = if method == Method::GET { header::ACCEPT } else { header::CONTENT_TYPE };
        let request = Request::builder().method(method).uri(url).header(media_header, media);
        let response = self.client.send(request.body(body.into())?).await.context("no answer from the API server")?;
        let status = response.status();
        let reply = serde_json::from_slice::<Value>(&response.into_body().collect_bytes().await?);
        if status.is_success() {
            return reply.context("the API server's reply is not JSON");
        }
        let message = reply.ok().and_then(|reply| Some(reply.get("message")?.as_str()?.to_owned()));
        Err(Refusal { code: status.as_u16(), message: message.unwrap_or_else(|| status.to_string()) }.into())
    }
}

fn with_query(url: String, query: &[(&str, &str)]) -> String {
    let start = url.len() + 1;
    url::form_urlencoded::Serializer::for_suffix(url + "?", start).extend_pairs(query).finish()
}
