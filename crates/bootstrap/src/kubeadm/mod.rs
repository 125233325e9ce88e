//! Upstream Kubernetes, set up by kubeadm on containerd.

mod config;
mod etcd;
mod keys;
mod parts;

use std::net::Ipv4Addr;

use anyhow::Result;
use artifacts::Image;
use async_trait::async_trait;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::Api;
use provision::host::{self, Entry, Package, Probe, Settings};
use provision::ssh::{Connection, Script};
use secrecy::ExposeSecret;
use topology::{Lab, Name, Owner, Role, Version};

use crate::{Blueprint, Credentials, Distribution, Member, NodePart, SNAPSHOT_FILE, Site, api, network};

/// Folders that hold only what the lab put there: preflight refuses a host on which one has a file.
const FOLDERS: [&str; 7] = [
    "/etc/cni/net.d",
    "/etc/containerd",
    "/etc/kubernetes",
    "/opt/cni/bin",
    "/var/lib/containerd",
    "/var/lib/etcd",
    "/var/lib/kubelet",
];
const SCRATCH_FOLDERS: [&str; 5] =
    ["/etc/homelab", "/run/cni-ipam", "/run/containerd", "/var/log/containers", "/var/log/pods"];
const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";
const CONTROL_PLANE_IMAGES: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

macro_rules! script {
    ($purpose:expr, $file:literal) => {
        Script::new(
            $purpose,
            concat!(
                include_str!("../../files/pod-namespaces.sh"),
                include_str!("../../files/kubeadm/functions.sh"),
                include_str!(concat!("../../files/kubeadm/", $file))
            ),
        )
    };
}
use script;

pub struct Kubeadm;

#[async_trait]
impl Distribution for Kubeadm {
    fn probe(&self) -> Probe {
        Probe {
            commands: Vec::new(),
            paths: FOLDERS.into_iter().chain(parts::FOREIGN_FILES).collect(),
            units: vec!["containerd.service", "kubelet.service"],
            // The control plane's certificates are renewed together, so one stands for all.
            certificates: vec![
                CA_FILE,
                "/etc/kubernetes/pki/apiserver-kubelet-client.crt",
                "/var/lib/kubelet/pki/kubelet-client-current.pem",
            ],
        }
    }

    fn ca_file(&self) -> &'static str {
        CA_FILE
    }

    fn admin_group(&self) -> &'static str {
        "kubeadm:cluster-admins"
    }

    fn packages(&self, lab: &Lab) -> Vec<Package> {
        let conntrack = (lab.cluster.version < Version::new(1, 32, 0)).then_some(Package::CONNTRACK);
        [Package::IPTABLES, Package::TAR].into_iter().chain(conntrack).collect()
    }

    fn parts(&self, blueprint: &Blueprint, member: &Member) -> Result<Vec<NodePart>> {
        parts::all(blueprint, member)
    }

    fn image_parts(&self) -> Option<(&'static str, &'static str)> {
        Some((parts::KUBEADM, parts::RUNTIME))
    }

    fn expected_images(&self, lab: &Lab) -> Vec<String> {
        let components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
        let mut images = components.map(|name| format!("registry.k8s.io/{name}:v{}", lab.cluster.version)).to_vec();
        images.push(format!("registry.k8s.io/coredns/coredns:{}", lab.versions.coredns));
        images.push(format!(
            "registry.k8s.io/etcd:{}",
            config::etcd_tag(lab).unwrap_or_else(|| lab.versions.etcd.clone())
        ));
        images.push(parts::sandbox_image(lab));
        images
    }

    fn runs_on(&self, image: &str, role: Role) -> bool {
        role == Role::ControlPlane || !CONTROL_PLANE_IMAGES.iter().any(|name| image.contains(&format!("/{name}:")))
    }

    fn control_plane_settings(&self, blueprint: &Blueprint) -> Settings {
        config::control_plane_settings(blueprint)
    }

    fn proxy_settings(&self, blueprint: &Blueprint) -> Settings {
        // Its pods have a copy of /etc/hosts from when they started.
        let mut settings = crate::parts::flatten("kube_proxy", &blueprint.lab.settings.kube_proxy);
        settings.insert("API address".to_owned(), blueprint.api_address.to_string());
        settings
    }

    async fn required_images(&self, site: Site<'_>) -> Result<Vec<String>> {
        let lab = &site.blueprint.lab;
        let listed =
            site.host.run(script!("list kubeadm's images", "images.sh").with("config", config::init(site)?)).await?;
        let mut images: Vec<_> =
            listed.split_whitespace().map(str::to_owned).chain([parts::sandbox_image(lab)]).collect();
        images.sort();
        images.dedup();
        Ok(images)
    }

    async fn import_images(&self, site: Site<'_>, images: &[Image]) -> Result<()> {
        let entries =
            artifacts::archive(images).into_iter().map(|(path, content)| Entry { path, mode: 0o644, content });
        let script = Script::new("import images", "ctr -n k8s.io images import - >&2");
        site.host.feed(script, host::tar_stream(entries.collect(), site.context)).await.map(drop)
    }

    async fn init(&self, site: Site<'_>) -> Result<()> {
        let script = keys::give(script!("found the cluster", "init.sh"), site.credentials)?;
        site.host.run(script.with("config", config::init(site)?)).await.map(drop)
    }

    async fn accepts_joins(&self, client: &kube::Client) -> Result<bool> {
        // The last thing that the bootstrap-token phase makes.
        let bindings = Api::<RoleBinding>::namespaced(client.clone(), "kube-public");
        Ok(bindings.get_metadata_opt("kubeadm:bootstrap-signer-clusterinfo").await?.is_some())
    }

    async fn join(&self, site: Site<'_>, client: &kube::Client) -> Result<()> {
        let token = api::JoinToken::create(client, "system:bootstrappers:kubeadm:default-node-token").await?;
        let script = script!("join the cluster", "join.sh")
            .with("role", site.member.role)
            .with("discovery", config::discovery(site))
            .with("config", config::join(site, &token.secret)?);
        let script = match site.member.role {
            Role::ControlPlane => keys::give(script, site.credentials)?,
            Role::Worker => script,
        };
        site.host.run(script).await?;
        token.revoke(client).await
    }

    async fn reconfigure(&self, site: Site<'_>) -> Result<()> {
        let script = script!("apply the control plane's settings", "reconfigure.sh");
        site.host.run(script.with("node", &site.member.name).with("config", config::init(site)?)).await.map(drop)
    }

    async fn reconfigure_proxy(&self, site: Site<'_>, client: &kube::Client) -> Result<()> {
        let script = script!("apply kube-proxy's settings", "proxy.sh");
        site.host.run(script.with("config", config::init(site)?)).await?;
        Api::<DaemonSet>::namespaced(client.clone(), "kube-system").restart("kube-proxy").await?;
        api::await_daemon_set(client, "kube-proxy", site.context).await
    }

    async fn upgrade(&self, site: Site<'_>, leads: bool) -> Result<()> {
        let lab = &site.blueprint.lab;
        let script = script!("upgrade the node", "upgrade.sh")
            .with("leads", leads)
            .with("version", format!("v{}", lab.cluster.version))
            .with("ignored", lab.settings.kubeadm.ignore_preflight_errors.join(","));
        site.host.run(script).await.map(drop)
    }

    async fn renew_certificates(&self, site: Site<'_>) -> Result<()> {
        // A kubelet renews its own certificate only while that is still valid.
        let kubelet = site.credentials.ca.client(&format!("system:node:{}", site.member.name), "system:nodes", 365)?;
        let script = script!("renew the certificates", "renew.sh")
            .with("node", &site.member.name)
            .with("role", site.member.role)
            .with("config", config::init(site)?)
            .with("kubelet_pem", format!("{}{}", kubelet.certificate, kubelet.key.expose_secret()));
        site.host.run(script).await.map(drop)
    }

    async fn restart_agent(&self, host: &Connection) -> Result<()> {
        host.run(Script::new("restart the kubelet", "systemctl try-restart kubelet.service")).await.map(drop)
    }

    async fn check_quorum_without(&self, host: &Connection, node: &Name) -> Result<()> {
        etcd::members(host).await?.check_quorum_without(node)
    }

    async fn remove_from_etcd(&self, host: &Connection, node: &Name, address: Ipv4Addr) -> Result<()> {
        etcd::remove(host, node, address).await
    }

    async fn save_snapshot(&self, host: &Connection) -> Result<()> {
        host.run(script!("save a snapshot of etcd", "snapshot-save.sh").with("snapshot", SNAPSHOT_FILE)).await.map(drop)
    }

    async fn load_snapshot(&self, site: Site<'_>) -> Result<()> {
        let script = keys::give(script!("load the snapshot of etcd", "snapshot-load.sh"), site.credentials)?
            .with("snapshot", SNAPSHOT_FILE)
            .with("node", &site.member.name)
            .with("address", site.member.address)
            .with("config", config::init(site)?);
        site.host.run(script).await.map(drop)
    }

    async fn reset(&self, host: &Connection) -> Result<()> {
        host.run(script!("stop the node's pods", "stop.sh")).await?;
        network::undo(host).await?;
        host::clean(host, &[FOLDERS.as_slice(), &SCRATCH_FOLDERS].concat()).await
    }

    async fn recover_credentials(&self, control_plane: &Connection, owner: Owner) -> Result<Credentials> {
        crate::keys::take(control_plane, script!("read the cluster's keys", "read-keys.sh"), owner).await
    }
}
