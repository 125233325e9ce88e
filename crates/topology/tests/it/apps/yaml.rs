//! Manifests and values files as people save them.

use serde_json::json;

use super::*;

const MANIFEST: &str = "[manifest.a]\npath = 'a.yaml'";
const CLEAN: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    one\n    two\n";

fn read(text: &str) -> Result<Vec<Value>, String> {
    load_with(MANIFEST, &[("a.yaml", text)]).map(|(apps, _)| all_objects(&apps).cloned().collect())
}

#[test]
fn how_a_manifest_is_saved_does_not_matter() {
    let clean = read(CLEAN).unwrap();
    assert_eq!(clean[0]["data"]["text"], "one\ntwo\n");
    for text in [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("---\n# nothing\n---\n{CLEAN}---\n\n---\n...\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {}", CLEAN.replace('\n', "\n  ")),
        CLEAN.replace("  name: a", "  <<: &base {name: a}"),
        CLEAN.replace("  name: a", "  name: a\n  uid: 1f\n  resourceVersion: '7'\n  creationTimestamp: null")
            + "status: {}",
        serde_json::to_string_pretty(&clean[0]).unwrap().replace("  ", "\t"),
    ] {
        assert_eq!(read(&text).as_ref(), Ok(&clean), "{text:?}");
    }
}

#[test]
fn a_folder_is_its_manifests() {
    let files = [
        ("k8s/a.yaml", CLEAN),
        ("k8s/b.YML", &CLEAN.replace("name: a", "name: b")),
        ("k8s/README.md", "# ["),
        ("k8s/._a.yaml", "["),
    ];
    assert_eq!(all_objects(&apps_with("[manifest.a]\npath = 'k8s'", &files)).count(), 2);
}

#[test]
fn scalars_mean_what_they_mean_to_helm() {
    let text = "a: on\nb: 0644\nc: 1e3\nd: 'on'\ne: '0644'\nf: 1.5\ng: ~\nh: 2024-01-02\ni: 0x1F\nj: 12:30\nk: No\nl: 1_000\n8: 0o17\n";
    let apps =
        apps_with("[helm.a]\nchart = 'oci://r.test/a'\nversion = '1'\nvalues_file = 'a.yaml'", &[("a.yaml", text)]);
    let expected = json!([{
        "a": true, "b": 420, "c": 1000, "d": "on", "e": "0644", "f": 1.5, "g": null, "h": "2024-01-02", "i": 31,
        "j": "12:30", "k": false, "l": 1000, "8": 15,
    }]);
    assert_eq!(json!(release(&apps, "helm.a").values), expected);
}

#[test]
fn a_bad_manifest_is_refused_at_its_place() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n  \
                      template:\n    metadata: {labels: {app: web}}\n    spec: {containers: [{name: web, image: 'a:1'}]}\n";
    let service = "---\napiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {selector: {app: wep}}\n";
    let cases = [
        "# nothing\n".to_owned(),
        "- a list\n".to_owned(),
        CLEAN.replace("  name: a", "\tname: a"),
        CLEAN.replace("kind", "Kind"),
        CLEAN.replace("ConfigMap", "configmap"),
        CLEAN.replace("kind: ", "kind:\u{a0}"),
        "metadata:\n\u{a0}\u{a0}name: a\n".to_owned(),
        format!("{CLEAN}  text: again\n"),
        format!("{CLEAN}  debug: on\n"),
        format!("{CLEAN}---\n# é\n{CLEAN}"),
        format!("{CLEAN}  password: \"CANARY\n"),
        format!("{CLEAN}  password: *CANARY\n"),
        format!("{CLEAN}  password: !!int CANARY\n"),
        format!("{CLEAN}  password: {{{{ .Values.a }}}}\n"),
        deployment.replace("{labels: {app: web}}", "{labels: {app: site}}"),
        deployment.replace("image:", "env: [{name: PORT, value: 80}], image:"),
        deployment.replace("image:", "envFrom: [{secretRef: {name: db}}], image:"),
        format!("{deployment}{service}"),
        "[".repeat(100_000),
        "a0: &a0 [x]\n".to_owned() + &(1..30).map(level).collect::<String>(),
        "# padding\n".repeat(2 << 20),
    ];
    let messages = cases.map(|text| read(&text).unwrap_err()).join("\n");
    assert!(!messages.contains("CANARY"), "{messages}");
    insta::assert_snapshot!(messages);
}
