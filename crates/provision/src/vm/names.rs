//! What things are called in libvirt. A volume has no metadata, so its name is its mark.

use std::fmt;

use anyhow::Result;
use serde::Serialize;
use topology::Name;

use super::mark::{VERSION, require_known};

pub fn domain(lab: &Name, node: &Name) -> String {
    format!("{lab}-{node}")
}

pub fn network(lab: &Name) -> String {
    format!("homelab-{lab}")
}

/// One of a lab's volumes. Dots part the fields of its name, since no [`Name`] holds one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Volume {
    Root(Name),
    Seed(Name),
    /// Empty. Keeps the base of this digest from another lab's `down` while no disk refers to it yet.
    Claim(String),
}

impl Volume {
    pub fn name(&self, lab: &Name) -> String {
        match self {
            Self::Root(node) => format!("homelab.v{VERSION}.{lab}.{node}.root.qcow2"),
            Self::Seed(node) => format!("homelab.v{VERSION}.{lab}.{node}.seed.img"),
            Self::Claim(digest) => format!("homelab.v{VERSION}.{lab}.{digest}.claim"),
        }
    }

    /// `None` for a volume that is not this lab's.
    pub fn parse(name: &str, lab: &Name) -> Result<Option<Self>> {
        let fields: Vec<_> = name.split('.').collect();
        let ["homelab", version, owner, rest @ ..] = fields.as_slice() else { return Ok(None) };
        let version = version.strip_prefix('v').and_then(|number| number.parse().ok());
        let Some(version) = version.filter(|_| *owner == lab.as_str()) else { return Ok(None) };
        require_known(version, &format!("volume {name}"))?;
        Ok(match rest {
            [node, "root", "qcow2"] => node.parse().ok().map(Self::Root),
            [node, "seed", "img"] => node.parse().ok().map(Self::Seed),
            [digest, "claim"] if is_digest(digest) => Some(Self::Claim((*digest).to_owned())),
            _ => None,
        })
    }
}

/// An OS image that every lab in the pool shares. It displays as its volume's name.
pub struct Base<'a> {
    pub digest: &'a str,
}

impl<'a> Base<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let digest = name.strip_prefix(&format!("homelab-base.v{VERSION}."))?.strip_suffix(".qcow2")?;
        is_digest(digest).then_some(Self { digest })
    }

    /// An empty volume, made after the last byte. It stands in for the rename that libvirt lacks.
    pub fn seal(&self) -> String {
        format!("homelab-base.v{VERSION}.{}.complete", self.digest)
    }

    pub fn is_claimed_by(&self, volume: &str) -> bool {
        volume.ends_with(&format!(".{}.claim", self.digest))
    }
}

impl fmt::Display for Base<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "homelab-base.v{VERSION}.{}.qcow2", self.digest)
    }
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
