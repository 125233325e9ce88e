use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Name;

/// The part that every ownership mark shares.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub lab: Name,
    /// Random, given when the lab is created.
    pub id: Name,
    /// The lab's file or folder, as an absolute path.
    pub file: PathBuf,
}
