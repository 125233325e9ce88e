use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use artifacts::Content;
use bytes::Bytes;
use futures::Stream;
use tokio::sync::mpsc;

const CHUNK: usize = 256 << 10;

pub struct Entry {
    pub path: String,
    pub mode: u32,
    pub content: Content,
}

/// A tar archive of the entries, made as it is read. Progress goes to `context`.
pub fn tar_stream(entries: Vec<Entry>, context: &plan::Context) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
    let (sender, mut receiver) = mpsc::channel(2);
    let total = entries.iter().map(|entry| size(&entry.content).unwrap_or_default()).sum();
    let chunks = Chunks { sender: sender.clone(), context: context.clone(), sent: 0, total };
    tokio::task::spawn_blocking(move || {
        if let Err(error) = write_tar(entries, BufWriter::with_capacity(CHUNK, chunks)) {
            let _ = sender.blocking_send(Err(error));
        }
    });
    futures::stream::poll_fn(move |waker| receiver.poll_recv(waker))
}

fn size(content: &Content) -> io::Result<u64> {
    match content {
        Content::Bytes(bytes) => Ok(bytes.len() as u64),
        Content::File(path) => Ok(path.metadata()?.len()),
    }
}

fn write_tar(entries: Vec<Entry>, output: impl Write) -> Result<()> {
    let mut archive = tar::Builder::new(output);
    for Entry { path, mode, content } in entries {
        let mut append = || {
            let mut header = tar::Header::new_gnu();
            header.set_mode(mode);
            header.set_size(size(&content)?);
            match &content {
                Content::Bytes(bytes) => archive.append_data(&mut header, &path, bytes.as_slice()),
                Content::File(file) => archive.append_data(
                    &mut header,
                    &path,
                    io::BufReader::with_capacity(CHUNK, std::fs::File::open(file)?),
                ),
            }
        };
        append().with_context(|| format!("cannot send {path}"))?;
    }
    Ok(archive.into_inner()?.flush()?)
}

struct Chunks {
    sender: mpsc::Sender<Result<Bytes>>,
    context: plan::Context,
    sent: u64,
    total: u64,
}

impl Write for Chunks {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.sender.blocking_send(Ok(Bytes::copy_from_slice(chunk))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        let before = self.sent;
        self.sent += chunk.len() as u64;
        if before >> 22 != self.sent >> 22 {
            self.context.transfer(self.sent.min(self.total), Some(self.total));
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
