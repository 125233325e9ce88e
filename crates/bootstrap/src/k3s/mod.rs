//! k3s, with embedded etcd.

mod config;
mod etcd;
mod identity;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use artifacts::Image;
use async_trait::async_trait;
use identity::Entrance;
use plan::Fault;
use provision::host::{self, Facts, Package, Probe, Settings};
use provision::ssh::{Connection, Script};
use topology::{Lab, Name, Node, Owner, Role, Version};

use crate::{Blueprint, Credentials, Distribution, Member, NodePart, SNAPSHOT_FILE, Site, keys, network};

const UNIT: &str = "k3s.service";
/// Folders that hold only what the lab put there: preflight refuses a host on which one has a file.
/// `storage`, beside `agent` and `server`, is where k3s's local volumes are by default, so it is not among them.
const FOLDERS: [&str; 8] = [
    "/etc/cni/net.d",
    "/etc/rancher/k3s",
    "/etc/rancher/node",
    "/opt/cni/bin",
    "/var/lib/kubelet",
    "/var/lib/rancher/k3s/agent",
    "/var/lib/rancher/k3s/data",
    "/var/lib/rancher/k3s/server",
];
const SCRATCH_FOLDERS: [&str; 7] = [
    "/etc/homelab",
    "/run/cni-ipam",
    "/run/flannel",
    "/run/k3s",
    "/var/lib/cni/networks/cbr0",
    "/var/log/containers",
    "/var/log/pods",
];
/// Where the parts write outside the lab's own folders, and where a kubelet of another kind would be.
const FOREIGN_FILES: [&str; 5] = [
    "/etc/systemd/system/k3s-agent.service",
    "/etc/systemd/system/k3s.service",
    "/usr/bin/kubelet",
    "/usr/local/bin/k3s",
    "/usr/local/bin/kubelet",
];
const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
const CA_FILE: &str = "/var/lib/rancher/k3s/server/tls/server-ca.crt";
const ETCD_DATA: &str = "/var/lib/rancher/k3s/server/db/etcd/member";

macro_rules! with_functions {
    ($file:literal) => {
        concat!(
            include_str!("../../files/pod-namespaces.sh"),
            include_str!("../../files/k3s/functions.sh"),
            include_str!(concat!("../../files/k3s/", $file))
        )
    };
}
macro_rules! script {
    ($purpose:expr, $file:literal) => {
        Script::new($purpose, $crate::k3s::with_functions!($file))
    };
}
use {script, with_functions};

pub struct K3s;

#[async_trait]
impl Distribution for K3s {
    fn probe(&self) -> Probe {
        Probe {
            commands: Vec::new(),
            paths: FOLDERS.into_iter().chain(FOREIGN_FILES).chain([ETCD_DATA]).collect(),
            units: vec![UNIT],
            // A server's certificates are renewed together, so one stands for all.
            certificates: vec![
                CA_FILE,
                "/var/lib/rancher/k3s/server/tls/client-kube-apiserver.crt",
                "/var/lib/rancher/k3s/agent/client-kubelet.crt",
            ],
        }
    }

    fn ca_file(&self) -> &'static str {
        CA_FILE
    }

    fn admin_group(&self) -> &'static str {
        "system:masters"
    }

    fn packages(&self, _: &Lab) -> Vec<Package> {
        vec![Package::CURL, Package::IPTABLES, Package::TAR]
    }

    fn parts(&self, blueprint: &Blueprint, member: &Member) -> Result<Vec<NodePart>> {
        parts::all(blueprint, member)
    }

    /// A server gives its role's label this value at each start, and k3s selects by it.
    fn labels(&self, node: &Node) -> BTreeMap<String, String> {
        let role = (node.role == Role::ControlPlane).then(|| (CONTROL_PLANE_LABEL.to_owned(), "true".to_owned()));
        node.labels.clone().into_iter().chain(role).collect()
    }

    fn holds_etcd(&self, control_plane: &Facts) -> bool {
        control_plane.paths.contains(ETCD_DATA)
    }

    // One program runs everything, so its images and all its settings are among the parts.

    fn image_parts(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    fn expected_images(&self, _: &Lab) -> Vec<String> {
        Vec::new()
    }

    fn runs_on(&self, _: &str, _: Role) -> bool {
        true
    }

    fn control_plane_settings(&self, _: &Blueprint) -> Settings {
        Settings::new()
    }

    fn proxy_settings(&self, _: &Blueprint) -> Settings {
        Settings::new()
    }

    async fn required_images(&self, _: Site<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn import_images(&self, _: Site<'_>, _: &[Image]) -> Result<()> {
        Ok(())
    }

    async fn reconfigure(&self, site: Site<'_>) -> Result<()> {
        self.restart_agent(site.host).await
    }

    async fn reconfigure_proxy(&self, _: Site<'_>, _: &kube::Client) -> Result<()> {
        Ok(())
    }

    /// The new program upgrades the node when it starts, which is after the drain. A run that ended before that
    /// leaves the node behind its record, and must not let it skip a minor version.
    async fn upgrade(&self, site: Site<'_>, _: bool) -> Result<()> {
        let printed = site.host.run(Script::new("read k3s's version", "k3s --version")).await?;
        let installed = printed.split_whitespace().find_map(|word| word.split_once('+')?.0.parse::<Version>().ok());
        let installed = installed.context("`k3s --version` names no release")?;
        if site.blueprint.lab.cluster.version.minor > installed.minor.saturating_add(1) {
            let hint = "set `version` back by one minor version, and run `homelab up` to finish that upgrade";
            bail!(Fault::new(format!("{} still has k3s v{installed}", site.member.name)).hint(hint));
        }
        Ok(())
    }

    async fn init(&self, site: Site<'_>) -> Result<()> {
        site.host.run(identity::give(script!("found the cluster", "init.sh"), site, Entrance::Found)).await.map(drop)
    }

    async fn accepts_joins(&self, client: &kube::Client) -> Result<bool> {
        Ok(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await? == "ok")
    }

    async fn join(&self, site: Site<'_>, _: &kube::Client) -> Result<()> {
        site.host.run(identity::give(script!("join the cluster", "join.sh"), site, Entrance::Join)).await.map(drop)
    }

    async fn renew_certificates(&self, site: Site<'_>) -> Result<()> {
        site.host.run(script!("renew the certificates", "renew.sh").with("role", site.member.role)).await.map(drop)
    }

    async fn restart_agent(&self, host: &Connection) -> Result<()> {
        host.run(script!("restart k3s", "restart.sh")).await.map(drop)
    }

    async fn check_quorum_without(&self, host: &Connection, node: &Name) -> Result<()> {
        etcd::members(host).await?.map_or(Ok(()), |members| members.check_quorum_without(node))
    }

    async fn remove_from_etcd(&self, host: &Connection, node: &Name, address: Ipv4Addr) -> Result<()> {
        etcd::remove(host, node, address).await
    }

    async fn etcd_version(&self, host: &Connection) -> Result<Option<Version>> {
        etcd::version(host).await
    }

    async fn save_snapshot(&self, host: &Connection) -> Result<()> {
        host.run(script!("save a snapshot of etcd", "snapshot-save.sh").with("snapshot", SNAPSHOT_FILE)).await.map(drop)
    }

    async fn load_snapshot(&self, site: Site<'_>) -> Result<()> {
        let script = script!("load the snapshot of etcd", "snapshot-load.sh").with("snapshot", SNAPSHOT_FILE);
        site.host.run(identity::give(script, site, Entrance::Found)).await.map(drop)
    }

    async fn reset(&self, host: &Connection) -> Result<()> {
        host.run(script!("stop the node's pods", "stop.sh")).await?;
        network::undo(host).await?;
        host::clean(host, &[FOLDERS.as_slice(), &SCRATCH_FOLDERS].concat()).await
    }

    async fn recover_credentials(&self, control_plane: &Connection, owner: Owner) -> Result<Credentials> {
        keys::take(control_plane, script!("read the cluster's keys", "read-keys.sh"), owner).await
    }
}
