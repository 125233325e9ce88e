use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::command::{Output, homelab, run};

const PRIVATE_FOLDERS: [(&str, &str); 5] = [
    ("HOME", "home"),
    ("XDG_CACHE_HOME", "cache"),
    ("XDG_CONFIG_HOME", "config"),
    ("XDG_DATA_HOME", "data"),
    ("XDG_STATE_HOME", "state"),
];

/// An empty working folder with its own home and XDG folders. Of the test's environment only `PATH` gets in.
pub struct Sandbox {
    root: TempDir,
    work: PathBuf,
    env: BTreeMap<String, OsString>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let root = TempDir::with_prefix("homelab-").expect("a temporary folder");
        let folder = |name| {
            let path = root.path().join(name);
            fs::create_dir(&path).expect("a folder in the sandbox");
            path
        };
        let mut env = BTreeMap::from(PRIVATE_FOLDERS.map(|(variable, name)| (variable.into(), folder(name).into())));
        env.extend(std::env::var_os("PATH").map(|path| ("PATH".into(), path)));
        Self { work: folder("work"), root, env }
    }

    /// The working folder.
    pub fn path(&self) -> &Path {
        &self.work
    }

    /// Holds `work`, `home`, `cache`, `config`, `data` and `state`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn env(&mut self, variable: &str, value: impl Into<OsString>) {
        self.env.insert(variable.to_owned(), value.into());
    }

    pub fn write(&self, relative_path: impl AsRef<Path>, text: &str) -> PathBuf {
        let path = self.work.join(relative_path);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("a folder in the sandbox");
        fs::write(&path, text).expect("a file in the sandbox");
        path
    }

    pub fn read(&self, relative_path: impl AsRef<Path>) -> String {
        let path = self.work.join(relative_path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// Runs `homelab` with exactly these arguments.
    pub fn run(&self, args: &[&str]) -> Output {
        run(self.command(&homelab()).args(args), "")
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Output {
        self.run(args).success()
    }

    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.work).env_clear().envs(&self.env);
        command
    }
}
