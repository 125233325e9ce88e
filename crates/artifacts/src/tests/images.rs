use serde_json::{Value, json};
use topology::Arch;

use super::server::{Server, Trouble};
use super::*;
use crate::{Content, archive, is_not_found};

const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";

fn blob_path(repository: &str, bytes: &[u8]) -> String {
    format!("{repository}/blobs/sha256:{}", sha256(bytes))
}

/// Serves a manifest and its blobs below `repository`, such as `/v2/app`, and returns the manifest's digest.
pub fn push(server: &Server, repository: &str, tag: &str, arch: &str, layer_type: &str, layers: &[&[u8]]) -> String {
    let blob = |media_type: &str, bytes: &[u8]| {
        server.put(&blob_path(repository, bytes), bytes);
        json!({ "mediaType": media_type, "digest": format!("sha256:{}", sha256(bytes)), "size": bytes.len() })
    };
    let config = json!({ "os": "linux", "architecture": arch }).to_string();
    let manifest = json!({
        "schemaVersion": 2,
        "config": blob("application/vnd.oci.image.config.v1+json", config.as_bytes()),
        "layers": layers.iter().map(|layer| blob(layer_type, layer)).collect::<Vec<_>>(),
    })
    .to_string();
    let digest = format!("sha256:{}", sha256(manifest.as_bytes()));
    for name in [tag, &digest] {
        server.put(&format!("{repository}/manifests/{name}"), manifest.clone());
    }
    digest
}

fn through(server: &Server, registry: &str, path: &str) -> (TempDir, Cache) {
    let dir = TempDir::new().unwrap();
    let cache = Cache::new(dir.path().into(), None, BTreeMap::from([(registry.to_owned(), server.url(path))]));
    (dir, cache)
}

async fn pull(cache: &Cache, reference: &str) -> anyhow::Result<crate::Image> {
    let (cache, reference) = (cache.clone(), reference.to_owned());
    tokio::spawn(async move { cache.pull(&reference, Arch::Amd64, None, &cx()).await }).await.unwrap()
}

#[tokio::test]
async fn shared_layers_are_fetched_and_archived_once() {
    let server = Server::start().await;
    let (_dir, cache) = through(&server, "docker.io", "/");
    push(&server, "/v2/library/one", "latest", "amd64", LAYER, &[b"base", b"one", b"base"]);
    let digest = push(&server, "/v2/me/two", "2", "amd64", LAYER, &[b"base", b"two"]);
    let pinned = format!("me/two:2@{digest}");
    let (one, two) = tokio::try_join!(pull(&cache, "one"), pull(&cache, &pinned)).unwrap();
    assert_eq!(server.log().iter().filter(|seen| seen.path.ends_with(&sha256(b"base"))).count(), 1);

    let requests = server.log().len();
    let again = pull(&cache, "docker.io/library/one:latest").await.unwrap();
    assert_eq!(server.log().len(), requests);

    let entries = archive(&[one, two, again]);
    let [(_, _), (_, Content::Bytes(index)), blobs @ ..] = &entries[..] else { panic!("{entries:?}") };
    let index: Value = serde_json::from_slice(index).unwrap();
    let manifests = index["manifests"].as_array().unwrap();
    let names: Vec<_> = manifests.iter().map(|entry| &entry["annotations"]["io.containerd.image.name"]).collect();
    assert_eq!(names, ["docker.io/library/one:latest", &format!("docker.io/me/two@{digest}")]);
    assert_eq!(blobs.len(), 6, "two manifests, one config and three layers");
    for (name, content) in blobs {
        let Content::File(path) = content else { panic!("{name}") };
        assert_eq!(*name, format!("blobs/sha256/{}", sha256(&std::fs::read(path).unwrap())));
    }
}

#[tokio::test]
async fn the_build_for_the_architecture_is_chosen() {
    let server = Server::start().await;
    let (_dir, cache) = through(&server, "r.invalid", "/");
    let entry = |os: &str, arch: &str, variant: Option<&str>, layer: &str| {
        let digest = push(&server, "/v2/app", layer, arch, LAYER, &[layer.as_bytes()]);
        json!({ "digest": digest, "platform": { "os": os, "architecture": arch, "variant": variant } })
    };
    let builds = [
        entry("windows", "amd64", None, "windows"),
        entry("linux", "amd64", Some("v3"), "modern"),
        entry("linux", "amd64", None, "plain"),
        entry("linux", "arm64", Some("v8"), "arm"),
    ];
    server.put("/v2/app/manifests/all", json!({ "manifests": builds }).to_string());
    server.put("/v2/app/manifests/some", json!({ "manifests": [builds[3]] }).to_string());
    for (arch, layer) in [(Arch::Amd64, "plain"), (Arch::Arm64, "arm")] {
        let image = cache.pull("r.invalid/app:all", arch, None, &cx()).await.unwrap();
        assert_eq!(image.layers[0].sha256, sha256(layer.as_bytes()));
    }
    for reference in ["r.invalid/app:some", "r.invalid/app:arm"] {
        fails_with(pull(&cache, reference).await, "no build for linux/amd64");
    }
}

#[tokio::test]
async fn a_mirror_can_have_a_path() {
    let cases =
        [("/hub", "/hub/v2/app"), ("/hub/v2/", "/hub/v2/app"), ("/v2/proxy", "/v2/proxy/app"), ("/v2", "/v2/app")];
    for (path, repository) in cases {
        let server = Server::start().await;
        let (_dir, cache) = through(&server, "r.invalid", path);
        push(&server, repository, "1", "amd64", LAYER, &[b"layer"]);
        assert_eq!(pull(&cache, "r.invalid/app:1").await.unwrap().name, "r.invalid/app:1");
    }
}

#[tokio::test]
async fn tokens_rate_limits_redirects_and_cuts_are_handled() {
    let (server, storage, layer) = (Server::start().await, Server::start().await, content(50_000));
    let (_dir, cache) = through(&server, "r.invalid", "/");
    push(&server, "/v2/app", "1", "amd64", LAYER, &[&layer]);
    server.guard("Bearer pass", &format!(r#"Bearer realm="{}""#, server.put("/token", r#"{"token": "pass"}"#)));
    server.trouble("/token", [Trouble::Status(503)]);
    let limited = Trouble::Answer(429, r#"{"errors": [{"code": "TOOMANYREQUESTS"}]}"#);
    server.trouble("/v2/app/manifests/1", [Trouble::Status(429), limited]);
    server.trouble(&blob_path("/v2/app", &layer), vec![Trouble::Redirect(storage.put("/layer", layer.clone())); 2]);
    storage.trouble("/layer", [Trouble::CutAfter(900)]);
    assert_eq!(pull(&cache, "r.invalid/app:1").await.unwrap().layers[0].sha256, sha256(&layer));
    assert_eq!(storage.offsets("/layer"), [None, Some(900)]);
    assert!(storage.log().iter().all(|seen| seen.authorization.is_none()));
}

#[tokio::test]
async fn a_private_image_needs_credentials() {
    let server = Server::start().await;
    let (_dir, cache) = through(&server, "r.invalid", "/");
    push(&server, "/v2/app", "1", "amd64", LAYER, &[b"layer"]);
    server.guard(BASIC, r#"Basic realm="private""#);
    assert!(!is_not_found(&fails_with(pull(&cache, "r.invalid/app:1").await, "401 Unauthorized")));
    cache.pull("r.invalid/app:1", Arch::Amd64, Some(&credentials()), &cx()).await.unwrap();
}

#[tokio::test]
async fn only_a_missing_tag_counts_as_not_found() {
    let server = Server::start().await;
    let (_dir, cache) = through(&server, "r.invalid", "/");
    let unknown = Trouble::Answer(404, r#"{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}"#);
    for (trouble, missing) in [(unknown, true), (Trouble::Status(404), true), (Trouble::Status(500), false)] {
        server.trouble("/v2/app/manifests/1", vec![trouble; 9]);
        let error = fails_with(pull(&cache, "r.invalid/app:1").await, "cannot pull r.invalid/app:1 from http://127");
        assert_eq!(is_not_found(&error), missing, "{error:#}");
    }
    fails_with(pull(&cache, "Not An Image").await, "not an image name");
}

#[tokio::test]
async fn wrong_content_is_refused_and_not_remembered() {
    let server = Server::start().await;
    let (dir, cache) = through(&server, "r.invalid", "/");
    let digest = push(&server, "/v2/app", "1", "amd64", LAYER, &[b"layer"]);
    server.put(&blob_path("/v2/app", b"layer"), "LAYER");
    fails_with(pull(&cache, "r.invalid/app:1").await, "corrupt");
    server.put(&format!("/v2/app/manifests/{digest}"), "{}");
    fails_with(pull(&cache, &format!("r.invalid/app@{digest}")).await, "digest");
    assert!(files_in(&dir, "index").is_empty());
}
