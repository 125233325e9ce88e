use serde::Serialize;

/// Something from the host's own package manager, known to be there by its command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Package {
    pub command: &'static str,
    pub apt: &'static str,
    pub dnf: &'static str,
}

impl Package {
    pub const CONNTRACK: Self = Self { command: "conntrack", apt: "conntrack", dnf: "conntrack-tools" };
    pub const CURL: Self = Self { command: "curl", apt: "curl", dnf: "curl" };
    pub const IPTABLES: Self = Self { command: "iptables", apt: "iptables", dnf: "iptables-nft" };
    pub const ISCSI: Self = Self { command: "iscsiadm", apt: "open-iscsi", dnf: "iscsi-initiator-utils" };
    pub const KEEPALIVED: Self = Self { command: "keepalived", apt: "keepalived", dnf: "keepalived" };
    pub const NFS_CLIENT: Self = Self { command: "mount.nfs", apt: "nfs-common", dnf: "nfs-utils" };
    pub const TAR: Self = Self { command: "tar", apt: "tar", dnf: "tar" };
}
