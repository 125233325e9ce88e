use anyhow::Result;
use provision::vm::Snapshot;

use crate::Session;

impl Session {
    /// Oldest first, the incomplete ones too.
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(self.observe_hypervisor().await?.hypervisor.map(|hypervisor| hypervisor.snapshots()).unwrap_or_default())
    }
}
