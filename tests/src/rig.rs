use std::cell::RefCell;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use crate::Lab;
use crate::command::{Output, run};

pub(crate) const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rig/rig");

/// The rig, for one test at a time. With `RIG_SHARED=1` it is the one that is up already, and stays up.
pub struct Rig {
    dir: PathBuf,
    shared: bool,
    added_hosts: RefCell<Vec<u8>>,
    _lock: File,
}

fn rig(args: &[&str]) -> Output {
    run(Command::new(SCRIPT).args(args), "")
}

impl Rig {
    pub fn start() -> Self {
        let dir = PathBuf::from(std::env::var_os("RIG_DIR").unwrap_or("/var/tmp/rig".into()));
        let lock = File::create(dir.join("lock")).expect("the rig needs root, and tests/rig/build to have run");
        lock.lock().expect("the rig's lock");
        let shared = std::env::var_os("RIG_SHARED").is_some_and(|value| value == "1");
        let up = rig(&["status"]).code == 0;
        assert!(up || !shared, "RIG_SHARED=1 needs a rig that is up and serving");
        assert!(shared || !up, "the rig is up already: set RIG_SHARED=1 to use it, or run `tests/rig/rig down`");
        // Made first, so that a rig that comes only half up is taken down too.
        let started = Self { dir, shared, added_hosts: RefCell::default(), _lock: lock };
        if !shared {
            rig(&["up"]).success();
            rig(&["serve"]).success();
        }
        started
    }

    /// Starts those of the hosts that are not there yet. Host N is `root@10.77.0.(10+N)`.
    pub fn hosts(&self, numbers: &[u8]) {
        let new: Vec<u8> = numbers.iter().copied().filter(|n| !self.file(&format!("run/h{n}")).exists()).collect();
        self.added_hosts.borrow_mut().extend(&new);
        on_hosts("host", &new).success();
    }

    /// Pulls the plug, and waits for SSH.
    pub fn reboot(&self, host: u8) {
        on_hosts("reboot", &[host]).success();
    }

    /// Pulls the plug for good. `hosts` installs a blank one in its place.
    pub fn remove(&self, host: u8) {
        on_hosts("remove", &[host]).success();
    }

    /// Reinstalls the host, which gets a new host key.
    pub fn wipe(&self, host: u8) {
        on_hosts("wipe", &[host]).success();
    }

    /// What a script printed, run as root by `sh -e`. It must succeed.
    #[track_caller]
    pub fn ssh(&self, host: u8, script: &str) -> String {
        run(Command::new(SCRIPT).args(["ssh", &host.to_string(), r#"sh -ec "$(cat)""#]), script).success().stdout
    }

    /// Runs any program inside the rig's network.
    pub fn exec(&self, args: &[&str]) -> Output {
        rig(&[&["exec"], args].concat())
    }

    /// What virsh printed about the rig's libvirt. It must succeed.
    #[track_caller]
    pub fn virsh(&self, args: &[&str]) -> String {
        self.exec(&[&["virsh", "-q", "-c", "qemu:///system"], args].concat()).success().stdout
    }

    pub fn lab(&self, name: &str, toml: &str) -> Lab<'_> {
        Lab::new(self, name, toml)
    }

    /// A path below `RIG_DIR`.
    pub fn file(&self, relative_path: &str) -> PathBuf {
        self.dir.join(relative_path)
    }
}

fn on_hosts(action: &str, hosts: &[u8]) -> Output {
    run(Command::new(SCRIPT).arg(action).args(hosts.iter().map(u8::to_string)), "")
}

impl Drop for Rig {
    fn drop(&mut self) {
        let output = if self.shared { on_hosts("remove", self.added_hosts.get_mut()) } else { rig(&["down"]) };
        if !std::thread::panicking() {
            output.success();
        }
    }
}
