//! Generated values, into and out of a backup.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Secrets;

impl Secrets {
    pub fn generated(&self) -> Result<BTreeMap<String, String>> {
        self.0.store.read()
    }

    /// A value that is here already stays: it is the newer one, and a database outside the cluster may want it.
    pub fn keep_generated(&self, values: &BTreeMap<String, String>) -> Result<()> {
        values.iter().try_for_each(|(key, value)| self.0.store.insert_if_new(key, || value.as_str().into()))
    }
}
