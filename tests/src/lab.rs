use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::command::{Output, homelab, run};
use crate::rig::SCRIPT;
use crate::{Rig, Sandbox};

const KUBECTL: &str = "artifacts/v1.33.4/kubectl";
const HELM: &str = "helm/bin/helm";

/// A lab file in a sandbox of its own, whose commands run inside the rig and share its download cache.
pub struct Lab<'a> {
    rig: &'a Rig,
    sandbox: Sandbox,
    file: PathBuf,
}

impl<'a> Lab<'a> {
    pub(crate) fn new(rig: &'a Rig, name: &str, toml: &str) -> Self {
        let mut sandbox = Sandbox::new();
        sandbox.env("RIG_DIR", rig.file(""));
        sandbox.env("XDG_CACHE_HOME", rig.file("cache"));
        Self { rig, file: sandbox.write(format!("{name}.toml"), toml), sandbox }
    }

    /// The lab file.
    pub fn path(&self) -> &Path {
        &self.file
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Replaces text that occurs exactly once in the lab file.
    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) {
        let text = self.sandbox.read(&self.file);
        assert!(text.matches(from).count() == 1, "{from:?} should occur once in:\n{text}");
        self.sandbox.write(&self.file, &text.replace(from, to));
    }

    pub fn append(&self, text: &str) {
        self.sandbox.write(&self.file, &format!("{}\n{text}\n", self.sandbox.read(&self.file)));
    }

    /// Writes a file beside the lab file.
    pub fn write(&self, relative_path: &str, text: &str) -> PathBuf {
        self.sandbox.write(relative_path, text)
    }

    pub fn env(&mut self, variable: &str, value: impl Into<OsString>) {
        self.sandbox.env(variable, value);
    }

    /// Runs `homelab`, with the lab's path added after the subcommand, which can be two words: `"snapshot save"`.
    pub fn run(&self, args: &[&str]) -> Output {
        let (subcommand, rest) = args.split_first().expect("a subcommand");
        run(self.inside(&homelab()).args(subcommand.split(' ')).arg(&self.file).args(rest), "")
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Output {
        self.run(args).success()
    }

    /// Runs `up`, and kills it the moment a line of its progress holds this text.
    #[track_caller]
    pub fn kill_up_after(&self, progress: &str) {
        let mut command = self.inside(&homelab());
        command.args(["up", "--yes"]).arg(&self.file).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut up = command.spawn().expect("the rig's script runs");
        let mut progress_lines = BufReader::new(up.stderr.take().expect("a pipe"));
        let lines = (&mut progress_lines).lines().map_while(Result::ok);
        let mut before = String::new();
        let seen = lines.inspect(|line| before += &format!("{line}\n")).any(|line| line.contains(progress));
        // `up` is a child of the rig's script, and says which process it is in its lock.
        let name = self.file.file_stem().expect("the lab's name");
        let process = self.sandbox.read(self.sandbox.root().join("state/homelab/locks").join(name));
        if seen {
            run(Command::new("kill").args(["-KILL", &process]), "").success();
        }
        up.wait().expect("`up` ends");
        assert!(seen, "`up` never printed {progress:?}:\n{before}");
    }

    #[track_caller]
    pub fn plan(&self) -> serde_json::Value {
        serde_json::from_str(&self.ok(&["plan", "--json"]).stdout).expect("the plan is JSON")
    }

    /// What kubectl printed. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.client(KUBECTL, args, "").success().stdout
    }

    /// For [`eventually`](crate::eventually), and for commands that should fail.
    pub fn try_kubectl(&self, args: &[&str]) -> Result<String, Output> {
        self.client(KUBECTL, args, "").result()
    }

    /// What helm printed. It must succeed.
    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> String {
        self.client(HELM, args, "").success().stdout
    }

    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.client(KUBECTL, &["apply", "-f", "-"], yaml).success();
    }

    /// Asks for the kubeconfig each time, because a lab that is made again has new credentials.
    fn client(&self, program: &str, args: &[&str], input: &str) -> Output {
        let kubeconfig = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&kubeconfig, self.ok(&["kubeconfig"]).stdout).expect("room for the kubeconfig");
        run(self.inside(&self.rig.file(program)).env("KUBECONFIG", kubeconfig.path()).args(args), input)
    }

    fn inside(&self, program: &Path) -> Command {
        let mut command = self.sandbox.command(Path::new(SCRIPT));
        command.arg("exec").arg(program);
        command
    }
}
