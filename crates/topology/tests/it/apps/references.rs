//! `${kind.key.field}`.

use serde_json::json;

use super::*;

#[test]
fn a_reference_reads_a_value_of_any_type_and_orders_the_blocks() {
    let apps = apps(
        r#"[workload.db]
name = "postgres"
image = "db:1"
port = 5432
[service.db]
port = "${workload.db.port}"
[config_map.a]
data."app.conf" = "${service.db.host}:${ service.db.port } $${HOME} $HOME $$"
[config_map.b]
data = { COPY = "${config_map.a.data.app.conf}", SELF = "${config_map.b.name}", DB = "${workload.db.name}" }
"#,
    );
    let text = "db.default.svc.cluster.local:5432 ${HOME} $HOME $$";
    assert_eq!(object(&apps, "ConfigMap", "b")["data"], json!({ "COPY": text, "SELF": "b", "DB": "postgres" }));
    assert_eq!(object(&apps, "Service", "db")["spec"]["selector"], json!({ "app.kubernetes.io/name": "postgres" }));
    assert_eq!(needs(&apps, "config_map.b"), ["config_map.a", "workload.db"]);
}

#[test]
fn one_generated_value_can_serve_a_chart_and_two_secrets() {
    let apps = apps(
        r#"[secret.db]
source.password = "generate:"
[secret.copy]
source.PASS = "${secret.db.password}"
[helm.db]
chart = "oci://registry.test/db"
version = "1.0.0"
secret_values = { "auth.password" = "${secret.db.password}", a.key = "generate:", 'b\.ini'.key = "generate:16" }
"#,
    );
    let generated = |key, length| json!({ "Generate": { "key": key, "length": length } });
    let shared = generated("secret.db.password", 32);
    assert_eq!(json!(block(&apps, "secret.copy").content)["Secret"]["sources"]["PASS"], shared);
    let expected = json!([
        [["a", "key"], generated("helm.db.a.key", 32)],
        [["auth", "password"], shared],
        [["b.ini", "key"], generated("helm.db.b.ini.key", 16)],
    ]);
    assert_eq!(json!(release(&apps, "helm.db").secret_values), expected);
}

#[test]
fn references_cannot_grow_or_nest_without_limit() {
    let doubling = |n: usize| format!("v{n} = '${{config_map.a.data.v{0}}}${{config_map.a.data.v{0}}}'\n", n - 1);
    let lines: String = (1..30).map(doubling).collect();
    assert!(errors(&format!("[config_map.a.data]\nv0 = '{}'\n{lines}", "x".repeat(1000))).contains("limit of 32 MiB"));
    let chain: String = (0..5000).map(|n| format!("v{n} = '${{config_map.a.data.v{}}}'\n", n + 1)).collect();
    assert!(errors(&format!("[config_map.a.data]\n{chain}v5000 = 'x'")).contains("limit of 32"));
}

#[test]
fn a_secret_typed_by_mistake_is_not_repeated() {
    let chart = "[helm.a]\nchart = 'oci://registry.test/a'\nversion = '1'\n";
    for blocks in [
        "[secret.a]\nsource.b = 'CANARY'".to_owned(),
        "[secret.a]\nsource = 'CANARY'".to_owned(),
        "[secret.a]\nsource.b = '${CANARY}'".to_owned(),
        "[secret.a]\nsource.b = 'secret:CANARY.CANARY'".to_owned(),
        "[secret.a]\ndata = { b = 'CANARY' }".to_owned(),
        format!("{chart}secret_values.b = 'CANARY'"),
        format!("{chart}secret_values = 'CANARY'"),
        format!("{chart}username = 'me'\npassword = 'CANARY'"),
        chart.replace("oci://", "oci://me:CANARY@"),
        "[argocd_application.a]\nrepo_url = 'https://CANARY@example.org/a'\npath = '.'".to_owned(),
    ] {
        let errors = errors(&blocks);
        assert!(!errors.contains("CANARY"), "{errors}");
    }
}
