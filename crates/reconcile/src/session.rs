use std::sync::Arc;

use anyhow::Result;
use bootstrap::Distribution;
use plan::{Event, Fact, Report};
use provision::vm::Hypervisor;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use topology::Lab;

use crate::facts::Facts;
use crate::hosts::Hosts;
use crate::run::Run;
use crate::{Folders, Goal, LabLock, Proposal, Request, planner};

/// One lab, and the connections to its machines.
pub struct Session {
    pub lab: Arc<Lab>,
    pub folders: Folders,
    pub workspace: addons::Workspace,
    pub(crate) distribution: &'static dyn Distribution,
    pub(crate) hosts: Hosts,
    hypervisor: OnceCell<Hypervisor>,
}

impl Session {
    /// Contacts nothing.
    pub fn new(lab: Lab, folders: Folders) -> Result<Arc<Self>> {
        let mirrors = lab.registries.iter().filter_map(|(host, entry)| Some((host.clone(), entry.mirror.clone()?)));
        let cache = artifacts::Cache::new(folders.cache.clone(), lab.mirror.clone(), mirrors.collect());
        Ok(Arc::new(Self {
            workspace: addons::Workspace { cache, secrets: addons::Secrets::new(folders.lab(&lab.name)) },
            distribution: bootstrap::distribution(lab.cluster.distribution),
            hosts: Hosts::new(&lab, folders.known_hosts()),
            hypervisor: OnceCell::new(),
            lab: Arc::new(lab),
            folders,
        }))
    }

    /// Observes and plans.
    pub async fn propose(&self, request: &Request) -> Result<Proposal> {
        let (mut facts, way_in) =
            if request.offline { (Facts::offline(&self.lab), None) } else { self.observe(request).await? };
        match &request.goal {
            Goal::Down => planner::down(&self.lab, &facts, request),
            Goal::Power(goal) => planner::power(&self.lab, &facts, goal),
            Goal::Backup(target) => planner::backup(&self.lab, self.distribution, &facts, target),
            Goal::Up | Goal::Restore(_) => self.plan_up(&mut facts, way_in.as_ref(), request).await,
        }
    }

    /// Also observes the apps, which only this plan needs.
    pub(crate) async fn plan_up(
        &self,
        facts: &mut Facts,
        way_in: Option<&addons::Cluster>,
        request: &Request,
    ) -> Result<Proposal> {
        if let Some(proposal) = planner::wake(&self.lab, facts, request)? {
            return Ok(proposal);
        }
        facts.registry_logins = self.registry_logins().await?;
        let cluster = match (way_in, &facts.cluster) {
            (Some(way_in), _) => Fact::Present(way_in),
            (None, Fact::Unknown(why)) => Fact::Unknown(why.clone()),
            (None, _) => Fact::Absent,
        };
        let apps = if request.backup().is_some() {
            // They come back with etcd.
            plan::Draft::default()
        } else {
            let found = addons::observe(&self.lab, &self.workspace, cluster).await?;
            addons::plan(&self.lab, &found, request.destroy_data)?
        };
        planner::up(&self.lab, self.distribution, facts, apps, request)
    }

    /// Runs exactly the proposal's steps.
    pub async fn apply(
        self: &Arc<Self>,
        _lock: &LabLock,
        proposal: &Proposal,
        events: UnboundedSender<Event>,
        stop: &CancellationToken,
    ) -> Report {
        let run = Arc::new(Run::new(self.clone(), proposal.setting.clone()));
        plan::execute(&proposal.plan, |step, context| run.clone().step(step.action.clone(), context), events, stop)
            .await
    }

    pub(crate) async fn hypervisor(&self) -> Result<&Hypervisor> {
        self.hypervisor.get_or_try_init(|| Hypervisor::connect(&self.lab.hypervisor)).await
    }
}
