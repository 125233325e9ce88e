//! Streams a remote file to disk, and carries on where a broken connection left off.

use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tempfile::NamedTempFile;
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::checksum::Digest;
use crate::progress::Progress;
use crate::retry::{is_transient, retry};
use crate::store::Mismatch;
use crate::{Blob, Cache, failure};

pub(crate) trait Source: Sync {
    /// The most bytes that the file may have.
    fn limit(&self) -> u64;

    /// The file from `offset` on, or from its start if the server cannot resume.
    fn open(&self, offset: u64) -> impl Future<Output = Result<Body>> + Send;
}

pub(crate) struct Body {
    pub offset: u64,
    pub length: Option<u64>,
    pub chunks: BoxStream<'static, Result<Bytes>>,
}

impl Cache {
    /// The blob with the expected content, from `source` unless it is here already.
    pub(crate) async fn receive(
        &self,
        source: &impl Source,
        expected: &Digest,
        progress: &Progress<'_>,
    ) -> Result<Blob> {
        if let Some(blob) = self.store.blob(expected).await? {
            return Ok(blob);
        }
        let _lock = self.store.lock(expected.hex(), progress.cx).await?;
        if let Some(blob) = self.store.blob(expected).await? {
            return Ok(blob);
        }
        let partial = self.store.partial(expected)?;
        let mut left_by_earlier_run = length(&partial) > 0;
        loop {
            let result = match self.resume(source, &partial, progress).await {
                Ok(()) => self.store.admit(&partial, Some(expected)).await,
                Err(error) if is_transient(&error) => return Err(error),
                Err(error) => Err(error),
            };
            let Err(error) = result else { return result };
            // Nothing is gained by keeping it, and a full disk gets its space back.
            let _ = std::fs::remove_file(&partial);
            if !error.is::<Mismatch>() {
                return Err(error);
            }
            if !std::mem::take(&mut left_by_earlier_run) {
                return Err(failure::corrupt(error));
            }
        }
    }

    /// For a file with no checksum, which cannot be resumed: nothing would show that its parts belong together.
    pub(crate) async fn receive_unchecked(
        &self,
        source: &impl Source,
        progress: &Progress<'_>,
    ) -> Result<NamedTempFile> {
        let file = self.store.scratch()?;
        retry(progress.cx, || self.copy(source, 0, file.path(), progress)).await?;
        Ok(file)
    }

    /// Keeps trying for as long as a round of retries gets further.
    async fn resume(&self, source: &impl Source, file: &Path, progress: &Progress<'_>) -> Result<()> {
        loop {
            let before = length(file);
            match retry(progress.cx, || self.copy(source, length(file), file, progress)).await {
                Err(error) if is_transient(&error) && length(file) > before => {}
                result => return result,
            }
        }
    }

    async fn copy(&self, source: &impl Source, offset: u64, path: &Path, progress: &Progress<'_>) -> Result<()> {
        let _slot = self.connections.acquire().await?;
        let unwritable = |error: io::Error| self.store.unwritable(error);
        let mut body = source.open(offset).await?;
        let size = body.length.and_then(|length| length.checked_add(body.offset));
        let resumed = body.offset > 0;
        let mut options = tokio::fs::File::options();
        let file = options.create(true).write(true).append(resumed).truncate(!resumed).open(path).await;
        let mut file = BufWriter::with_capacity(1 << 20, file.map_err(unwritable)?);
        let mut written = body.offset;
        let copied = async {
            while let Some(chunk) = body.chunks.try_next().await? {
                written += chunk.len() as u64;
                let limit = source.limit();
                ensure!(size.unwrap_or(0).max(written) <= limit, "the file is larger than the limit of {limit} bytes");
                file.write_all(&chunk).await.map_err(unwritable)?;
                progress.update(path.file_name().unwrap_or_default(), written, size);
            }
            Ok(())
        }
        .await;
        file.flush().await.map_err(unwritable)?;
        copied
    }
}

fn length(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}
