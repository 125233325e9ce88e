//! Lab files for the rig's SSH hosts.

const METAL: &str = include_str!("../rig/labs/metal.toml");

/// What every lab in the rig needs: its key, versions, mirrors and settings.
pub fn plumbing() -> &'static str {
    &METAL[METAL.find("[ssh]").expect("metal.toml has [ssh]")..]
}

/// The block of node `hN` on host N.
pub fn node(host: u8, role: &str) -> String {
    format!("[node.h{host}]\nrole = \"{role}\"\nssh = \"root@10.77.0.{}\"\n", 10 + host)
}
