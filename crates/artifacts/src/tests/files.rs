use std::fs;

use flate2::write::GzEncoder;
use plan::{Effect, Event, Plan, Step, StepId};
use sha2::Sha512;
use tokio_util::sync::CancellationToken;

use super::server::{Server, Trouble};
use super::*;
use crate::{Checksum, Download, is_not_found};

const SIZE: usize = 100_000;

fn publish(server: &Server, bytes: &[u8]) -> Download {
    let checksum = Checksum::File(server.put("/SUMS", format!("{}  file\n", sha256(bytes))));
    Download { url: server.put("/file", bytes), checksum }
}

async fn published() -> (Server, Download) {
    let server = Server::start().await;
    let download = publish(&server, &content(SIZE));
    (server, download)
}

async fn assert_fetches(cache: &Cache, download: &Download) {
    let blob = cache.fetch(download, &cx()).await.unwrap();
    assert_eq!((blob.size, blob.sha256), (SIZE as u64, sha256(&content(SIZE))));
    assert!(fs::read(blob.path).unwrap() == content(SIZE));
}

#[tokio::test]
async fn many_askers_cause_one_download_and_later_ones_none() {
    let ((server, download), (dir, cache)) = (published().await, cache());
    let tasks = (0..8).map(|_| {
        let (cache, download) = (Cache::new(dir.path().into(), None, BTreeMap::new()), download.clone());
        tokio::spawn(async move { assert_fetches(&cache, &download).await })
    });
    futures::future::try_join_all(tasks).await.unwrap();
    assert_fetches(&cache, &download).await;
    assert_eq!(server.log().len(), 2);
}

/// Runs this test again in two processes, which fetch a name that only the proxy knows.
#[tokio::test]
async fn two_processes_download_once_through_the_proxy() {
    let url = "http://files.invalid/file";
    if let Some(dir) = std::env::var_os("CHILD_CACHE") {
        let download = Download { url: url.parse().unwrap(), checksum: Checksum::Sha256(sha256(&content(SIZE))) };
        return assert_fetches(&Cache::new(dir.into(), None, BTreeMap::new()), &download).await;
    }
    let ((proxy, _), (dir, _)) = (published().await, cache());
    let child = || {
        tokio::process::Command::new(std::env::current_exe().unwrap())
            .arg("two_processes_download_once")
            .env_clear()
            .env("CHILD_CACHE", dir.path())
            .env("http_proxy", proxy.url("/").as_str())
            .output()
    };
    let outputs = tokio::try_join!(child(), child()).unwrap();
    assert!(outputs.0.status.success() && outputs.1.status.success(), "{outputs:?}");
    assert_eq!(proxy.log().iter().map(|seen| &seen.uri).collect::<Vec<_>>(), [url]);
}

#[tokio::test]
async fn a_sha512_list_is_checked() {
    let ((server, download), (_dir, cache)) = (published().await, cache());
    server.put("/SUMS", hex::encode(Sha512::digest("other")));
    fails_with(cache.fetch(&download, &cx()).await, "corrupt");
    server.put("/SUMS", hex::encode(Sha512::digest(content(SIZE))));
    assert_fetches(&cache, &download).await;
}

#[tokio::test]
async fn a_flaky_link_is_resumed_for_as_long_as_it_gets_further() {
    let ((server, download), (_dir, cache)) = (published().await, cache());
    server.trouble("/file", vec![Trouble::CutAfter(1000); 12]);
    assert_fetches(&cache, &download).await;
    assert_eq!(server.offsets("/file").last(), Some(&Some(12_000)));
}

#[tokio::test]
async fn a_stalled_download_is_resumed() {
    let ((server, download), (_dir, cache)) = (published().await, cache());
    server.trouble("/file", [Trouble::StallAfter(700)]);
    assert_fetches(&cache, &download).await;
    assert_eq!(server.offsets("/file"), [None, Some(700)]);
}

#[tokio::test]
async fn a_server_without_ranges_starts_over() {
    let ((server, download), (_dir, cache)) = (published().await, cache());
    server.trouble("/file", [Trouble::CutAfter(700), Trouble::IgnoreRange]);
    assert_fetches(&cache, &download).await;
    assert_eq!(server.offsets("/file"), [None, Some(700)]);
}

#[tokio::test]
async fn the_next_run_resumes_a_failed_one() {
    let ((server, download), (dir, cache)) = (published().await, cache());
    server.trouble("/file", [vec![Trouble::CutAfter(700)], vec![Trouble::Status(503); 9]].concat());
    fails_with(cache.fetch(&download, &cx()).await, "503 Service Unavailable");
    assert!(files_in(&dir, "blobs").is_empty());
    assert_fetches(&cache, &download).await;
    assert_eq!(server.offsets("/file").last(), Some(&Some(700)));
}

#[tokio::test]
async fn a_bad_leftover_is_replaced() {
    for length in [700, 2 * SIZE] {
        let ((server, download), (dir, cache)) = (published().await, cache());
        fs::create_dir(dir.path().join("partial")).unwrap();
        fs::write(dir.path().join("partial").join(sha256(&content(SIZE))), vec![0; length]).unwrap();
        assert_fetches(&cache, &download).await;
        assert_eq!(server.offsets("/file"), [Some(length), None]);
    }
}

#[tokio::test]
async fn a_corrupt_download_leaves_nothing() {
    let ((server, download), (dir, cache)) = (published().await, cache());
    server.put("/file", content(SIZE - 1));
    fails_with(cache.fetch(&download, &cx()).await, &format!("should be {}", sha256(&content(SIZE))));
    for folder in ["blobs", "index", "partial"] {
        assert!(files_in(&dir, folder).is_empty(), "{folder}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_named_and_leaves_nothing() {
    let ((_server, download), (dir, cache)) = (published().await, cache());
    fs::create_dir(dir.path().join("partial")).unwrap();
    std::os::unix::fs::symlink("/dev/full", dir.path().join("partial").join(sha256(&content(SIZE)))).unwrap();
    let error = fails_with(cache.fetch(&download, &cx()).await, "No space left");
    assert!(Failure::from(&error).hint.unwrap().starts_with("free some space"));
    assert!(files_in(&dir, "partial").is_empty());
    assert_fetches(&cache, &download).await;
}

#[tokio::test]
async fn damage_in_the_cache_is_repaired_and_a_newer_format_refused() {
    let ((server, download), (dir, cache)) = (published().await, cache());
    assert_fetches(&cache, &download).await;
    let (blob, entry) = (&files_in(&dir, "blobs")[0], &files_in(&dir, "index")[0]);
    fs::write(blob, content(SIZE)).unwrap();
    fs::write(entry, "{").unwrap();
    assert_fetches(&cache, &download).await;
    assert_eq!(server.seen("/file").len(), 1);
    fs::write(blob, vec![0; SIZE]).unwrap();
    assert_fetches(&cache, &download).await;
    fs::write(entry, r#"{"format": 2}"#).unwrap();
    fails_with(cache.fetch(&download, &cx()).await, "newer homelab");
}

#[tokio::test]
async fn a_missing_file_is_not_retried() {
    let ((server, mut download), (_dir, cache)) = (published().await, cache());
    download.url = server.url("/elsewhere/file");
    assert!(is_not_found(&fails_with(cache.fetch(&download, &cx()).await, "404 Not Found")));
    assert_eq!(server.seen("/elsewhere/file").len(), 1);
    download.url = server.url("/unlisted");
    fails_with(cache.fetch(&download, &cx()).await, "does not list unlisted");
    server.put("/SUMS", vec![b'0'; 5 << 20]);
    fails_with(cache.fetch(&download, &cx()).await, "larger than the limit");
}

#[tokio::test]
async fn each_mirror_has_its_own_entries_and_gets_no_credentials() {
    let (server, (dir, _)) = (Server::start().await, cache());
    let url = |name| format!("https://files.invalid:8443/a%20b/{name}").parse().unwrap();
    let download = Download { url: url("file"), checksum: Checksum::File(url("sum")) };
    for (mirror, folder) in [("/one", "/one"), ("/two/", "/two")] {
        server.put(&format!("{folder}/files.invalid:8443/a%20b/file"), folder);
        server.put(&format!("{folder}/files.invalid:8443/a%20b/sum"), sha256(folder.as_bytes()));
        let cache = Cache::new(dir.path().into(), Some(server.url(mirror)), BTreeMap::new());
        let blob = cache.fetch_as(&download, Some(&credentials()), &cx()).await.unwrap();
        assert_eq!(fs::read_to_string(blob.path).unwrap(), folder);
    }
    assert!(server.log().iter().all(|seen| seen.authorization.is_none()));
}

#[tokio::test]
async fn credentials_do_not_follow_a_redirect() {
    let ((server, download), (other, _), (_dir, cache)) = (published().await, published().await, cache());
    server.trouble("/file", [Trouble::Redirect(other.url("/file"))]);
    cache.fetch_as(&download, Some(&credentials()), &cx()).await.unwrap();
    assert_eq!(server.seen("/file")[0].authorization.as_deref(), Some(BASIC));
    assert_eq!(other.seen("/file")[0].authorization, None);
}

#[tokio::test]
async fn secrets_in_a_url_are_sent_but_never_shown() {
    let ((server, mut download), (_dir, cache)) = (published().await, cache());
    download.url = format!("http://me:hunter2@{}/file?token=hunter2", server.host()).parse().unwrap();
    for (trouble, text) in [(Trouble::Status(403), "403"), (Trouble::CutAfter(0), "the connection broke")] {
        server.trouble("/file", vec![trouble; 9]);
        let error = fails_with(cache.fetch(&download, &cx()).await, text);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
    assert_eq!(server.seen("/file")[0].authorization.as_deref(), Some(BASIC));
}

#[tokio::test]
async fn an_archive_is_unpacked_once_and_whole_or_not_at_all() {
    let (server, (dir, cache)) = (Server::start().await, cache());
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::none()));
    let mut header = tar::Header::new_gnu();
    header.set_size(SIZE as u64);
    header.set_mode(0o755);
    builder.append_data(&mut header, "bin/tool", &content(SIZE)[..]).unwrap();
    let bytes = builder.into_inner().unwrap().finish().unwrap();

    fs::write(dir.path().join("cut.tgz"), &bytes[..SIZE / 2]).unwrap();
    fails_with(cache.unpack(&cache.import(&dir.path().join("cut.tgz")).await.unwrap()).await, "cannot unpack");
    assert!(files_in(&dir, "unpacked").is_empty());

    let blob = cache.fetch(&publish(&server, &bytes), &cx()).await.unwrap();
    let (first, second) = tokio::try_join!(cache.unpack(&blob), cache.unpack(&blob)).unwrap();
    assert!(fs::read(first.join("bin/tool")).unwrap() == content(SIZE));
    assert_eq!(files_in(&dir, "unpacked"), [second]);
}

#[tokio::test]
async fn a_local_file_is_hashed_in_place() {
    let (dir, cache) = cache();
    let path = dir.path().join("os.qcow2");
    fails_with(cache.import(&path).await, "cannot read");
    fails_with(cache.import(dir.path()).await, "not a regular file");
    fs::write(&path, "disk").unwrap();
    assert_eq!(cache.import(&path).await.unwrap(), crate::Blob { path, sha256: sha256(b"disk"), size: 4 });
}

#[tokio::test]
async fn progress_counts_the_whole_file_across_a_resume() {
    let ((server, download), (_dir, cache)) = (published().await, cache());
    server.trouble("/file", [Trouble::CutAfter(700)]);
    let plan = Plan::new([Step::new(StepId::new("fetch"), "cache", Effect::Create, "fetch", ())]).unwrap();
    let fetch = |_: &Step<()>, cx: Context| {
        let (cache, download) = (cache.clone(), download.clone());
        async move { cache.fetch(&download, &cx).await.map(drop) }
    };
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    assert!(plan::execute(&plan, fetch, sender, &CancellationToken::new()).await.succeeded());
    let mut transfers = Vec::new();
    while let Ok(event) = events.try_recv() {
        if let Event::Transfer { bytes, total, .. } = event {
            transfers.push((bytes, total));
        }
    }
    let size = SIZE as u64;
    assert_eq!((transfers.first(), transfers.last()), (Some(&(700, Some(size))), Some(&(size, Some(size)))));
}
