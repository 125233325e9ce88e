//! What runs on a cluster: charts, operators and typed objects.
#![allow(dead_code)]

pub mod secret;

use anyhow::Result;
use plan::{Context, Draft, Fact};
use secrecy::SecretString;
use topology::{Lab, Owner};

pub use secret::Secrets;

#[derive(Clone)]
pub struct Workspace {
    pub cache: artifacts::Cache,
    pub secrets: Secrets,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    pub kubeconfig: SecretString,
    pub owner: Owner,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Phase {
    Local,
    Network,
    Apps,
}

pub struct Facts(());

#[derive(Debug, Clone, serde::Serialize)]
pub struct Action(Phase);

impl Action {
    pub fn phase(&self) -> Phase {
        self.0
    }
}

pub async fn observe(_: &Lab, _: &Workspace, _: Fact<&Cluster>) -> Result<Facts> {
    Ok(Facts(()))
}

pub fn plan(lab: &Lab, _: &Facts, _destroy_undeclared: bool) -> Result<Draft<Action>> {
    anyhow::ensure!(lab.apps.blocks.is_empty(), "apps cannot be planned yet");
    Ok(Draft::default())
}

pub async fn run(_: &Action, _: &Lab, _: &Workspace, _: Option<&Cluster>, _: &Context) -> Result<()> {
    anyhow::bail!("apps cannot be applied yet")
}
