//! One SSH connection for each machine, shared by observing and by every step.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::Result;
use provision::ssh::{Connection, Destination};
use serde::Serialize;
use tokio::sync::Mutex;
use topology::{Lab, Machine, Name, Node, SshTarget};

pub const PATIENCE: Duration = Duration::from_secs(8);

/// Which machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reach {
    Vm(Name),
    Ssh(SshTarget),
}

impl Reach {
    pub fn of(node: &Node) -> Self {
        match &node.machine {
            Machine::Vm { .. } => Self::Vm(node.name.clone()),
            Machine::Ssh { target, .. } => Self::Ssh(target.clone()),
        }
    }

    pub fn ssh(&self) -> Option<&SshTarget> {
        match self {
            Self::Vm(_) => None,
            Self::Ssh(target) => Some(target),
        }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vm(name) => write!(f, "VM {name}"),
            Self::Ssh(target) => target.fmt(f),
        }
    }
}

type Slot = Arc<Mutex<Option<Arc<Connection>>>>;

pub struct Hosts {
    identity_file: Option<PathBuf>,
    known_hosts: PathBuf,
    slots: std::sync::Mutex<BTreeMap<Reach, Slot>>,
}

impl Hosts {
    pub fn new(lab: &Lab, known_hosts: PathBuf) -> Self {
        Self { identity_file: lab.ssh.identity_file.clone(), known_hosts, slots: std::sync::Mutex::default() }
    }

    pub async fn host_destination(&self, target: &SshTarget) -> Result<Destination> {
        Destination::of_host(target, self.identity_file.as_deref(), &self.known_hosts).await
    }

    pub fn vm_destination(
        &self,
        address: Ipv4Addr,
        host_key: &str,
        credentials: Option<&bootstrap::Credentials>,
    ) -> Result<Destination> {
        let lab_key = credentials.map(|credentials| credentials.ssh_key.clone());
        Destination::of_vm(address, host_key, lab_key, self.identity_file.as_deref())
    }

    /// The open connection, or a new one. One that dropped is made again to the same host key.
    pub async fn connect(
        &self,
        reach: &Reach,
        patience: Duration,
        destination: impl Future<Output = Result<Destination>>,
    ) -> Result<Arc<Connection>> {
        let slot = self.slots().entry(reach.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        let destination = match &*slot {
            Some(connection) if !connection.is_closed() => return Ok(connection.clone()),
            Some(dropped) => dropped.destination.clone(),
            None => destination.await?,
        };
        Ok(slot.insert(Arc::new(Connection::open(&destination, patience).await?)).clone())
    }

    /// For a machine that was restarted or made anew.
    pub fn forget(&self, reach: &Reach) {
        self.slots().remove(reach);
    }

    fn slots(&self) -> std::sync::MutexGuard<'_, BTreeMap<Reach, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
