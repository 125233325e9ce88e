//! Running the real helm, which only ever renders.

use std::fs::{OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context as _, Result, ensure};
use plan::{Context, Fault};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use topology::Lab;
use topology::apps::{Identity, Release};

use super::chart;
use super::revision::{Revision, objects_in};
use crate::Workspace;
use crate::session::Session;

/// Each one takes about 100 MiB.
static RUNNING: Semaphore = Semaphore::const_new(6);

pub(crate) async fn install(lab: &Lab, workspace: &Workspace, context: &Context) -> Result<PathBuf> {
    let (download, inside) = artifacts::upstream::helm(lab.versions.helm)?;
    let archive = workspace.cache.fetch(&download, context).await?;
    Ok(workspace.cache.unpack(&archive).await?.join(inside))
}

pub(crate) struct Helm<'a> {
    session: &'a Session<'a>,
    release: &'a Release,
    program: PathBuf,
    chart: PathBuf,
    values: Vec<u8>,
}

impl<'a> Helm<'a> {
    pub async fn new(session: &'a Session<'a>, release: &'a Release, values: &Value) -> Result<Self> {
        let Session { lab, workspace, context, .. } = session;
        let (program, chart) =
            tokio::try_join!(install(lab, workspace, context), chart::fetch(release, workspace, context))?;
        Ok(Self { session, release, program, chart, values: serde_json::to_vec(values)? })
    }

    /// The `crds/` of the chart and of the subcharts that its values turn on.
    pub async fn crds(&self) -> Result<Vec<Value>> {
        if !chart::may_have_crds(&self.chart)? {
            return Ok(Vec::new());
        }
        let mut show = self.command(&["show", "crds"]);
        show.arg(&self.chart);
        let version = self.session.lab.cluster.version.to_string();
        let template = self.on_release(&["template", "--include-crds", "--kube-version", &version]);
        let (all, used) = tokio::join!(self.output(show, &[]), self.output(template, &self.values));
        let mut crds = objects_in(&all?)?;
        // A chart that cannot render without its cluster gets them all.
        if let Ok(used) = used {
            let used: Vec<_> = objects_in(&used)?.iter().map(Identity::of).collect();
            crds.retain(|crd| used.contains(&Identity::of(crd)));
        }
        Ok(crds)
    }

    /// With `lookup` and Capabilities from the live cluster, to which nothing is written.
    pub async fn render(&self, upgrade: bool) -> Result<Revision> {
        // An upgrade that is given no values would use the last ones again.
        let verb = if upgrade { &["upgrade", "--reset-values"][..] } else { &["install"] };
        let mut command = self.on_release(verb);
        // The API server checks every object when it is applied.
        command.args(["--dry-run=server", "--output=json", "--disable-openapi-validation"]);
        // `newcomers` has the say on objects that exist: helm would refuse a chart's own namespace, which is made first.
        command.arg("--take-ownership");
        let json = self.output(command, &self.values).await?;
        Revision::parse(serde_json::from_str(&json).context("helm did not print a release")?)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words).env_clear().kill_on_drop(true);
        command
    }

    fn on_release(&self, words: &[&str]) -> Command {
        let mut command = self.command(words);
        command.arg(self.release.name.as_str()).arg(&self.chart);
        command.args(["--namespace", self.release.namespace.as_str(), "--values", "-"]);
        command
    }

    async fn output(&self, mut command: Command, input: &[u8]) -> Result<String> {
        let _permit = RUNNING.acquire().await?;
        let home =
            tempfile::Builder::new().prefix("homelab-helm-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let kubeconfig = home.path().join("kubeconfig");
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&kubeconfig)?;
        file.write_all(self.session.cluster.kubeconfig.expose_secret().as_bytes())?;

        tracing::debug!("running helm {:?}", command.as_std().get_args().collect::<Vec<_>>());
        command.env("HOME", home.path()).env("KUBECONFIG", &kubeconfig).current_dir(home.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {}", self.program.display()))?;
        let mut stdin = child.stdin.take().context("helm has no input")?;
        // If helm stops reading, its exit status says why.
        let feed = async move { stdin.write_all(input).await.ok() };
        let output = tokio::join!(feed, child.wait_with_output()).1?;

        let said = self.session.workspace.secrets.redact(&String::from_utf8_lossy(&output.stderr));
        let fault = Fault::new(format!("helm cannot render {}", chart::describe(&self.release.chart)));
        ensure!(output.status.success(), fault.output(&said));
        String::from_utf8(output.stdout).context("helm's output is not UTF-8 text")
    }
}
