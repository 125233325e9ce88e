//! A one-node lab whose apps the scenario rewrites as it goes.

use std::cell::RefCell;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use scenarios::{Lab, Output, Rig};
use serde_json::Value;

use crate::one_node::{self, HOST};

pub const CHARTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts");

pub struct Scene<'a> {
    pub rig: &'a Rig,
    pub lab: Lab<'a>,
    /// Everything that `homelab` has printed.
    pub transcript: RefCell<String>,
}

impl<'a> Scene<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        rig.hosts(&[HOST]);
        // The rig has no package repository, and nothing here mounts an export.
        rig.ssh(HOST, "ln -sf /bin/false /usr/sbin/mount.nfs");
        Self { rig, lab: rig.lab("apps", &one_node::lab("", "")), transcript: RefCell::default() }
    }

    /// Replaces all the lab's apps.
    pub fn declare(&self, apps: &str) {
        self.lab.write("apps.toml", &one_node::lab("", &apps.replace("CHARTS", CHARTS)));
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let output = self.lab.run(args);
        self.transcript.borrow_mut().push_str(&format!("{}{}", output.stdout, output.stderr));
        output
    }

    /// `up` itself proves that nothing is left to do.
    #[track_caller]
    pub fn up(&self, flags: &[&str]) {
        self.run(&[&["up", "--yes"], flags].concat()).success();
    }

    /// All that a failing `up` printed.
    #[track_caller]
    pub fn failing_up(&self) -> String {
        let output = self.run(&["up", "--yes"]);
        assert_ne!(output.code, 0, "{output}");
        output.stdout + &output.stderr
    }

    pub fn up_in_background(&self, flags: &[&str]) -> Background {
        let binary = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("homelab");
        let root = self.lab.sandbox().root();
        let mut up = in_rig();
        up.arg(binary).arg("up").arg(self.lab.path()).arg("--yes").args(flags);
        up.envs(
            [("HOME", "home"), ("XDG_DATA_HOME", "data"), ("XDG_STATE_HOME", "state")].map(|(k, v)| (k, root.join(v))),
        );
        up.env("XDG_CACHE_HOME", self.rig.file("cache")).stdin(Stdio::null()).stdout(Stdio::null());
        Background::start(&mut up)
    }

    #[track_caller]
    pub fn plan(&self) -> Plan {
        Plan(serde_json::from_str(&self.run(&["plan", "--json"]).success().stdout).unwrap())
    }

    /// The plan as a person reads it.
    #[track_caller]
    pub fn plan_text(&self) -> String {
        self.run(&["plan"]).success().stdout
    }

    /// `words` has no quoting.
    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.lab.kubectl(&words.split_whitespace().collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn helm(&self, words: &str) -> String {
        self.lab.helm(&words.split_whitespace().collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).unwrap()
    }

    /// Such as `configmap/settings`, for those of the kinds that exist.
    #[track_caller]
    pub fn names(&self, what: &str) -> Vec<String> {
        self.kubectl(&format!("get {what} -o name --ignore-not-found")).lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn secret(&self, what: &str, key: &str) -> String {
        self.kubectl(&format!("get secret {what} -o go-template={{{{.data.{key}|base64decode}}}}"))
    }

    /// As a running pod sees it.
    #[track_caller]
    pub fn variable(&self, workload: &str, name: &str) -> String {
        let all = self.kubectl(&format!("exec {workload} -- env"));
        all.lines().find_map(|line| line.strip_prefix(&format!("{name}="))).expect(name).to_owned()
    }

    /// Goes up by one whenever a Deployment's pods are replaced.
    #[track_caller]
    pub fn rollouts(&self, deployment: &str) -> u32 {
        let live = self.get(&format!("deployment {deployment}"));
        live["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str().unwrap().parse().unwrap()
    }
}

/// Add the program to run inside the rig's network.
pub fn in_rig() -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/rig/rig"));
    command.arg("exec");
    command
}

/// Dropping it is a `kill -9`.
pub struct Background(Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.process_group(0).spawn().unwrap())
    }

    pub fn succeeds(mut self) -> bool {
        self.0.wait().unwrap().success()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            Command::new("sh").args(["-c", &format!("kill -9 -{}", self.0.id())]).status().unwrap();
            self.0.wait().unwrap();
        }
    }
}

pub struct Plan(pub Value);

impl Plan {
    /// Each step as `ID EFFECT`.
    pub fn steps(&self) -> Vec<String> {
        self.each_step().map(|step| format!("{} {}", text(&step["id"]), text(&step["effect"]))).collect()
    }

    /// Each change of every step as `FIELD: OLD -> NEW`, with `-` for what is not there.
    pub fn changes(&self) -> Vec<String> {
        let changes = self.each_step().flat_map(|step| step["changes"].as_array().into_iter().flatten());
        changes.map(|it| format!("{}: {} -> {}", text(&it["field"]), text(&it["old"]), text(&it["new"]))).collect()
    }

    fn each_step(&self) -> impl Iterator<Item = &Value> {
        self.0["steps"].as_array().unwrap().iter()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("-")
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
