//! `homelab render`, judged by the real helm, kustomize and API server.
#![allow(clippy::unwrap_used)]

mod one_node;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use scenarios::{Rig, Sandbox};
use serde_json::Value;

const BLOCKS: &str =
    concat!(include_str!("../../crates/topology/tests/it/apps/every-block.toml"), include_str!("render/more.toml"));

fn prepare(sandbox: &Sandbox) {
    sandbox.write("apps.toml", &one_node::lab("", BLOCKS));
    sandbox.write("plain.yaml", include_str!("render/plain.yaml"));
}

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.env("TOKEN", "CANARY");
    prepare(&sandbox);
    sandbox
}

fn render(sandbox: &Sandbox, format: &str) -> String {
    sandbox.ok(&["render", "apps.toml", "--format", format, "--out", format]);
    sandbox.path().join(format).display().to_string()
}

#[track_caller]
fn tool(program: &str, args: &[&str]) -> String {
    let output = Command::new(program).args(args).output();
    let output = output.unwrap_or_else(|error| panic!("needs {program} on PATH, as tests/run puts it: {error}"));
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{program} {args:?}:\n{text}{}", String::from_utf8_lossy(&output.stderr));
    text
}

/// By kind, namespace and name.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let key = |it: &Value| {
        format!("{} {} {}", it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]).replace('"', "")
    };
    serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().map(|it| (key(&it), it)).collect()
}

fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| match entry.unwrap().path() {
        path if path.is_dir() => files(&path),
        path => [(path.clone(), std::fs::read_to_string(path).unwrap())].into(),
    };
    folder.read_dir().unwrap().flat_map(read).collect()
}

#[test]
fn helm_and_kustomize_yield_the_same_objects_as_plain_yaml() {
    let sandbox = sandbox();
    let plain = objects(&sandbox.ok(&["render", "apps.toml"]).stdout);
    let awkward = &plain["ConfigMap default awkward"]["data"];
    assert_eq!(awkward["rules.yaml"], "summary: {{ $labels.instance }} is {{{ down }}}\n---\n  indented\n");
    assert_eq!(awkward["breaks"], "\n\na\r\nbc\u{2028}d\n\n");

    let chart = render(&sandbox, "helm");
    tool("helm", &["lint", &chart]);
    assert!(Path::new(&chart).join("templates/deployment-web.yaml").is_file());
    assert_eq!(objects(&tool("helm", &["template", "--include-crds", &chart])), plain);
    assert_eq!(objects(&tool("kustomize", &["build", &render(&sandbox, "kustomize")])), plain);
}

#[test]
fn a_chart_makes_a_secret_from_its_values() {
    let sandbox = sandbox();
    let rendered =
        tool("helm", &["template", &render(&sandbox, "helm"), "--set-string", "secrets.shop.db.password=0644"]);
    let objects = objects(&rendered);
    assert_eq!(objects["Secret shop db"]["stringData"]["password"], "0644");
    assert_eq!(objects.keys().filter(|key| key.starts_with("Secret ")).count(), 1);
}

#[test]
fn a_gitops_folder_has_an_application_for_each_release_and_keeps_the_order() {
    let sandbox = sandbox();
    let objects = objects(&tool("kustomize", &["build", &render(&sandbox, "gitops")]));
    let source = &objects["Application argocd wiki"]["spec"]["source"];
    assert_eq!([&source["repoURL"], &source["chart"]], ["registry.example.org/charts", "wiki"]);
    assert_eq!(source["helm"]["valuesObject"], serde_json::json!({ "title": "Notes" }));
    let wave = |key: &str| -> u32 {
        objects[key]["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].as_str().unwrap().parse().unwrap()
    };
    assert!(wave("Namespace null shop") < wave("ConfigMap shop web.conf"));
    assert!(wave("ConfigMap shop web.conf") < wave("Deployment shop web"));
    // Argo CD waits for each wave to be healthy, and a claim may not bind until its pod is there.
    assert_eq!(wave("PersistentVolumeClaim shop data"), wave("StatefulSet shop db"));
    assert!(objects.contains_key("Application argocd site"));
}

#[test]
fn no_format_holds_a_secret_and_each_says_what_it_lacks() {
    let sandbox = sandbox();
    for format in ["yaml", "helm", "kustomize", "gitops"] {
        let output = sandbox.ok(&["render", "apps.toml", "--format", format, "--out", format]);
        assert!(
            output.stderr.contains("Secret default/plain") && output.stderr.contains("release wiki/wiki"),
            "{output}"
        );
        let written: String = files(&sandbox.path().join(format)).into_values().collect();
        assert!(written.contains("kind: Deployment") && !format!("{written}{output}").contains("CANARY"), "{format}");
    }
}

#[test]
fn it_replaces_its_own_files_and_no_others() {
    let sandbox = sandbox();
    let again = || sandbox.run(&["render", "apps.toml", "--format", "kustomize", "--out", "out"]);
    let refused = |file: &str| {
        let before = files(&sandbox.path().join("out"));
        let output = again();
        assert!(output.code != 0 && output.stderr.contains(file), "{output}");
        assert_eq!(files(&sandbox.path().join("out")), before);
    };
    let theirs = sandbox.write("out/kustomization.yaml", "mine");
    refused("kustomization.yaml");
    std::fs::rename(theirs, sandbox.path().join("out/notes.yaml")).unwrap();
    again().success();
    sandbox.write("out/deployment-web.yaml", "edited");
    refused("deployment-web.yaml");

    sandbox.write("apps.toml", &one_node::lab("", "[config_map.only]"));
    assert!(again().success().stderr.contains("deployment-web.yaml"));
    let left = files(&sandbox.path().join("out"));
    let names: Vec<_> = left.keys().map(|path| path.file_name().unwrap().to_str().unwrap()).collect();
    assert_eq!(
        names,
        [".homelab-render", "configmap-only.yaml", "deployment-web.yaml", "kustomization.yaml", "notes.yaml"]
    );
    assert_eq!([sandbox.read("out/notes.yaml"), sandbox.read("out/deployment-web.yaml")], ["mine", "edited"]);
}

#[test]
fn a_plan_says_what_default_deny_blocks() {
    let plan = sandbox().ok(&["plan", "apps.toml", "--offline"]);
    assert!(plan.stdout.contains("note: Default deny in shop allows DNS"), "{plan}");
}

#[test]
fn a_plan_refuses_a_pool_with_an_address_that_a_vm_will_get() {
    let sandbox = Sandbox::new();
    let cluster = "[cluster]\ndistribution = 'kubeadm'\ntopology = 'k8s-ha'\nversion = 'v1.33.4'\naddons = ['metallb']";
    let plan = |pool: &str| {
        let blocks = format!("[network]\nsubnet = '192.0.2.0/24'\n[addon.metallb]\npool = '{pool}'");
        sandbox.write("vms.toml", &format!("{cluster}\n{blocks}"));
        sandbox.run(&["plan", "vms.toml", "--offline"])
    };
    for (pool, holder) in [("192.0.2.3-192.0.2.9", "the address of cp-1"), ("192.0.2.2", "the cluster's vip")] {
        let refused = plan(pool);
        assert!(refused.code != 0 && refused.stderr.contains(holder), "{refused}");
    }
    plan("192.0.2.200-192.0.2.209").success();
}

#[test]
fn the_examples_render_in_every_format() {
    let sandbox = Sandbox::new();
    for example in ["mini-pcs", "home-server.toml", "gitops.toml"] {
        let lab = format!("{}/../inventory/{example}", env!("CARGO_MANIFEST_DIR"));
        let out = sandbox.path().join("out").display().to_string();
        for (format, program, verb) in
            [("helm", "helm", "lint"), ("kustomize", "kustomize", "build"), ("gitops", "kustomize", "build")]
        {
            sandbox.ok(&["render", &lab, "--format", format, "--out", &out]);
            tool(program, &[verb, &out]);
        }
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_chart_brings_the_network_and_the_api_server_accepts_every_format() {
    let rig = Rig::start();
    rig.hosts(&[one_node::HOST]);
    // Any cluster would do, so this is one whose node is Ready only once a chart has brought its pod network.
    let network = concat!("[addon.flannel]\nchart = '", env!("CARGO_MANIFEST_DIR"), "/charts/bridge'");
    let lab = rig.lab("one", &one_node::lab("cni = 'flannel'", network));
    lab.ok(&["up", "--yes"]);
    assert_eq!(rig.ssh(one_node::HOST, "ls /etc/cni/net.d"), "10-bridge.conflist\n");
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=0", "nodes", "--all"]);

    // A dry run creates nothing, so what the objects go in, and their kinds, must be there.
    for namespace in ["shop", "argocd"] {
        lab.kubectl(&["create", "namespace", namespace]);
    }
    lab.apply(include_str!("render/plain.yaml"));
    lab.kubectl(&["wait", "--for=condition=Established", "crd/applications.argoproj.io"]);

    let sandbox = lab.sandbox();
    prepare(sandbox);
    let chart = tool("helm", &["template", &render(sandbox, "helm"), "--set-string", "secrets.shop.db.password=a"]);
    let chart = lab.write("chart.yaml", &chart).display().to_string();
    for (flag, path) in [
        ("-f", render(sandbox, "yaml")),
        ("-f", chart),
        ("-k", render(sandbox, "kustomize")),
        ("-k", render(sandbox, "gitops")),
    ] {
        let accepted = lab.kubectl(&["apply", "--dry-run=server", "--validate=strict", flag, &path]);
        assert!(accepted.contains("deployment.apps/web created"), "{accepted}");
    }
}
