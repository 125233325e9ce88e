//! Carries out the steps of one plan.

mod backup;
mod local;
mod node;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use addons::Phase;
use anyhow::{Context as _, Result, bail};
use bootstrap::api::{self, Departure};
use bootstrap::{Blueprint, Credentials, Membership};
use plan::{Context, Fault, Poll, wait_until};
use provision::ssh::{self, Connection};
use provision::{host, vm};
use tokio::sync::OnceCell;
use topology::{Name, Owner};

use crate::action::{Api, OnHost, Work};
use crate::facts::Facts;
use crate::hosts::{PATIENCE, Reach};
use crate::{Action, Backup, Session};

/// A booting VM drops what it is sent, so it is better to knock again than to wait for an answer.
const KNOCK: Duration = Duration::from_secs(1);

/// What all the steps of a plan share.
#[derive(Clone)]
pub struct Setting {
    /// `None` for a lab that gets its keys in this run.
    credentials: Option<Arc<Credentials>>,
    /// For VMs whose keys are lost.
    marked_owner: Option<Owner>,
    vm_addresses: BTreeMap<Name, Ipv4Addr>,
    /// The cluster and the URL of its API. `None` in a teardown.
    cluster: Option<(Blueprint, String)>,
    pub(crate) backup: Option<Arc<Backup>>,
}

impl Setting {
    pub(crate) fn cluster(&self) -> Result<&(Blueprint, String)> {
        self.cluster.as_ref().context("the plan has no cluster")
    }

    pub(crate) fn new(
        facts: &Facts,
        placed: impl IntoIterator<Item = (Name, Ipv4Addr)>,
        cluster: Option<(Blueprint, String)>,
    ) -> Self {
        let existing =
            facts.hypervisor.iter().flat_map(|facts| &facts.vms).map(|(name, vm)| (name.clone(), vm.address));
        Self {
            credentials: facts.keys.credentials().cloned(),
            marked_owner: facts.hypervisor.iter().flat_map(|facts| facts.owners()).next().cloned(),
            vm_addresses: existing.chain(placed).collect(),
            cluster,
            backup: None,
        }
    }
}

pub struct Run {
    session: Arc<Session>,
    setting: Setting,
    new_credentials: OnceLock<Arc<Credentials>>,
    way_in: OnceCell<addons::Cluster>,
}

impl Run {
    pub fn new(session: Arc<Session>, setting: Setting) -> Self {
        Self { session, setting, new_credentials: OnceLock::new(), way_in: OnceCell::new() }
    }

    pub async fn step(self: Arc<Self>, Action(work): Action, context: Context) -> Result<()> {
        let (session, context) = (&self.session, &context);
        match work {
            Work::Vm(action) => {
                vm::run(&action, session.hypervisor().await?, &session.workspace.cache, &self.guest().await?, context)
                    .await
            }
            Work::App(action) => {
                let cluster = if action.phase() == Phase::Local { None } else { Some(self.way_in().await?) };
                addons::run(&action, &session.lab, &session.workspace, cluster, context).await
            }
            Work::Local(work) => self.locally(work, context).await,
            Work::Api(work) => self.through_api(work, context).await,
            Work::Node(reach, member, work) => self.on_node(reach, *member, *work, context).await,
            Work::Host(reach, work) => self.on_host(&reach, work, context).await,
        }
    }

    async fn through_api(&self, work: Api, context: &Context) -> Result<()> {
        let client = &self.way_in().await?.client;
        match work {
            Api::Await => api::await_api(client, context).await,
            Api::AwaitDns => api::await_dns(client, context).await,
            Api::AwaitNode { node, restarted } => api::await_node(client, &node, restarted, context).await,
            Api::Register { node, registration } => {
                api::patiently(context, || async { api::register(client, &node, &registration).await.map(Poll::Ready) })
                    .await
            }
            Api::Drain { node, departure, may_lose } => {
                if departure == Departure::Removal
                    && let Some(more) = api::local_data(client, &node).await?.difference(&may_lose).next()
                {
                    bail!(
                        Fault::new(format!("{node} now holds {more}, which the plan did not show")).hint("plan again")
                    );
                }
                api::drain(client, &node, departure, context).await
            }
            Api::Uncordon { node } => {
                api::patiently(context, || async { api::uncordon(client, &node).await.map(Poll::Ready) }).await
            }
            Api::DeleteNode { node } => {
                // Finalizers can keep it a while, and a Node of the same name may be made next.
                api::patiently(context, || async {
                    api::delete_node(client, &node).await?;
                    let lingers = api::Facts::gather(client).await?.nodes.contains_key(&node);
                    Ok(if lingers { Poll::Pending("the Node is being deleted".to_owned()) } else { Poll::Ready(()) })
                })
                .await
            }
        }
    }

    async fn on_host(&self, reach: &Reach, work: OnHost, context: &Context) -> Result<()> {
        let distribution = self.session.distribution;
        let host = match work {
            OnHost::AwaitSsh => self.await_ssh(reach, context).await?,
            _ => self.connect(reach, PATIENCE).await?,
        };
        match work {
            OnHost::AwaitSsh if reach.ssh().is_some() => Ok(()),
            OnHost::AwaitSsh => {
                host::set_clock(&host, context).await?;
                host::await_boot(&host).await
            }
            OnHost::CheckQuorumWithout { node } => distribution.check_quorum_without(&host, &node).await,
            OnHost::RemoveFromEtcd { node, address, living } => {
                if let Some(leaver) = living {
                    distribution.check_quorum_without(&host, &node).await?;
                    host::write_record(&*self.connect(&leaver, PATIENCE).await?, &Membership::Leaving).await?;
                }
                distribution.remove_from_etcd(&host, &node, address).await
            }
            OnHost::Reset => {
                host::write_record(&host, &Membership::Leaving).await?;
                distribution.reset(&host).await
            }
            OnHost::Backup(order) => self.take_backup(&host, *order, context).await,
            OnHost::DeleteVolumes => host::delete_volumes(&host).await,
        }
    }

    fn credentials(&self) -> Result<&Arc<Credentials>> {
        self.new_credentials.get().or(self.setting.credentials.as_ref()).context("the lab has no keys")
    }

    fn blueprint(&self) -> Result<&Blueprint> {
        Ok(&self.setting.cluster()?.0)
    }

    fn owner(&self) -> Result<Owner> {
        let owner =
            self.credentials().ok().map(|credentials| &credentials.owner).or(self.setting.marked_owner.as_ref());
        Ok(Owner { file: self.session.lab.path.clone(), ..owner.context("the lab has no id")?.clone() })
    }

    async fn guest(&self) -> Result<vm::Guest> {
        let mut authorized_keys = ssh::user_public_keys(self.session.lab.ssh.identity_file.as_deref()).await;
        if let Ok(credentials) = self.credentials() {
            authorized_keys.push(ssh::public_key_of(&credentials.ssh_key)?);
        }
        Ok(vm::Guest { owner: self.owner()?, authorized_keys })
    }

    async fn way_in(&self) -> Result<&addons::Cluster> {
        let (_, server) = self.setting.cluster()?;
        let credentials = self.credentials()?;
        self.way_in.get_or_try_init(|| self.session.way_in(server, credentials)).await
    }

    async fn connect(&self, reach: &Reach, patience: Duration) -> Result<Arc<Connection>> {
        let Session { hosts, lab, .. } = &*self.session;
        let destination = async {
            match reach {
                Reach::Ssh(target) => hosts.host_destination(target).await,
                Reach::Vm(name) => {
                    let address =
                        self.setting.vm_addresses.get(name).with_context(|| format!("{name} has no address"))?;
                    let host_key = self.session.hypervisor().await?.host_key(&lab.name, name).await?;
                    hosts.vm_destination(*address, &host_key, self.credentials().ok().map(Arc::as_ref))
                }
            }
        };
        hosts.connect(reach, patience, destination).await
    }

    /// For a VM that has just been started. Until cloud-init is done, even its host key may be wrong.
    async fn await_ssh(&self, reach: &Reach, context: &Context) -> Result<Arc<Connection>> {
        self.session.hosts.forget(reach);
        wait_until(context, Duration::from_millis(200), || async {
            Ok(match self.connect(reach, KNOCK).await {
                Ok(host) => Poll::Ready(host),
                Err(error) => Poll::Pending(format!("booting ({})", error.root_cause())),
            })
        })
        .await
    }
}
