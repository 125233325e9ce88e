use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use artifacts::{Blob, Cache, Checksum, Download};
use ipnet::Ipv4Net;
use plan::{Context, Poll, wait_until};
use serde::Serialize;
use topology::{Arch, Name, OsBuild, Owner, Size};
use url::Url;

use super::domain::{self, NewVm};
use super::storage::{self, Disk};
use super::{Hypervisor, ids, network, power};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A guest that is still booting misses the power button, so it is pressed again.
const LOOKS_PER_PRESS: u32 = 20;

/// What one step does. Each can be killed at any point and run again.
#[derive(Debug, Clone, Serialize)]
pub struct Action(pub(super) Work);

#[derive(Debug, Clone, Serialize)]
pub enum Work {
    EnsurePool { pool: String },
    DefineNetwork { subnet: Ipv4Net, autostart: bool },
    StartNetwork,
    UpdateNetwork { autostart: bool },
    RemoveNetwork,
    FetchImage(Source),
    UploadBase { pool: String },
    SweepVolumes,
    Create(NewVm),
    Start { node: Name },
    Update { node: Name, autostart: bool },
    Resize { node: Name, size: Size, arch: Arch, restart: bool },
    Remove { node: Name },
    Power(power::Task),
}

#[derive(Debug, Clone, Serialize)]
pub enum Source {
    Catalog(OsBuild),
    Url { url: Url, sha256: String },
    Path(PathBuf),
}

/// What is known only when steps run.
#[derive(Debug, Clone)]
pub struct Guest {
    pub owner: Owner,
    /// OpenSSH public key lines that may log in as root.
    pub authorized_keys: Vec<String>,
}

pub async fn run(
    action: &Action,
    hypervisor: &Hypervisor,
    cache: &Cache,
    guest: &Guest,
    context: &Context,
) -> Result<()> {
    let (owner, lab) = (guest.owner.clone(), guest.owner.lab.clone());
    match action.0.clone() {
        Work::EnsurePool { pool } => hypervisor.call(move |it| storage::ensure_pool(it, &pool)).await,
        Work::DefineNetwork { subnet, autostart } => {
            hypervisor.call(move |it| network::define(it, &owner, subnet, autostart)).await
        }
        Work::StartNetwork => hypervisor.call(move |it| network::start(it, &lab)).await,
        Work::UpdateNetwork { autostart } => hypervisor.call(move |it| network::update(it, &owner, autostart)).await,
        Work::RemoveNetwork => hypervisor.call(move |it| network::remove(it, &lab)).await,
        Work::FetchImage(source) => fetch(source, cache, context).await.map(|blob| context.publish(blob)),
        Work::UploadBase { pool } => {
            let (blob, context) = (context.input::<Blob>(&ids::image())?, context.clone());
            hypervisor
                .call(move |it| {
                    let base = storage::ensure_base(it, &lab, &pool, (&blob.path, &blob.sha256), &context);
                    base.map(|base| context.publish(base))
                })
                .await
        }
        Work::SweepVolumes => hypervisor.call(move |it| storage::sweep(it, &lab)).await,
        Work::Create(vm) => {
            let base = vm.image.as_ref().map(|_| context.input::<Disk>(&ids::base())).transpose()?;
            let guest = guest.clone();
            hypervisor.call(move |it| domain::create(it, &guest, &vm, base.as_deref())).await
        }
        Work::Start { node } => hypervisor.call(move |it| domain::start(it, &lab, &node, None)).await,
        Work::Update { node, autostart } => {
            hypervisor.call(move |it| domain::update(it, &owner, &node, autostart)).await
        }
        Work::Resize { node, size, arch, restart } => {
            if restart {
                shut_down(hypervisor, &lab, &node, size, context).await?;
            }
            context.status("resizing");
            hypervisor.call(move |it| domain::resize(it, &lab, &node, size, arch)).await
        }
        Work::Remove { node } => hypervisor.call(move |it| domain::remove(it, &lab, &node)).await,
        Work::Power(task) => hypervisor.call(move |it| power::run(it, &lab, task)).await,
    }
}

async fn fetch(source: Source, cache: &Cache, context: &Context) -> Result<Blob> {
    let (url, checksum) = match source {
        Source::Catalog(build) => (build.url, Checksum::File(build.checksums)),
        Source::Url { url, sha256 } => (url, Checksum::Sha256(sha256)),
        Source::Path(path) => return cache.import(&path).await,
    };
    cache.fetch(&Download { url, checksum }, context).await
}

/// A guest that does not shut down fails the step at its deadline, and keeps its power.
async fn shut_down(hypervisor: &Hypervisor, lab: &Name, node: &Name, size: Size, context: &Context) -> Result<()> {
    let mut presses = (0..LOOKS_PER_PRESS).cycle().map(|look| look == 0);
    wait_until(context, LOOK_EVERY, || {
        let (lab, node, press) = (lab.clone(), node.clone(), presses.next() == Some(true));
        hypervisor.call(move |it| {
            Ok(if domain::make_resizable(it, &lab, &node, size, press)? {
                Poll::Ready(())
            } else {
                Poll::Pending("waiting for the guest to shut down".to_owned())
            })
        })
    })
    .await
}
