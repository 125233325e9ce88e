//! App blocks, from a lab file to objects.

mod catalog;
mod checks;
mod network;
mod objects;
mod order;
mod references;
mod yaml;

use serde_json::Value;
use topology::apps::{Apps, Block, BlockId, Content, Release};

use crate::support::*;

/// A lab of one node with these blocks, and these files beside it. Its errors, or its apps and its warnings.
fn load_with(blocks: &str, files: &[(&str, &str)]) -> Result<(Apps, String), String> {
    let text = kubeadm("k8s-single", blocks);
    let root = tree(&[files, &[("acme.toml", &text)]].concat());
    let shown =
        |problems: topology::Diagnostics| problems.to_string().replace(&format!("{}/", root.path().display()), "");
    topology::load(&root.path().join("acme.toml")).map(|it| (it.lab.apps, shown(it.warnings))).map_err(shown)
}

#[track_caller]
fn apps(blocks: &str) -> Apps {
    apps_with(blocks, &[])
}

#[track_caller]
fn apps_with(blocks: &str, files: &[(&str, &str)]) -> Apps {
    match load_with(blocks, files) {
        Ok((apps, _)) => apps,
        Err(errors) => panic!("{errors}"),
    }
}

#[track_caller]
fn errors(blocks: &str) -> String {
    load_with(blocks, &[]).unwrap_err()
}

#[track_caller]
fn block<'a>(apps: &'a Apps, id: &str) -> &'a Block {
    let (kind, key) = id.split_once('.').unwrap();
    apps.blocks.get(&BlockId::new(kind, key)).unwrap_or_else(|| panic!("no {id} in {:?}", apps.blocks.keys()))
}

#[track_caller]
fn needs<'a>(apps: &'a Apps, id: &str) -> Vec<&'a str> {
    block(apps, id).needs.iter().map(BlockId::as_str).collect()
}

#[track_caller]
fn release<'a>(apps: &'a Apps, id: &str) -> &'a Release {
    match &block(apps, id).content {
        Content::Release(release) => release,
        _ => panic!("{id} is no release"),
    }
}

fn all_objects(apps: &Apps) -> impl Iterator<Item = &Value> {
    apps.blocks.values().flat_map(|block| match &block.content {
        Content::Objects(objects) => objects,
        Content::Secret(secret) => std::slice::from_ref(&secret.object),
        Content::Release(release) => release.resources.as_deref().unwrap_or_default(),
    })
}

#[track_caller]
fn object<'a>(apps: &'a Apps, kind: &str, name: &str) -> &'a Value {
    all_objects(apps).find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()
}

#[test]
fn every_example_loads_with_no_warning() {
    let examples: Vec<_> = std::fs::read_dir(repository().join("inventory")).unwrap().collect();
    assert!(examples.len() > 3);
    for example in examples {
        let loaded = topology::load(&example.unwrap().path()).unwrap_or_else(|errors| panic!("{errors}"));
        assert_eq!(loaded.warnings.to_string(), "");
    }
}

#[test]
fn the_lab_of_the_guide_loads() {
    let guide = std::fs::read_to_string(repository().join("docs/apps.md")).unwrap().replace('\r', "");
    let examples = guide.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let files = [("traefik.yaml", "{}"), ("wiki.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: wiki}}")];
    let apps = apps_with(&examples.collect::<String>(), &files);
    assert!(needs(&apps, "ingress.web").contains(&"helm.traefik"));
}

#[test]
fn five_thousand_objects_load() {
    let app = |n: usize| {
        let callee = n / 2;
        format!(
            "[workload.w{n}]\nnamespace = 'shop'\nimage = 'a:1'\nenv.NEXT = '${{service.w{callee}.host}}'\n\
             [service.w{n}]\nnamespace = 'shop'\nport = 80\n[ingress.w{n}]\nnamespace = 'shop'\nhost = 'w{n}.test'\n"
        )
    };
    let manifest = |n| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c{n}\n");
    let blocks =
        "[namespace.shop]\n[manifest.many]\npath = 'many.yaml'\n".to_owned() + &(0..1000).map(app).collect::<String>();
    let apps = apps_with(&blocks, &[("many.yaml", &(0..2000).map(manifest).collect::<String>())]);
    assert_eq!(all_objects(&apps).filter(|it| it["kind"] != "NetworkPolicy").count(), 5000 + 1 + 4);
}
