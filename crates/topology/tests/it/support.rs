use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use topology::{Lab, Machine, Size};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A `[cluster]` block of four lines, then `rest`.
pub fn kubeadm(topology: &str, rest: &str) -> String {
    format!("[cluster]\ndistribution = \"kubeadm\"\ntopology = \"{topology}\"\nversion = \"v1.33.4\"\n{rest}")
}

pub fn k3s(topology: &str, rest: &str) -> String {
    kubeadm(topology, rest).replacen("kubeadm", "k3s", 1)
}

pub fn host(name: &str, role: &str, target: &str) -> String {
    format!("[node.{name}]\nrole = \"{role}\"\nssh = \"{target}\"\n")
}

pub fn tree(files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

/// The errors have paths relative to `root`.
pub fn load_in(root: &TempDir, lab: &str) -> Result<Lab, String> {
    let prefix = format!("{}/", root.path().display());
    let loaded = topology::load(&root.path().join(lab));
    loaded.map(|loaded| loaded.lab).map_err(|errors| errors.to_string().replace(&prefix, ""))
}

pub fn load(text: &str) -> Result<Lab, String> {
    load_in(&tree(&[("acme.toml", text)]), "acme.toml")
}

/// Everything but where the lab was.
pub fn meaning(lab: Lab) -> serde_json::Value {
    serde_json::to_value(Lab { path: PathBuf::new(), ..lab }).unwrap()
}

pub fn size(lab: &Lab, node: &str) -> Size {
    match lab.nodes[node].machine {
        Machine::Vm { size, .. } => size,
        Machine::Ssh { .. } => panic!("{node} is not a VM"),
    }
}
