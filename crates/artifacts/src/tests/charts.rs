use topology::apps::Chart;

use super::images::push;
use super::server::Server;
use super::*;
use crate::is_not_found;

const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

fn release(version: &str, url: &str, content: &str) -> String {
    format!("  - version: {version}\n    urls: [\"{url}\"]\n    digest: \"{}\"\n", sha256(content.as_bytes()))
}

fn index(server: &Server, releases: &str) {
    server.put("/charts/index.yaml", format!("apiVersion: v1\nentries:\n  empty:\n  web:\n{releases}"));
}

async fn read(cache: &Cache, chart: Chart) -> anyhow::Result<String> {
    let cache = cache.clone();
    let path = tokio::spawn(async move { cache.chart(&chart, Some(&credentials()), &cx()).await }).await.unwrap()?;
    Ok(std::fs::read_to_string(path).unwrap())
}

fn web(server: &Server, version: &str) -> Chart {
    Chart::Repository { url: server.url("/charts"), name: "web".into(), version: version.into() }
}

#[tokio::test]
async fn versions_match_as_in_helm_and_are_then_cached() {
    let (server, (_dir, cache)) = (Server::start().await, cache());
    let versions = ["v1.0.0", "1.0.0", "v2.0.0", "3.0.0+build", "1.10"];
    index(&server, &versions.map(|version| release(version, &format!("web-{version}.tgz"), version)).concat());
    for version in versions {
        server.put(&format!("/charts/web-{version}.tgz"), version);
    }
    for (wanted, found) in [("1.0.0", "1.0.0"), ("2.0.0", "v2.0.0"), ("v3.0.0", "3.0.0+build"), ("1.10", "1.10")] {
        assert_eq!(read(&cache, web(&server, wanted)).await.unwrap(), found);
        let requests = server.log().len();
        assert_eq!(read(&cache, web(&server, wanted)).await.unwrap(), found);
        assert_eq!(server.log().len(), requests);
    }
    assert!(is_not_found(&fails_with(read(&cache, web(&server, "9.0.0")).await, r#"begins with ["v1.0.0""#)));
}

#[tokio::test]
async fn credentials_stay_with_the_repository() {
    let (server, other, (_dir, cache)) = (Server::start().await, Server::start().await, cache());
    push(&other, "/v2/charts/web", "3.0.0", "none", CHART_LAYER, &[b"registry"]);
    other.guard("", r#"Basic realm="private""#);
    let releases = [
        release("1.0.0", server.put("/web.tgz", "home").path(), "home"),
        release("2.0.0", other.put("/web.tgz", "away").as_str(), "away"),
        release("3.0.0", &format!("oci://{}/charts/web:3.0.0", other.host()), "registry"),
    ];
    index(&server, &releases.concat());
    assert_eq!(read(&cache, web(&server, "1.0.0")).await.unwrap(), "home");
    assert_eq!(read(&cache, web(&server, "2.0.0")).await.unwrap(), "away");
    fails_with(read(&cache, web(&server, "3.0.0")).await, "401");
    assert!(server.log().iter().all(|seen| seen.authorization.as_deref() == Some(BASIC)));
    assert!(other.log().iter().all(|seen| seen.authorization.is_none()));
}

#[tokio::test]
async fn a_wrong_digest_or_index_is_refused() {
    let (server, (_dir, cache)) = (Server::start().await, cache());
    index(&server, &release("1.0.0", server.put("/web.tgz", "changed").as_str(), "original"));
    fails_with(read(&cache, web(&server, "1.0.0")).await, "corrupt");
    server.put("/charts/index.yaml", "<html>hello</html>");
    fails_with(read(&cache, web(&server, "1.0.0")).await, "not a Helm repository's index");
    server.put("/charts/index.yaml", "entries: {}");
    fails_with(read(&cache, web(&server, "1.0.0")).await, "no chart of that name");
}

#[tokio::test]
async fn an_index_beyond_the_parsers_default_budget_is_read() {
    let (server, (_dir, cache)) = (Server::start().await, cache());
    server.put("/charts/web.tgz", "no digest");
    let filler = format!("  - keywords: [{}]\n", "a,".repeat(100)).repeat(10_000);
    index(&server, &format!("{filler}  - version: 1.0.0\n    urls: [web.tgz]\n"));
    assert_eq!(read(&cache, web(&server, "1.0.0")).await.unwrap(), "no digest");
}

#[tokio::test]
async fn charts_come_from_registries() {
    let (server, (_dir, cache)) = (Server::start().await, cache());
    let reference = format!("{}/charts/web", server.host());
    let oci = |version: &str| Chart::Oci { reference: reference.clone(), version: version.into() };
    push(&server, "/v2/charts/web", "v1.0.0_build", "none", CHART_LAYER, &[b"chart"]);
    push(&server, "/v2/charts/web", "2.0.0", "amd64", "application/vnd.oci.image.layer.v1.tar", &[b"image"]);
    assert_eq!(read(&cache, oci("1.0.0+build")).await.unwrap(), "chart");
    let requests = server.log().len();
    assert_eq!(read(&cache, oci("1.0.0+build")).await.unwrap(), "chart");
    assert_eq!(server.log().len(), requests);
    fails_with(read(&cache, oci("2.0.0")).await, "not a Helm chart");
    assert!(is_not_found(&read(&cache, oci("3.0.0")).await.unwrap_err()));

    index(&server, &release("v1.0.0+build", &format!("oci://{reference}"), "chart"));
    assert_eq!(read(&cache, web(&server, "1.0.0")).await.unwrap(), "chart");
}
