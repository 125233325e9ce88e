//! SSH hosts and a cluster that exist only as facts, and change as the steps of a plan would change them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use bootstrap::{Credentials, Mark, Membership, api, kubeconfig};
use k8s_openapi::api::core::v1::Node;
use plan::{Draft, Fact, Step};
use provision::host::{self, Cgroups, Interface, Settings};
use secrecy::ExposeSecret;
use serde_json::json;
use topology::{Lab, Name, Role};

use crate::action::{Api, Local, OnHost, OnNode, Work};
use crate::facts::{Cluster, Facts, Host, Keys};
use crate::hosts::Reach;
use crate::{Action, Proposal, Request, planner};

#[derive(Clone)]
pub struct World {
    folder: Arc<tempfile::TempDir>,
    pub facts: Facts,
    nodes: BTreeMap<Name, Node>,
}

/// Node `hN` is on the host at 192.0.2.N. `cluster` is more keys of `[cluster]`.
pub fn file(control_planes: &[u8], workers: &[u8], cluster: &str) -> String {
    let topology = if control_planes.len() > 1 { "'k8s-ha'\nvip = '192.0.2.100'" } else { "'k8s-multi'" };
    let roles = control_planes.iter().map(|n| (n, "control-plane")).chain(workers.iter().map(|n| (n, "worker")));
    let nodes: String =
        roles.map(|(n, role)| format!("[node.h{n}]\nrole = '{role}'\nssh = 'root@192.0.2.{n}'\n")).collect();
    format!(
        "[cluster]\ndistribution = 'kubeadm'\nversion = 'v1.33.4'\nbackend = 'ssh'\ntopology = {topology}\n{cluster}\n{nodes}"
    )
}

pub fn reach(host: u8) -> Reach {
    Reach::Ssh(format!("root@192.0.2.{host}").parse().unwrap())
}

fn blank(number: u8) -> Host {
    let mut facts = host::Facts::default();
    (facts.kernel, facts.processor, facts.machine_id) = ("Linux".into(), "x86_64".into(), number.to_string());
    (facts.cpus, facts.memory_mib, facts.free_mib) = (4, 8192, 100_000);
    (facts.systemd, facts.cgroups, facts.default_route) = (true, Some(Cgroups::V2), Some("eth0".into()));
    let address = format!("192.0.2.{number}");
    facts.interfaces = vec![Interface { name: "eth0".into(), address: format!("{address}/24").parse().unwrap() }];
    facts.commands = ["apt-get", "iptables", "tar"].map(String::from).into();
    Host::new(facts, address.clone(), address.parse().unwrap(), None).unwrap()
}

impl World {
    /// Nine blank hosts.
    pub fn new() -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let mut facts = Facts::offline(&load(&folder, &file(&[1], &[], "")).unwrap());
        facts.hosts = (1..10).map(|number| (reach(number), Ok(blank(number)))).collect();
        Self { folder, facts, nodes: BTreeMap::new() }
    }

    pub fn with(text: &str) -> Self {
        let mut world = Self::new();
        world.apply(&world.plan(text).unwrap(), usize::MAX);
        world
    }

    pub fn wipe(&mut self, host: u8) {
        self.facts.hosts.insert(reach(host), Ok(blank(host)));
    }

    pub fn cut_off(&mut self, host: u8) {
        self.facts.hosts.insert(reach(host), Err("no answer".into()));
    }

    pub fn lab(&self, text: &str) -> Result<Arc<Lab>> {
        load(&self.folder, text).map(Arc::new)
    }

    pub fn plan(&self, text: &str) -> Result<Proposal> {
        self.plan_for(text, &Request::default())
    }

    pub fn plan_for(&self, text: &str, request: &Request) -> Result<Proposal> {
        let lab = self.lab(text)?;
        // As in observing, a host is seen only if the file or a Node leads to it.
        let mut facts = self.facts.clone();
        let known: Vec<_> =
            lab.nodes.values().map(Reach::of).chain(facts.registered().map(|(_, reach)| reach)).collect();
        facts.hosts.retain(|reach, _| known.contains(reach));
        let logins: Vec<_> = lab.registries.values().filter_map(|registry| registry.login.as_ref()).collect();
        facts.registry_logins = (!logins.is_empty()).then(|| json!(logins).to_string().into());
        planner::up(&lab, bootstrap::distribution(lab.cluster.distribution), &facts, Draft::default(), request)
    }

    /// Takes the first `count` steps, as a run that is then killed would.
    pub fn apply(&mut self, proposal: &Proposal, count: usize) {
        proposal.plan.steps().iter().take(count).for_each(|step| self.take(step, proposal));
        if let Fact::Present(cluster) = &mut self.facts.cluster {
            cluster.api.nodes = self.nodes.iter().map(|(name, node)| (name.clone(), node.clone().into())).collect();
        }
    }

    fn take(&mut self, step: &Step<Action>, proposal: &Proposal) {
        let (blueprint, server) = proposal.setting.cluster().unwrap();
        let (lab, distribution) = (&blueprint.lab, bootstrap::distribution(blueprint.lab.cluster.distribution));
        match &step.action.0 {
            Work::Local(Local::SaveCredentials { .. }) => {
                self.facts.keys = Keys::Stored(Credentials::generate(lab).unwrap().into())
            }
            Work::Local(Local::WriteKubeconfig { server }) => {
                let text =
                    kubeconfig::for_user(&lab.name, server, self.facts.keys.credentials().unwrap(), distribution);
                self.facts.kubeconfig = kubeconfig::Summary::of(text.unwrap().expose_secret());
            }
            Work::Api(Api::Register { node, registration }) => {
                let ready = json!({"metadata": {}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
                let old = self.nodes.remove(node).unwrap_or_else(|| serde_json::from_value(ready).unwrap());
                self.nodes.insert(node.clone(), registration.applied_to(old));
            }
            Work::Api(Api::DeleteNode { node }) => _ = self.nodes.remove(node),
            Work::Host(reach, OnHost::Reset) => self.wipe(number_of(reach)),
            Work::Node(reach, member, work) => {
                let host = self.facts.hosts[reach].clone().unwrap();
                let (mut facts, version) = (host.facts, lab.cluster.version);
                let is_control_plane = member.role == Role::ControlPlane;
                let settings =
                    if is_control_plane { distribution.control_plane_settings(blueprint) } else { Settings::new() };
                match &**work {
                    OnNode::Claim { place, .. } => {
                        let owner = self.facts.keys.credentials().unwrap().owner.clone();
                        facts.note_record(&Mark { owner, place: place.clone() })
                    }
                    OnNode::Install(part) => facts.note_part(part),
                    OnNode::Init => facts.note_record(&Membership::Founding),
                    OnNode::FinishInit | OnNode::Join | OnNode::Reconfigure => {
                        facts.note_record(&Membership::Member { version, settings })
                    }
                    OnNode::Upgrade { settings, .. } => {
                        facts.note_record(&Membership::Member { version, settings: settings.clone() })
                    }
                    _ => Ok(()),
                }
                .unwrap();
                if let OnNode::InstallPackages(packages) = &**work {
                    facts.commands.extend(packages.iter().map(|package| package.command.to_owned()));
                }
                if matches!(**work, OnNode::FinishInit | OnNode::ReconfigureProxy) {
                    let proxy_settings = distribution.proxy_settings(blueprint);
                    let api = api::Facts { dns_available: true, proxy_settings, ..api::Facts::default() };
                    self.facts.cluster = Fact::Present(Cluster { server: server.clone(), api });
                }
                self.facts.hosts.insert(reach.clone(), Ok(Host::new(facts, host.endpoint, host.peer, None).unwrap()));
            }
            _ => {}
        }
    }
}

fn number_of(machine: &Reach) -> u8 {
    (1..10).find(|number| reach(*number) == *machine).unwrap()
}

fn load(folder: &tempfile::TempDir, text: &str) -> Result<Lab> {
    let path = folder.path().join("lab.toml");
    std::fs::write(&path, text)?;
    Ok(topology::load(&path)?.lab)
}
