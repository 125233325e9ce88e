use anyhow::Result;
use artifacts::{Cache, Content};
use sha2::{Digest, Sha256};

use super::{Entry, File, Part, Source, record, tar_stream};
use crate::ssh::{Connection, Script};

/// Sends the part's files, swaps them in, activates it and records it, in one round trip.
pub async fn install(host: &Connection, part: &Part, cache: &Cache, context: &plan::Context) -> Result<()> {
    let mut entries = Vec::new();
    for file in &part.files {
        let path = format!("{}.homelab-new", file.path.trim_start_matches('/'));
        entries.push(Entry { path, mode: file.mode, content: content(file, cache, context).await? });
    }
    let sums = part
        .files
        .iter()
        .filter_map(|file| file.content().map(|text| format!("{}  {}", hex::encode(Sha256::digest(text)), file.path)));
    let script = Script::new(format!("install {}", part.summary), include_str!("../../scripts/install.sh"))
        .with("part", part.name)
        .with_lines("files", part.files.iter().map(|file| &file.path))
        .with_lines("sums", sums)
        .with("activate", part.activate)
        .with("record", record::encode(&part.installed())?);
    host.feed(script, tar_stream(entries, context)).await.map(drop)
}

async fn content(file: &File, cache: &Cache, context: &plan::Context) -> Result<Content> {
    Ok(match &file.source {
        Source::Text(_) | Source::Secret(_) => Content::Bytes(file.content().unwrap_or_default().into()),
        Source::Download(supply) => Content::File(cache.fetch(&supply.download, context).await?.path),
        Source::Archived(supply, member) => {
            Content::File(cache.unpack(&cache.fetch(&supply.download, context).await?).await?.join(member))
        }
    })
}
