//! What each kind of step does, as plain data, and the ids that other steps know them by.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use bootstrap::api::{Departure, Registration};
use bootstrap::{Member, Place};
use ipnet::Ipv4Net;
use provision::host::{Package, Part, Settings, Supply};
use provision::ssh::NewHostKey;
use provision::vm;
use serde::Serialize;
use topology::{Arch, Name, Size, Version};

use crate::BackupTarget;
use crate::hosts::Reach;

/// Opaque to the fronts.
#[derive(Debug, Clone, Serialize)]
pub struct Action(pub(crate) Work);

#[derive(Debug, Clone, Serialize)]
pub enum Work {
    Vm(vm::Action),
    App(addons::Action),
    Local(Local),
    Api(Api),
    /// On a declared node.
    Node(Reach, Box<Member>, Box<OnNode>),
    /// On any machine, declared or not.
    Host(Reach, OnHost),
}

/// On this machine.
#[derive(Debug, Clone, Serialize)]
pub enum Local {
    /// Makes the lab's keys unless it has some, and stores them.
    SaveCredentials {
        lab_id: Option<Name>,
    },
    WriteKubeconfig {
        server: String,
    },
    ForgetCredentials,
    RecordHostKey(NewHostKey),
    Download(Supply),
    Pull {
        image: String,
        arch: Arch,
    },
}

#[derive(Debug, Clone, Serialize)]
pub enum Api {
    Await,
    AwaitDns,
    AwaitNode {
        node: Name,
        restarted: bool,
    },
    Register {
        node: Name,
        registration: Registration,
    },
    /// `may_lose` is the data that the plan showed. Finding more stops the step.
    Drain {
        node: Name,
        departure: Departure,
        may_lose: BTreeSet<String>,
    },
    Uncordon {
        node: Name,
    },
    DeleteNode {
        node: Name,
    },
}

#[derive(Debug, Clone, Serialize)]
pub enum OnNode {
    /// Writes the mark. A new VM is awaited and checked first.
    Claim {
        place: Place,
        new_vm: Option<Size>,
    },
    InstallPackages(Vec<Package>),
    Install(Part),
    ListImages,
    ImportImages,
    LoadBackup {
        snapshot_sha256: String,
    },
    Init,
    FinishInit,
    Join,
    Reconfigure,
    ReconfigureProxy,
    /// `settings` are those that the node has, and keeps.
    Upgrade {
        leads: bool,
        settings: Settings,
    },
    RenewCertificates,
    Fit {
        size: Size,
        rebooted: bool,
    },
    AwaitServices,
}

#[derive(Debug, Clone, Serialize)]
pub enum OnHost {
    /// Waits for a VM that was started or resumed, and puts its clock right.
    AwaitSsh,
    CheckQuorumWithout {
        node: Name,
    },
    /// `living` is the node's own machine, if that answers. It is told first.
    RemoveFromEtcd {
        node: Name,
        living: Option<Reach>,
        address: Ipv4Addr,
    },
    Reset,
    DeleteVolumes,
    Backup(Box<TakeBackup>),
}

#[derive(Debug, Clone, Serialize)]
pub struct TakeBackup {
    pub target: BackupTarget,
    /// Those of the control plane that it is taken from.
    pub version: Version,
    pub place: Place,
    pub pod_ranges: BTreeMap<Name, Ipv4Net>,
}

pub mod ids {
    use plan::StepId;
    use topology::{Arch, Name};

    macro_rules! ids {
        (for the lab: $($single:ident = $id:literal),*; for a node: $($name:ident = $verb:literal),*) => {
            $(pub fn $single() -> StepId { StepId::new($id) })*
            $(pub fn $name(node: &Name) -> StepId { StepId::of($verb, node) })*
        };
    }

    ids! {
        for the lab: credentials = "credentials", kubeconfig = "kubeconfig", image_list = "image-list", init = "init",
            finish_init = "finish-init", api = "api", dns = "dns", proxy = "kube-proxy", backup = "backup",
            load_backup = "load-backup", apps = "apps";
        for a node: host_key = "host-key", wake = "wake", claim = "claim", packages = "packages", images = "images",
            register = "register", join = "join", ready = "ready", services = "services", quorum = "quorum",
            upgrade = "upgrade", configure = "configure", renew = "renew", drain = "drain", fit = "fit",
            uncordon = "uncordon", leave_etcd = "leave-etcd", reset = "reset", delete_node = "delete-node",
            routes = "routes", volumes = "volumes"
    }

    pub fn part(part: &str, node: &Name) -> StepId {
        StepId::of(part, node)
    }

    pub fn download(name: &str) -> StepId {
        StepId::of("download", name)
    }

    pub fn pull(image: &str, arch: Arch) -> StepId {
        download(&format!("{}-{arch}", image.rsplit('/').next().unwrap_or(image)))
    }
}
