use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;
use plan::Fault;
use provision::private;
use topology::Name;

const LOGS_KEPT: usize = 50;

/// Where this machine keeps credentials, downloads and logs. Nothing here says what a lab consists of.
#[derive(Debug, Clone)]
pub struct Folders {
    pub config: PathBuf,
    pub cache: PathBuf,
    data: PathBuf,
    state: PathBuf,
}

/// Only one run changes a lab at a time. The lock ends with the process, however that ends.
pub struct LabLock(#[expect(dead_code, reason = "held, never read")] File);

impl Folders {
    pub fn from_env() -> Result<Self> {
        let xdg = etcetera::base_strategy::Xdg::new().context("cannot find your home folder")?;
        let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir());
        let [config, cache, data, state] =
            [xdg.config_dir(), xdg.cache_dir(), xdg.data_dir(), state].map(|folder| folder.join("homelab"));
        Ok(Self { config, cache, data, state })
    }

    pub fn lab(&self, lab: &Name) -> PathBuf {
        self.data.join("labs").join(lab.as_str())
    }

    pub fn kubeconfig(&self, lab: &Name) -> PathBuf {
        self.lab(lab).join("kubeconfig")
    }

    pub(crate) fn credentials(&self, lab: &Name) -> PathBuf {
        self.lab(lab).join("credentials.json")
    }

    pub(crate) fn known_hosts(&self) -> PathBuf {
        self.data.join("known_hosts")
    }

    /// The labs that were brought up from this machine and not taken down, with their files.
    pub fn labs(&self) -> Vec<topology::Owner> {
        let folders = std::fs::read_dir(self.data.join("labs")).into_iter().flatten().flatten();
        let names = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok());
        names.filter_map(|lab| Some(bootstrap::Credentials::load(&self.credentials(&lab)).ok()??.owner)).collect()
    }

    pub fn lock(&self, lab: &Name) -> Result<LabLock> {
        let path = self.state.join("locks").join(lab.as_str());
        let mut file = private::append_to(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let process = std::fs::read_to_string(&path).unwrap_or_default();
                let message = format!("another homelab (process {}) is changing {lab}", process.trim());
                bail!(Fault::new(message).hint("wait for it to end"))
            }
            locked => locked.with_context(|| format!("cannot lock {}", path.display()))?,
        }
        file.set_len(0)?;
        write!(file, "{}", std::process::id())?;
        Ok(LabLock(file))
    }

    /// A new log file for one run of `command`. The oldest make room.
    pub fn new_log(&self, lab: &Name, command: &str) -> Result<(PathBuf, File)> {
        let folder = self.state.join("logs").join(lab.as_str());
        let path = folder.join(format!("{}-{command}.log", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ")));
        let file = private::append_to(&path)?;
        let mut logs: Vec<_> = std::fs::read_dir(&folder)?.flatten().map(|entry| entry.path()).collect();
        logs.sort();
        logs.iter().rev().skip(LOGS_KEPT).try_for_each(std::fs::remove_file)?;
        Ok((path, file))
    }
}
