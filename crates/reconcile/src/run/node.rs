//! Steps on a declared node's host.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use bootstrap::{Fitted, Mark, Member, Membership, Renewing, Site, api, network, preflight};
use futures::future::try_join_all;
use plan::{Context, Poll};
use provision::host::{self, Settings, write_record};
use provision::ssh::Connection;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use topology::Role;
use tracing::Instrument;

use super::Run;
use crate::action::{OnNode, ids};
use crate::hosts::{PATIENCE, Reach};
use crate::planner;

/// The rest of an init, which goes on while nodes join.
struct Founding(Mutex<Option<JoinHandle<Result<()>>>>);

struct RequiredImages(Vec<String>);

impl Run {
    pub(super) async fn on_node(
        self: &Arc<Self>,
        reach: Reach,
        member: Member,
        work: OnNode,
        context: &Context,
    ) -> Result<()> {
        let host = match work {
            OnNode::Claim { new_vm: Some(_), .. } | OnNode::Fit { rebooted: true, .. } => {
                self.await_ssh(&reach, context).await?
            }
            _ => self.connect(&reach, PATIENCE).await?,
        };
        let (distribution, site) = (self.session.distribution, self.site(&host, &member, context)?);
        match work {
            OnNode::Claim { place, new_vm } => {
                if new_vm.is_some() {
                    self.check_new_vm(&host, &member).await?;
                }
                write_record(&host, &Mark { owner: self.owner()?, place }).await?;
                match new_vm {
                    Some(size) => write_record(&host, &Fitted(size)).await,
                    None => Ok(()),
                }
            }
            OnNode::InstallPackages(packages) => host::install_packages(&host, &packages).await,
            OnNode::Install(part) => host::install(&host, &part, &self.session.workspace.cache, context).await,
            OnNode::ListImages => {
                context.publish(RequiredImages(distribution.required_images(site).await?));
                Ok(())
            }
            OnNode::ImportImages => {
                let required = context.input::<RequiredImages>(&ids::image_list())?;
                let wanted = required.0.iter().filter(|image| distribution.runs_on(image, member.role));
                let images = try_join_all(wanted.map(|image| self.pull(image, member.arch, context))).await?;
                distribution.import_images(site, &images).await
            }
            OnNode::LoadBackup { .. } => self.load_backup(site).await,
            OnNode::Init => self.start_init(host.clone(), member.clone(), context).await,
            OnNode::FinishInit => {
                if let Some(init) = context.input::<Founding>(&ids::init())?.0.lock().await.take() {
                    init.await??;
                }
                self.record_proxy_settings().await?;
                self.record_member(site, self.settings_of(site)).await
            }
            OnNode::Join => {
                write_record(&host, &Membership::Joining).await?;
                distribution.join(site, &self.way_in().await?.client).await?;
                self.record_member(site, self.settings_of(site)).await
            }
            OnNode::Reconfigure => {
                // Until it is done, no edit of the lab file makes the node look current.
                self.record_member(site, Settings::from([("last change".to_owned(), "cut short".to_owned())])).await?;
                distribution.reconfigure(site).await?;
                self.record_member(site, self.settings_of(site)).await
            }
            OnNode::ReconfigureProxy => {
                distribution.reconfigure_proxy(site, &self.way_in().await?.client).await?;
                self.record_proxy_settings().await
            }
            OnNode::Upgrade { leads, settings } => {
                distribution.upgrade(site, leads).await?;
                self.record_member(site, settings).await
            }
            OnNode::RenewCertificates => {
                write_record(&host, &Renewing(true)).await?;
                distribution.renew_certificates(site).await?;
                write_record(&host, &Renewing(false)).await
            }
            OnNode::Fit { size, rebooted } => {
                host::grow(&host).await?;
                // The kubelet reads the machine's size once, and after a reboot it has just done so.
                if !rebooted {
                    distribution.restart_agent(&host).await?;
                }
                write_record(&host, &Fitted(size)).await
            }
            OnNode::AwaitServices => network::await_dns(&host, site.blueprint).await,
        }
    }

    fn site<'a>(&'a self, host: &'a Connection, member: &'a Member, context: &'a Context) -> Result<Site<'a>> {
        Ok(Site { host, member, blueprint: self.blueprint()?, credentials: self.credentials()?, context })
    }

    /// An image of the user's own may be unfit, and that shows only once it has booted.
    async fn check_new_vm(&self, host: &Connection, member: &Member) -> Result<()> {
        let (lab, facts) = (&self.session.lab, host::Facts::gather(host, &self.session.probe()).await?);
        if facts.record::<Mark>()?.is_some() {
            return Ok(());
        }
        let packages = planner::packages(lab, self.session.distribution, member.role);
        let problems = preflight::problems(lab, member.role, &packages, &facts);
        if !problems.is_empty() {
            bail!("the VM is not fit to be a node: {}", problems.join("; "));
        }
        Ok(())
    }

    /// Ends as soon as nodes can join.
    async fn start_init(self: &Arc<Self>, host: Arc<Connection>, member: Member, context: &Context) -> Result<()> {
        write_record(&host, &Membership::Founding).await?;
        let (run, own_context) = (self.clone(), context.clone());
        let init = async move { run.session.distribution.init(run.site(&host, &member, &own_context)?).await };
        let mut init = tokio::spawn(init.in_current_span());
        let (distribution, client) = (self.session.distribution, &self.way_in().await?.client);
        let accepts_joins = api::patiently(context, || async {
            let accepts = distribution.accepts_joins(client).await.unwrap_or(false);
            Ok(if accepts { Poll::Ready(()) } else { Poll::Pending("the control plane is starting".to_owned()) })
        });
        let rest = tokio::select! {
            ended = &mut init => ended.context("the init ended abruptly")?.map(|()| None)?,
            accepted = accepts_joins => accepted.map(|()| Some(init))?,
        };
        context.publish(Founding(Mutex::new(rest)));
        Ok(())
    }

    fn settings_of(&self, site: Site<'_>) -> Settings {
        match site.member.role {
            Role::ControlPlane => self.session.distribution.control_plane_settings(site.blueprint),
            Role::Worker => Settings::new(),
        }
    }

    async fn record_member(&self, site: Site<'_>, settings: Settings) -> Result<()> {
        write_record(site.host, &Membership::Member { version: self.session.lab.cluster.version, settings }).await
    }

    async fn record_proxy_settings(&self) -> Result<()> {
        let settings = self.session.distribution.proxy_settings(self.blueprint()?);
        api::record_proxy_settings(&self.way_in().await?.client, &settings).await
    }
}
