//! Reads the hypervisor, the hosts and the cluster. It changes none of them, and records no host key.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bootstrap::{Credentials, Membership, api, kubeconfig, pki, preflight};
use futures::future::{join_all, select_ok, try_join_all};
use plan::{Fact, Failure};
use provision::host::{self, Probe};
use provision::ssh::{Connection, Destination};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::time::timeout;
use topology::Role;

use crate::facts::{Cluster, Facts, Host, Keys};
use crate::hosts::{PATIENCE, Reach};
use crate::{Goal, Request, Session, ownership, planner};

const HOST_DEADLINE: Duration = Duration::from_secs(90);
const API_DEADLINE: Duration = Duration::from_secs(20);

impl Session {
    /// Also gives the way into the cluster, if that answered.
    pub(crate) async fn observe(&self, request: &Request) -> Result<(Facts, Option<addons::Cluster>)> {
        let lab = &self.lab;
        let mut facts = self.observe_machines(request).await?;
        ownership::check(lab, &facts, request.adopt)?;
        if matches!(request.goal, Goal::Power(_)) {
            return Ok((facts, None));
        }
        if let Some(backup) = request.backup() {
            facts.keys = facts.keys.restored_from(&backup.contents.credentials);
            return Ok((facts, None));
        }
        self.recover_keys(&mut facts, request).await?;
        let Some(way_in) = self.observe_cluster(&mut facts, request).await else { return Ok((facts, None)) };

        let leaving = facts.leaving(lab);
        let unseen = leaving.values().filter(|reach| reach.ssh().is_some() && !facts.hosts.contains_key(reach));
        self.observe_hosts(unseen.cloned().collect(), &mut facts, request).await;
        if matches!(request.goal, Goal::Up) {
            self.observe_etcd(&mut facts, request).await?;
            let replaced = lab
                .nodes
                .values()
                .filter(|node| request.replace.contains(&node.name) || facts.must_be_wiped(node))
                .map(|node| facts.node_name(node));
            let client = &way_in.client;
            let data = try_join_all(
                leaving
                    .into_keys()
                    .chain(replaced)
                    .map(|name| async move { api::local_data(client, &name).await.map(|data| (name, data)) }),
            );
            let data = timeout(API_DEADLINE, data).await.context("no answer").flatten();
            facts.local_data = data.context("cannot find out what data the nodes hold")?.into_iter().collect();
        }
        Ok((facts, Some(way_in)))
    }

    pub(crate) async fn observe_hypervisor(&self) -> Result<Facts> {
        let mut facts = self.stored_facts()?;
        if facts.hypervisor.is_some() {
            facts.hypervisor = Some(self.hypervisor().await?.observe(&self.lab).await?);
        }
        Ok(facts)
    }

    async fn observe_machines(&self, request: &Request) -> Result<Facts> {
        let (lab, mut facts) = (&self.lab, self.observe_hypervisor().await?);
        // The guests may be in no state to answer.
        if matches!(request.goal, Goal::Power(_)) {
            return Ok(facts);
        }
        let vms = facts.hypervisor.iter().flat_map(|hypervisor| hypervisor.vms.keys().cloned().map(Reach::Vm));
        let machines = lab.nodes.values().map(Reach::of).filter(|reach| reach.ssh().is_some()).chain(vms).collect();
        self.observe_hosts(machines, &mut facts, request).await;
        Ok(facts)
    }

    async fn observe_hosts(&self, machines: BTreeSet<Reach>, facts: &mut Facts, request: &Request) {
        let known = &*facts;
        let hosts = join_all(machines.into_iter().map(|reach| async move {
            let host = timeout(HOST_DEADLINE, self.observe_host(&reach, known, request)).await;
            let host = host.map_err(|_| anyhow!("{reach} logs in, and then does not answer")).flatten();
            (reach, host.map_err(|error| one_line(&error)))
        }));
        let hosts = hosts.await;
        facts.hosts.extend(hosts);
    }

    async fn observe_host(&self, reach: &Reach, facts: &Facts, request: &Request) -> Result<Host> {
        let connection = self.connect(reach, facts, request).await?;
        let host = host::Facts::gather(&connection, &self.probe()).await?;
        let new_key = match &connection.new_host_key {
            // The connection outlives the step that records its key.
            Some(key) if !key.is_recorded(&self.folders.known_hosts())? => Some(key.clone()),
            _ => None,
        };
        Host::new(host, connection.destination.host.clone(), connection.peer, new_key)
    }

    async fn connect(&self, reach: &Reach, facts: &Facts, request: &Request) -> Result<Arc<Connection>> {
        self.hosts.connect(reach, PATIENCE, self.destination(reach, facts, request)).await
    }

    pub(crate) async fn destination(&self, reach: &Reach, facts: &Facts, request: &Request) -> Result<Destination> {
        match reach {
            Reach::Vm(name) => match facts.hypervisor.as_ref().and_then(|hypervisor| hypervisor.vms.get(name)) {
                Some(vm) if vm.running => {
                    self.hosts.vm_destination(vm.address, &vm.host_key, facts.keys.credentials().map(Arc::as_ref))
                }
                _ => bail!("the VM of {name} is not running"),
            },
            Reach::Ssh(target) => {
                let mut destination = self.hosts.host_destination(target).await?;
                if request.replace.iter().filter_map(|name| self.lab.nodes.get(name)).any(|n| Reach::of(n) == *reach) {
                    destination.accept_new_key();
                }
                Ok(destination)
            }
        }
    }

    pub(crate) fn probe(&self) -> Probe {
        let mut probe = self.distribution.probe();
        let packages = planner::packages(&self.lab, self.distribution, Role::ControlPlane);
        probe.commands.extend(packages.iter().map(|package| package.command));
        probe.units.extend(["homelab-network.timer", "homelab-vip.service"]);
        preflight::extend(&mut probe);
        probe
    }

    /// A cluster that exists never gets a new CA: its own is read from a control plane.
    async fn recover_keys(&self, facts: &mut Facts, request: &Request) -> Result<()> {
        let ours =
            facts.keys.credentials().map(|credentials| pki::der(credentials.ca.certificate.as_bytes())).transpose()?;
        let replaced: Vec<_> =
            request.replace.iter().filter_map(|name| self.lab.nodes.get(name)).map(Reach::of).collect();
        let ca_of = |host: &Host| host.facts.certificates.get(self.distribution.ca_file()).cloned();
        let staying = || facts.reached().filter(|(reach, _)| !replaced.contains(reach));
        // A host that is left over from an earlier lab of this name must not outvote the cluster.
        let holder = staying()
            .filter(|(_, host)| host.has_role(Role::ControlPlane))
            .filter_map(|(reach, host)| Some((reach, &host.mark.as_ref()?.owner, ca_of(host)?)))
            .max_by_key(|(_, _, ca)| {
                (ours.as_ref() == Some(ca), staying().filter(|(_, host)| ca_of(host).as_ref() == Some(ca)).count())
            });
        let Some((reach, owner, ca)) = holder else { return Ok(()) };
        if ours != Some(ca) {
            let host = self.connect(reach, facts, &Request::default()).await?;
            facts.keys = Keys::Recovered(Arc::new(self.distribution.recover_credentials(&host, owner.clone()).await?));
        }
        Ok(())
    }

    async fn observe_cluster(&self, facts: &mut Facts, request: &Request) -> Option<addons::Cluster> {
        if facts.reached().any(|(_, host)| host.membership == Some(Membership::Founding)) {
            return None;
        }
        let staying = self.lab.nodes.values().filter(|node| !request.replace.contains(&node.name));
        let members = staying.filter_map(|node| facts.host(&Reach::of(node))).filter(|host| host.is_member());
        let control_planes = members.filter(|host| host.has_role(Role::ControlPlane));
        let mut servers: Vec<_> = control_planes.map(|host| kubeconfig::server_at(&host.endpoint)).collect();
        let is_declared = !servers.is_empty();
        if !is_declared {
            // The file may have lost sight of a cluster that still runs.
            servers.extend(facts.kubeconfig.as_ref().map(|kubeconfig| kubeconfig.server.clone()));
        }
        let credentials = facts.keys.credentials().filter(|_| !servers.is_empty())?.clone();

        let attempts = servers.into_iter().map(|server| Box::pin(self.ask(server, &credentials)));
        match select_ok(attempts).await {
            Ok(((cluster, way_in), _)) => {
                facts.cluster = Fact::Present(cluster);
                Some(way_in)
            }
            Err(error) => {
                if is_declared || facts.hosts.values().any(Result::is_err) {
                    facts.cluster = Fact::Unknown(format!("the API does not answer: {}", error.root_cause()));
                } else if let Some(server) = lost_sight_of(facts) {
                    facts.cluster = Fact::Unknown(format!(
                        "the lab had a cluster at {server}, which is neither declared nor answering; \
                         if it is gone for good, `homelab restore` a backup, or `homelab down` to start anew"
                    ));
                }
                None
            }
        }
    }

    /// Before an upgrade, where the API does not show etcd's version.
    async fn observe_etcd(&self, facts: &mut Facts, request: &Request) -> Result<()> {
        let wanted = self.lab.cluster.version;
        let is_behind = |host: &Host| match host.membership {
            Some(Membership::Member { version, .. }) => version.minor < wanted.minor,
            _ => false,
        };
        let behind = facts.reached().filter(|(_, host)| host.has_role(Role::ControlPlane) && is_behind(host));
        let known = &*facts;
        let versions = behind.map(|(reach, _)| async move {
            self.distribution.etcd_version(&*self.connect(reach, known, request).await?).await
        });
        let versions = try_join_all(versions).await?.into_iter().flatten();
        if let Fact::Present(cluster) = &mut facts.cluster {
            cluster.api.etcd_version = versions.chain(cluster.api.etcd_version).min();
        }
        Ok(())
    }

    async fn ask(&self, server: String, credentials: &Credentials) -> Result<(Cluster, addons::Cluster)> {
        let way_in = self.way_in(&server, credentials).await?;
        let api = timeout(API_DEADLINE, api::Facts::gather(&way_in.client)).await.context("no answer")??;
        Ok((Cluster { server, api }, way_in))
    }

    pub(crate) async fn way_in(&self, server: &str, credentials: &Credentials) -> Result<addons::Cluster> {
        let kubeconfig = kubeconfig::for_run(&self.lab.name, server, credentials)?;
        let owner = topology::Owner { file: self.lab.path.clone(), ..credentials.owner.clone() };
        Ok(addons::Cluster { client: kubeconfig::client(&kubeconfig).await?, kubeconfig, owner })
    }

    /// As the kubelet reads them.
    pub(crate) async fn registry_logins(&self) -> Result<Option<SecretString>> {
        let mut auths = serde_json::Map::new();
        for (host, login) in self.lab.registries.iter().filter_map(|(host, entry)| Some((host, entry.login.as_ref()?)))
        {
            let login = self.workspace.secrets.login(login).await.with_context(|| format!("registry {host}"))?;
            let auth = BASE64_STANDARD.encode(format!("{}:{}", login.username, login.password.expose_secret()));
            auths.insert(host.clone(), json!({"auth": auth}));
        }
        Ok((!auths.is_empty()).then(|| json!({"auths": auths}).to_string().into()))
    }
}

/// The API that the lab last had, unless its machine is among those that were looked at.
fn lost_sight_of(facts: &Facts) -> Option<&str> {
    let server = &facts.kubeconfig.as_ref()?.server;
    let was_seen = |host: &Host| host.mark.is_some() || kubeconfig::server_at(&host.endpoint) == *server;
    (facts.hypervisor.is_none() && !facts.reached().any(|(_, host)| was_seen(host))).then_some(server)
}

pub fn one_line(error: &anyhow::Error) -> String {
    let Failure { message, output, hint } = error.into();
    [Some(message), output.last().cloned(), hint].into_iter().flatten().collect::<Vec<_>>().join("; ")
}
