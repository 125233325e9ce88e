//! A lab of one node, for the tests that need only an API server.

pub const HOST: u8 = 8;

/// `cluster` is more keys of `[cluster]`. The plumbing is that of the rig's own lab.
pub fn lab(cluster: &str, blocks: &str) -> String {
    let (_, plumbing) = include_str!("../../rig/labs/metal.toml").split_once("[ssh]").expect("the rig's lab has [ssh]");
    format!(
        "[cluster]\ndistribution = 'kubeadm'\ntopology = 'k8s-single'\nversion = 'v1.33.4'\nbackend = 'ssh'\n{cluster}\n\
         [node.h{HOST}]\nrole = 'control-plane'\nssh = 'root@10.77.0.1{HOST}'\n[ssh]{plumbing}\n{blocks}"
    )
}
