//! The commands that need no machine.

use insta::assert_snapshot;
use scenarios::Sandbox;
use serde_json::{Value, json};

const SINGLE: &str = "[cluster]\ndistribution = 'kubeadm'\ntopology = 'k8s-single'\nversion = 'v1.33.4'\n";

fn with_lab(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("inventory/acme.toml", text);
    sandbox
}

fn plan(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.ok(&["plan", "--offline", "--json"]).stdout).expect("the plan is JSON")
}

#[test]
fn init_writes_a_lab_that_plans_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    assert!(sandbox.ok(&["init", "acme"]).stderr.contains("homelab up acme"));
    assert_eq!(sandbox.ok(&["validate"]).stdout, "acme is valid: 4 nodes, 0 app blocks\n");
    let memory: u64 =
        plan(&sandbox)["nodes"].as_array().unwrap().iter().map(|node| node["memory_mib"].as_u64().unwrap()).sum();
    assert_eq!(memory, 8 * 1024);
    assert_eq!(sandbox.run(&["init", "acme", "--topology", "k8s-ha"]).code, 2);
    assert!(sandbox.read("acme.toml").contains("k8s-multi"));
    assert!(sandbox.ok(&["list"]).stdout.contains("acme  not created  k8s-multi  4"));
}

#[test]
fn a_plan_reads_well() {
    let sandbox = with_lab(SINGLE);
    let hash = plan(&sandbox)["hash"].as_str().unwrap().to_owned();
    let text = sandbox.ok(&["plan", "acme", "--offline"]).stdout;
    assert_snapshot!(text.replace(&hash, "HASH").replace("arm64", "amd64"));
}

#[test]
fn the_json_plan_has_the_documented_fields_and_a_hash_of_its_inputs() {
    let sandbox = with_lab(SINGLE);
    let first = plan(&sandbox);
    let mut node = first["nodes"][0].clone();
    assert!(node["address"].take().is_string());
    let expected = json!({"name": "cp-1", "role": "control-plane", "backend": "libvirt", "cpus": 2, "memory_mib": 4096, "disk_gib": 80, "address": null});
    assert_eq!(node, expected);
    let init = first["steps"].as_array().unwrap().iter().find(|step| step["id"] == "init").unwrap();
    assert_eq!((&first["lab"], &init["target"], &init["effect"]), (&json!("acme"), &json!("cp-1"), &json!("create")));
    assert!(init["summary"].is_string() && init["needs"].as_array().unwrap().contains(&json!("images/cp-1")));

    sandbox.write("inventory/acme.toml", &format!("\u{feff}# a comment\r\n{}", SINGLE.replace('\n', " \r\n")));
    assert_eq!(plan(&sandbox)["hash"], first["hash"]);
    sandbox.write("inventory/acme.toml", &format!("{SINGLE}[kubelet]\nmaxPods = 50"));
    assert_ne!(plan(&sandbox)["hash"], first["hash"]);
}

#[test]
fn graphs_and_checks() {
    let sandbox = with_lab(SINGLE);
    assert_eq!(sandbox.run(&["plan", "--offline", "--check"]).code, 3);
    let dot = sandbox.ok(&["plan", "--offline", "--graph"]).stdout;
    assert!(dot.starts_with("digraph") && dot.contains("label=\"vm/cp-1\"") && dot.contains(" -> "));
    assert!(sandbox.ok(&["plan", "--offline", "--graph", "mermaid"]).stdout.starts_with("flowchart"));
}

#[test]
fn bad_input_exits_2_and_says_all_that_is_wrong() {
    let text = "[cluster]\ndistribution = 'k0s'\ntopology = 'k8s-multi'\nversion = 'v1.33.4'\n[node.worker-2]\ncpus = \"three\"\n";
    let (bad, good) = (with_lab(text), with_lab(SINGLE));
    let runs = [
        bad.run(&["up", "--yes"]),
        good.run(&["up", "other", "--yes"]),
        good.run(&["plan", "--offline", "--replace", "nuc"]),
        good.run(&["backup", "--encrypt-to", "AGE-SECRET-KEY-1"]),
        good.run(&["restore", "inventory/acme.toml"]),
    ];
    assert!(runs.iter().all(|run| run.code == 2 && run.stdout.is_empty()));
    assert_snapshot!(runs.map(|run| run.stderr).join("\n"));
}

#[test]
fn doctor_names_what_is_missing_and_the_command_that_installs_it() {
    let sandbox = Sandbox::new();
    let socket = sandbox.path().join("no-libvirt");
    sandbox.write(
        "acme.toml",
        &format!("{SINGLE}[hypervisor.here]\nuri = 'qemu+unix:///system?socket={}'", socket.display()),
    );
    let output = sandbox.run(&["doctor", "acme"]);
    assert!(
        output.code == 1 && output.stdout.contains("problem libvirt") && output.stdout.contains("apt install"),
        "{output}"
    );
}

#[test]
fn the_schema_and_completions_are_printed() {
    let sandbox = Sandbox::new();
    let schema: Value = serde_json::from_str(&sandbox.ok(&["schema"]).stdout).unwrap();
    assert_eq!(schema["properties"]["workers"]["properties"]["cpus"]["maximum"], 64);
    assert!(sandbox.ok(&["completions", "bash"]).stdout.contains("kubeconfig"));
}
