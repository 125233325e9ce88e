use clap::{Args, Parser, Subcommand, ValueEnum};
use reconcile::Request;
use topology::{Name, Topology};

/// Kubernetes labs on libvirt VMs and SSH hosts, from one short TOML file.
#[derive(Parser)]
#[command(name = "homelab", version, after_help = "Start with `homelab init acme`, then `homelab up acme`.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a short lab file to start from
    Init {
        /// The lab's name
        name: Name,
        #[arg(long, value_enum, default_value = "k8s-multi")]
        topology: TopologyArg,
    },
    /// Check a lab file, without contacting anything
    Validate(LabArg),
    /// Show what `up` would do, and change nothing
    Plan(PlanArgs),
    /// Make the machines, the cluster and its apps match the lab file
    Up(UpArgs),
    /// Remove what the lab owns, and nothing else
    Down(DownArgs),
    /// Suspend all of a lab's VMs to disk, until `start` or `up`
    Stop(crate::commands::PowerArgs),
    /// Resume a lab's VMs, put their clocks right, and wait for the cluster
    Start(crate::commands::PowerArgs),
    /// Save all of a lab's VMs at one moment, and go back to it later
    #[command(subcommand)]
    Snapshot(crate::commands::SnapshotCommand),
    /// Show how a lab's nodes are doing; exits 1 unless all is ready
    Status {
        #[command(flatten)]
        lab: LabArg,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the labs that can be found, and those that are up
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the lab's kubeconfig
    Kubeconfig {
        #[command(flatten)]
        lab: LabArg,
        /// Add it as a context to your own kubeconfig instead
        #[arg(long)]
        merge: bool,
    },
    /// Open a shell on a node, or run a command there
    #[command(override_usage = "homelab ssh [LAB] NODE [-- COMMAND...]")]
    Ssh {
        /// The lab and the node, or only the node where there is just one lab
        #[arg(value_name = "[LAB] NODE", num_args = 1..=2, required = true)]
        names: Vec<String>,
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Write the lab's objects as files, for kubectl, Helm, Kustomize or Argo CD
    Render(crate::commands::RenderArgs),
    /// Save etcd, the lab's keys and its generated secrets to a private file; volume contents are not in it
    Backup(crate::commands::BackupArgs),
    /// Rebuild the cluster from a backup, also on blank machines
    #[command(override_usage = "homelab restore [OPTIONS] [LAB] FILE")]
    Restore(crate::commands::RestoreArgs),
    /// Show or rotate a lab's secrets
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Say what this machine and a lab's hosts lack, and how to fix it
    Doctor {
        /// A lab's name or path; without one, checks that this machine can run VMs
        lab: Option<String>,
    },
    /// Print the JSON Schema of lab files
    Schema,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Print a secret's value
    #[command(override_usage = "homelab secret show [LAB] KEY")]
    Show(SecretArgs),
    /// Replace a generated value; the next `up` applies it
    #[command(override_usage = "homelab secret rotate [LAB] KEY")]
    Rotate(SecretArgs),
}

#[derive(Args)]
pub struct SecretArgs {
    /// The lab, and a key such as secret.db.password
    #[arg(value_name = "[LAB] KEY", num_args = 1..=2, required = true)]
    pub names: Vec<String>,
}

#[derive(Args)]
pub struct LabArg {
    /// A name (looked up in ./inventory, here and in ~/.config/homelab) or a path; optional where there is just one
    pub lab: Option<String>,
}

/// What `plan` and `up` share, so that one shows what the other does.
#[derive(Args)]
pub struct Scope {
    /// Only this block, such as workload.web, and what it needs
    #[arg(long, value_name = "BLOCK")]
    only: Vec<String>,
    /// Rebuild this node, and accept its host key if that has changed
    #[arg(long, value_name = "NODE", conflicts_with = "only")]
    replace: Vec<Name>,
    /// Allow steps that lose data, and also delete the claims, namespaces and CRDs that the file no longer declares
    #[arg(long)]
    pub allow_destroy: bool,
    /// Take over a lab of this name that another file made, as after moving the file
    #[arg(long)]
    adopt: bool,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub lab: LabArg,
    #[command(flatten)]
    pub scope: Scope,
    /// Plan as if nothing existed, without contacting anything
    #[arg(long)]
    pub offline: bool,
    /// Exit 3 if anything is pending
    #[arg(long)]
    pub check: bool,
    /// Print the steps as a graph
    #[arg(long, value_enum, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "dot")]
    pub graph: Option<GraphArg>,
    /// Print JSON
    #[arg(long, conflicts_with = "graph")]
    pub json: bool,
}

#[derive(Args)]
pub struct UpArgs {
    #[command(flatten)]
    pub lab: LabArg,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub run: RunArgs,
    /// Apply only the plan with this hash, without asking
    #[arg(long = "plan", value_name = "HASH")]
    pub hash: Option<String>,
}

#[derive(Args)]
pub struct DownArgs {
    #[command(flatten)]
    pub lab: LabArg,
    #[command(flatten)]
    pub run: RunArgs,
    /// Also delete the volume folders on SSH hosts
    #[arg(long)]
    pub allow_destroy: bool,
    /// Take down a lab of this name that another file made, as after moving the file
    #[arg(long)]
    pub adopt: bool,
}

#[derive(Args)]
pub struct RunArgs {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Print the plan and each event as a line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GraphArg {
    Dot,
    Mermaid,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TopologyArg {
    /// One node, which also runs pods
    #[value(name = "k8s-single")]
    Single,
    /// One control plane, and workers
    #[value(name = "k8s-multi")]
    Multi,
    /// Three control planes behind a virtual IP, and workers
    #[value(name = "k8s-ha")]
    Ha,
}

impl From<TopologyArg> for Topology {
    fn from(topology: TopologyArg) -> Self {
        match topology {
            TopologyArg::Single => Self::Single,
            TopologyArg::Multi => Self::Multi,
            TopologyArg::Ha => Self::Ha,
        }
    }
}

impl Scope {
    pub fn request(&self) -> Request {
        Request {
            adopt: self.adopt,
            destroy_data: self.allow_destroy,
            only: self.only.iter().cloned().collect(),
            replace: self.replace.iter().cloned().collect(),
            ..Request::default()
        }
    }
}

/// `[LAB] THING`, which clap cannot take apart, since the optional one comes first.
pub fn lab_and(names: &[String]) -> (Option<&str>, &str) {
    match names {
        [lab, thing] => (Some(lab), thing),
        names => (None, names.first().map_or("", String::as_str)),
    }
}
