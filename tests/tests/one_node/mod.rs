//! A lab of one node.

use scenarios::{node, plumbing};

pub const HOST: u8 = 15;

/// `cluster` is more keys of `[cluster]`.
pub fn lab(cluster: &str, blocks: &str) -> String {
    format!(
        "[cluster]\ndistribution = 'kubeadm'\ntopology = 'k8s-single'\nversion = 'v1.33.4'\nbackend = 'ssh'\n{cluster}\n{}{}\n{blocks}",
        node(HOST, "control-plane"),
        plumbing()
    )
}
