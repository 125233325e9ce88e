//! What is done to a Linux host over SSH, whether it is a VM or a machine of the user's.

mod clock;
mod facts;
mod install;
mod packages;
mod part;
mod record;
mod upload;

use anyhow::Result;
pub use clock::set_clock;
pub use facts::{Cgroups, Facts, Interface, Probe};
pub use install::install;
pub use packages::Package;
pub use part::{File, Part, PartState, Settings, Source, Supply};
pub use record::{Record, write_record};
use topology::apps::VOLUME_FOLDER;
pub use upload::{Entry, tar_stream};

use crate::ssh::{Connection, Script};

/// Does nothing where the host has the package's command already.
pub async fn install_packages(host: &Connection, packages: &[Package]) -> Result<()> {
    let lines = packages.iter().map(|package| format!("{} {} {}", package.command, package.apt, package.dnf));
    let script = Script::new("install packages", include_str!("../../scripts/packages.sh"));
    host.run(script.with_lines("packages", lines)).await.map(drop)
}

pub async fn await_boot(host: &Connection) -> Result<()> {
    host.run(Script::new("wait for the boot to end", include_str!("../../scripts/booted.sh"))).await.map(drop)
}

/// Puts a VM's added cpus and disk space to use.
pub async fn grow(host: &Connection) -> Result<()> {
    host.run(Script::new("use the new size", include_str!("../../scripts/grow.sh"))).await.map(drop)
}

/// Removes the parts that were installed, these folders and, last, the records. It never deletes across a mount.
pub async fn clean(host: &Connection, folders: &[&str]) -> Result<()> {
    let body = concat!(include_str!("../../scripts/remove-folder.sh"), include_str!("../../scripts/clean.sh"));
    host.run(Script::new("remove the lab's files", body).with_lines("folders", folders)).await.map(drop)
}

/// Moves a file from the host to this machine.
pub async fn take_file(host: &Connection, path: &str, into: std::fs::File) -> Result<()> {
    host.run_into(Script::new(format!("fetch {path}"), r#"cat "$path" && rm "$path""#).with("path", path), into).await
}

/// Only root can read it there.
pub async fn put_file(
    host: &Connection,
    path: &str,
    content: artifacts::Content,
    context: &plan::Context,
) -> Result<()> {
    let entry = Entry { path: path.trim_start_matches('/').to_owned(), mode: 0o600, content };
    let script = Script::new(format!("send {path}"), "tar -xm --no-same-owner -f -");
    host.feed(script, tar_stream(vec![entry], context)).await.map(drop)
}

pub async fn delete_volumes(host: &Connection) -> Result<()> {
    let body = concat!(include_str!("../../scripts/remove-folder.sh"), r#"remove_folder "$volumes""#);
    host.run(Script::new("delete the local volumes", body).with("volumes", VOLUME_FOLDER)).await.map(drop)
}
