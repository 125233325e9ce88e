use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use plan::Fault;
use topology::{Lab, Name};

use super::facts::{self, Facts};
use super::libvirt::Libvirt;
use super::{domain, host};

const CONNECT_DEADLINE: Duration = Duration::from_secs(60);
const OBSERVE_DEADLINE: Duration = Duration::from_secs(120);

/// One connection to libvirt. Clones share it.
#[derive(Clone)]
pub struct Hypervisor {
    libvirt: Arc<dyn Libvirt>,
    local: bool,
}

impl Hypervisor {
    pub async fn connect(config: &topology::Hypervisor) -> Result<Self> {
        let uri = config.uri.clone();
        ensure!(!uri.contains(char::is_control), "the libvirt URI {uri:?} holds a control character");
        let opening = async { tokio::task::spawn_blocking(move || open(&uri)).await? };
        Ok(Self { libvirt: within(CONNECT_DEADLINE, opening).await?, local: is_local(&config.uri) })
    }

    pub async fn observe(&self, lab: &Lab) -> Result<Facts> {
        let (name, pool, local) = (lab.name.clone(), lab.hypervisor.pool.clone(), self.local);
        within(OBSERVE_DEADLINE, self.call(move |libvirt| facts::observe(libvirt, &name, &pool, local))).await
    }

    /// The VM's public host key, as an OpenSSH line.
    pub async fn host_key(&self, lab: &Name, node: &Name) -> Result<String> {
        let (lab, node) = (lab.clone(), node.clone());
        self.call(move |libvirt| Ok(domain::require(libvirt, &lab, &node)?.mark.remembers.host_key)).await
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Libvirt) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (libvirt, span) = (self.libvirt.clone(), tracing::Span::current());
        tokio::task::spawn_blocking(move || span.in_scope(|| work(&*libvirt))).await?
    }
}

async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = Fault::new(format!("libvirt gave no answer in {} s", deadline.as_secs()));
    tokio::time::timeout(deadline, work).await.map_err(|_| silent.hint("see `journalctl -u libvirtd -u virtqemud`"))?
}

/// A URI with no host is this machine's.
pub fn is_local(uri: &str) -> bool {
    uri.split_once("://").is_some_and(|(_, rest)| rest.starts_with('/'))
}

/// A refused socket has no error code of its own, so the message decides.
pub fn is_denial(message: &str) -> bool {
    ["Permission denied", "authentication", "access denied"].iter().any(|sign| message.contains(sign))
}

#[cfg(feature = "libvirt")]
fn open(uri: &str) -> Result<Arc<dyn Libvirt>> {
    match super::driver::Driver::open(uri) {
        Ok(driver) => Ok(Arc::new(driver)),
        Err(error) => {
            let hint = remedy(uri, &error.to_string());
            Err(error.context(Fault::new(format!("cannot connect to libvirt at {uri}")).hint(hint)))
        }
    }
}

#[cfg(not(feature = "libvirt"))]
fn open(_uri: &str) -> Result<Arc<dyn Libvirt>> {
    let hint = "build it with the Cargo feature `libvirt`, or declare only nodes that are reached over SSH";
    Err(Fault::new("this homelab was built without libvirt, so it cannot manage VMs").hint(hint).into())
}

#[cfg_attr(not(feature = "libvirt"), allow(dead_code))]
fn remedy(uri: &str, message: &str) -> String {
    let remedy = if is_denial(message) {
        "join the libvirt group: `sudo usermod -aG libvirt $USER`, then log in again".to_owned()
    } else {
        let install = host::install("libvirt-daemon-system", "libvirt");
        format!("install libvirt ({install}) and start it: `sudo systemctl enable --now libvirtd`")
    };
    if is_local(uri) { remedy } else { format!("check the URI and the login to its host; on that host, {remedy}") }
}
