//! The objects that typed blocks become.

use serde_json::json;
use topology::apps::HostNeed;

use super::*;

#[test]
fn every_block_becomes_its_objects() {
    let apps = apps(include_str!("every-block.toml"));
    let own = all_objects(&apps).filter(|it| it["metadata"]["name"] != "kube-network-policies");
    insta::assert_snapshot!(serde_saphyr::to_string_multiple(&own.collect::<Vec<_>>()).unwrap());
    assert_eq!(apps.host_needs, [HostNeed::NfsClient].into());
}

#[test]
fn a_workload_recreates_only_where_two_pods_would_clash() {
    let strategy = |settings: &str| {
        let volumes = "[volume.own]\nsize = '1G'\n[volume.nas]\nnfs = 'nas:/a'\n[external.theirs]\nkind = 'PersistentVolumeClaim'";
        let apps = apps(&format!("{volumes}\n[workload.a]\nimage = 'a:1'\n{settings}"));
        object(&apps, "Deployment", "a")["spec"]["strategy"].clone()
    };
    for settings in [
        "mounts = [{ path = '/a', volume = 'own' }]",
        "mounts = [{ path = '/a', volume = 'theirs' }]",
        "ports = [{ port = 80, host_port = 80 }]",
        "devices = ['/dev/ttyUSB0']",
        "patch.spec.strategy.type = 'Recreate'",
    ] {
        assert_eq!(strategy(settings), json!({ "type": "Recreate" }), "{settings}");
    }
    assert_eq!(strategy("mounts = [{ path = '/a', volume = 'nas' }]")["type"], "RollingUpdate");
}

#[test]
fn amounts_are_spelled_as_the_server_spells_them() {
    for (typed, expected) in [
        ("cpu = 0.5", "500m"),
        ("cpu = '2000m'", "2"),
        ("cpu = ' 1.25 '", "1250m"),
        ("memory = '1024 MB'", "1Gi"),
        ("memory = '512m'", "512Mi"),
        ("memory = '1.5Gi'", "1536Mi"),
        ("'gpu.intel.com/i915' = 1", "1"),
    ] {
        let apps = apps(&format!("[workload.a]\nimage = 'a:1'\nresources.limits = {{ {typed} }}"));
        let limits =
            &object(&apps, "Deployment", "a")["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"];
        assert_eq!(limits.as_object().unwrap().values().collect::<Vec<_>>(), [expected], "{typed}");
    }
}

#[test]
fn a_release_layers_its_values_and_an_operator_has_resources() {
    let apps = apps_with(
        r#"[operator.db]
namespace = "data"
chart = "oci://registry.test:5000/charts/db"
version = "1.0.0"
values_file = "values.yaml"
values.size = 2
hooks = false
username = "me"
password = "env:TOKEN"
resources = [{ apiVersion = "db.test/v1", kind = "Db", metadata.name = "one" }]
resources_file = "more.yaml"
"#,
        &[
            ("values.yaml", "size: 1\nname: ${not.a.reference}"),
            ("more.yaml", "{apiVersion: db.test/v1, kind: Db, metadata: {name: two, namespace: default}}"),
        ],
    );
    let release = release(&apps, "operator.db");
    assert_eq!(json!(release.values), json!([{ "size": 1, "name": "${not.a.reference}" }, { "size": 2 }]));
    assert_eq!(
        json!(release.chart),
        json!({ "Oci": { "reference": "registry.test:5000/charts/db", "version": "1.0.0" } })
    );
    assert_eq!(json!(release.login), json!({ "username": "me", "password": { "Env": "TOKEN" } }));
    assert!(!release.hooks);
    assert_eq!(object(&apps, "Db", "one")["metadata"]["namespace"], "data");
    assert_eq!(object(&apps, "Db", "two")["metadata"]["namespace"], "default");
}
