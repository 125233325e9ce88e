//! Releases and operators.

use scenarios::eventually;
use serde_json::{Value, json};

use crate::scene::{CHARTS, Scene, assert_has};

const SHOP_AND_OPERATOR: &str = r#"
[helm.shop]
namespace = "store"
chart = "CHARTS/shop"
values_file = "shop.yaml"
values = { extra = true, migration = "true" }

[operator.db]
namespace = "db"
chart = "CHARTS/operator"
resources = [
  { apiVersion = "example.test/v1", kind = "Database", metadata = { name = "scratch", finalizers = ["example.test/hold"] } },
  { apiVersion = "example.test/v1", kind = "Database", metadata = { name = "photos" } },
]
"#;

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn history(scene: &Scene, release: &str) -> Vec<String> {
    let revisions: Vec<Value> = serde_json::from_str(&scene.helm(&format!("history {release} -o json"))).unwrap();
    revisions.iter().map(|revision| revision["status"].as_str().unwrap().to_owned()).collect()
}

fn claim(scene: &Scene, namespace: &str, name: &str, owners: Value) {
    let metadata = json!({ "namespace": namespace, "name": name, "ownerReferences": owners });
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let claim = json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec });
    scene.lab.apply(&claim.to_string());
}

pub fn a_first_up_installs_a_chart_and_an_operator(scene: &mut Scene) {
    scene.lab.env("KUBECONFIG", scene.lab.write("elsewhere", "not a kubeconfig"));
    scene.lab.write("shop.yaml", "greeting: hi\nextra: false\n");
    scene.declare(SHOP_AND_OPERATOR);
    assert_has(
        &scene.plan().changes().join("\n"),
        &["release db/db: - -> chart operator", "Database db/photos: - -> new"],
    );
    scene.up(&[]);

    let cluster = &scene.get("namespace kube-system")["metadata"]["uid"];
    let settings = scene.get("-n store configmap settings");
    assert_eq!(
        settings["data"],
        json!({ "greeting": "hi", "kubernetes": "v1.33.4", "widgets": "true", "cluster": cluster })
    );
    let crds = scene.kubectl("get crd -o jsonpath={.items[*].spec.names.plural}");
    assert_eq!(crds, "databases widgets", "a subchart that is off brings no CRD");

    let made = scene.get("-n store configmap z-first a-last extra installed");
    let made = made["items"].as_array().unwrap();
    assert!(made.iter().map(version).is_sorted(), "hooks go by weight, before and after the templates");
    assert_eq!(made[0]["data"]["UPGRADE"], "false");
    assert_eq!(scene.names("-n store job/migrate configmap/farewell"), [""; 0]);

    assert_eq!(scene.get("namespace db")["metadata"]["labels"]["made-for"], "controller");
    let endpoints = &scene.get("-n db endpointslices")["items"][0];
    assert_eq!(endpoints["endpoints"][0]["conditions"]["ready"], true);
    assert!(version(&scene.get("-n db database photos")) > version(endpoints), "resources wait for the webhook");

    assert_has(&scene.helm("list -A"), &["shop-1.0.0", "operator-1.0.0", "deployed"]);
    assert_has(&scene.helm("get all shop -n store"), &["greeting: hi", "kind: StatefulSet", "name: migrate"]);
}

pub fn an_upgrade_keeps_what_the_chart_made_up(scene: &Scene) {
    let before = scene.get("-n store secret made-up")["data"].clone();
    scene.lab.write("shop.yaml", "greeting: welcome\n");
    scene.lab.edit("extra = true", "extra = false");

    let records = scene.kubectl("get secrets -A -o jsonpath={.items[*].metadata.resourceVersion}");
    let plan = scene.plan();
    assert_eq!(plan.steps(), ["helm.shop update"]);
    assert_eq!(
        plan.changes(),
        [
            "release store/shop revision: 1 -> 2",
            "release store/shop: - -> runs the pre-upgrade hook ConfigMap z-first",
            "release store/shop: - -> runs the pre-upgrade hook Job migrate",
            "release store/shop: - -> runs the pre-upgrade hook ConfigMap a-last",
            "Secret store/made-up data.url: (secret) -> (another secret)",
            "ConfigMap store/settings data.greeting: hi -> welcome",
            "ConfigMap store/extra: no longer declared -> -",
        ]
    );
    assert_eq!(scene.kubectl("get secrets -A -o jsonpath={.items[*].metadata.resourceVersion}"), records);
    scene.up(&["--plan", plan.0["hash"].as_str().unwrap()]);

    let after = scene.get("-n store secret made-up")["data"].clone();
    for key in ["looked-up", "token", "tls.crt", "tls.key"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    let token = scene.secret("-n store made-up", "token");
    assert_eq!(scene.secret("-n store made-up", "url"), format!("https://{token}@shop.example.test?say=welcome"));
    assert_eq!(scene.get("-n store configmap z-first")["data"]["UPGRADE"], "true");
    assert_eq!(scene.names("-n store configmap/extra"), [""; 0]);
    assert_eq!(history(scene, "shop -n store"), ["superseded", "deployed"]);
}

pub fn a_failed_hook_and_a_killed_up_are_finished_by_the_next(scene: &Scene) {
    scene.lab.edit(r#"migration = "true""#, r#"migration = "echo no such table; false""#);
    assert_has(&scene.failing_up(), &["pre-upgrade hook migrate", "Job store/migrate failed", "no such table"]);
    assert_eq!(scene.names("-n store job/migrate").len(), 1, "a failed hook stays, to be looked at");

    scene.lab.edit("migration =", "tidy = true, migration =");
    assert_has(&scene.failing_up(), &["no such table"]);
    assert_eq!(scene.names("-n store job/migrate"), [""; 0], "unless its policy is hook-failed");

    scene.lab.edit("tidy = true, ", "");
    scene.lab.edit("echo no such table; false", "sleep 9999");
    let up = scene.up_in_background(&[]);
    eventually("the hook to start", 60, || {
        let job =
            scene.lab.try_kubectl(&["get", "-n", "store", "job/migrate", "-o", "yaml"]).map_err(|e| e.to_string())?;
        job.contains("sleep 9999").then_some(()).ok_or(job)
    });
    drop(up);
    assert_eq!(history(scene, "shop -n store"), ["superseded", "deployed", "failed", "failed", "pending-upgrade"]);

    scene.lab.edit("sleep 9999", "echo done");
    scene.up(&[]);
    assert_eq!(history(scene, "shop -n store"), ["superseded", "superseded", "failed", "failed", "failed", "deployed"]);
}

pub fn removal_goes_in_reverse_and_keeps_data(scene: &Scene) {
    let uid = &scene.get("-n db database photos")["metadata"]["uid"];
    claim(
        scene,
        "db",
        "photos-1",
        json!([{ "apiVersion": "example.test/v1", "kind": "Database", "name": "photos", "uid": uid }]),
    );
    claim(scene, "store", "data-store-0", json!([]));

    scene.declare(
        &SHOP_AND_OPERATOR[..SHOP_AND_OPERATOR.find("[operator").unwrap()]
            .replace("\"true\"", "\"echo done\"")
            .replace("= true", "= false"),
    );
    assert_eq!(scene.plan().steps(), ["prune update", "uninstall/db/db update"]);
    let up = scene.up_in_background(&[]);
    eventually("the resource to be deleted", 60, || {
        let deleted = scene.kubectl("get -n db database scratch -o jsonpath={.metadata.deletionTimestamp}");
        (!deleted.is_empty()).then_some(()).ok_or("it is not")
    });
    assert_eq!(scene.names("-n db deployments").len(), 1, "the controller stays while a resource needs finalizing");
    scene.kubectl(r#"patch -n db database scratch --type merge -p {"metadata":{"finalizers":null}}"#);
    assert!(up.succeeds());
    assert_eq!(
        scene.names("-n db deployments,databases,pvc"),
        ["database.example.test/photos", "persistentvolumeclaim/photos-1"]
    );

    scene.declare("");
    assert_eq!(scene.plan().steps(), ["uninstall/store/shop destroy"], "a delete hook may erase data");
    assert_has(
        &scene.plan_text(),
        &[
            "Database db/photos is no longer declared, and is kept",
            "2 CRDs of example.test are no longer declared, and are kept",
            "PersistentVolumeClaim store/data-store-0 is no longer declared, and is kept",
            "Secret store/made-up is no longer declared, and is kept",
            "Namespace db is no longer declared, and is kept",
        ],
    );
    scene.failing_up();
    assert_has(&scene.helm("list -A"), &["shop"]);

    scene.up(&["--allow-destroy"]);
    assert_eq!(scene.helm("list -A -q"), "");
    assert_eq!(scene.names("crd,pvc,statefulsets -A"), [""; 0]);
    assert_eq!(scene.names("namespace/db"), [""; 0]);
    assert_eq!(scene.names("-n store configmap farewell kept settings"), ["configmap/farewell", "configmap/kept"]);
    scene.kubectl("delete namespace store --wait=false");
}

pub fn charts_come_from_archives_repositories_and_registries(scene: &Scene) {
    // A version of its own, since the rig's download cache outlives the test.
    let version = format!("1.0.{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let repository = tempfile::TempDir::with_prefix_in("charts-", scene.rig.file("mirror")).unwrap();
    let (folder, name) = (repository.path().display(), repository.path().file_name().unwrap().display());
    scene.helm(&format!("package {CHARTS}/plain --version {version} --destination {folder}"));
    scene.helm(&format!("repo index {folder}"));
    scene.helm(&format!("push {folder}/plain-{version}.tgz oci://10.77.0.1:5000/charts --plain-http"));
    scene.declare(&format!(
        r#"
        [helm.archive]
        chart = "{folder}/plain-{version}.tgz"
        [helm.repository]
        chart = "plain"
        repo = "http://10.77.0.1:8080/{name}"
        version = "{version}"
        [helm.registry]
        chart = "oci://example.test/charts/plain"
        version = "{version}"
        needs = ["helm.archive"]
        "#
    ));
    scene.up(&[]);
    assert_eq!(scene.kubectl("get deployments -o jsonpath={.items[*].status.readyReplicas}"), "1 1 1");

    scene.kubectl("scale deployment registry --replicas 0");
    scene.helm("uninstall archive");
    assert_eq!(scene.names("deployment/archive secret/archive"), [""; 0]);
    assert_has(&scene.plan().changes().join("\n"), &["release default/archive", "registry spec.replicas: 0 -> 1"]);
    scene.up(&[]);
    assert_eq!(history(scene, "registry"), ["deployed"], "drift is set back without a new revision");
    scene.declare("");
    assert_eq!(scene.plan().steps().last().unwrap(), "uninstall/default/archive update");
}

pub fn a_release_of_helm_is_taken_over_without_a_restart(scene: &Scene) {
    scene.helm(&format!(
        "install old {CHARTS}/plain --server-side=false --set nodeSelector.kubernetes\\.io/os=linux --wait"
    ));
    let (pod, token) = (scene.names("pods -l app=old"), scene.secret("old", "token"));
    scene.declare("[helm.old]\nchart = 'CHARTS/plain'\nvalues = { nodeSelector = { 'kubernetes.io/os' = 'linux' } }");
    assert_has(&scene.plan().changes().join("\n"), &["release default/old: - -> is taken over as it is"]);
    scene.up(&[]);
    assert_eq!((scene.names("pods -l app=old"), scene.secret("old", "token")), (pod, token));
    assert_eq!(scene.helm("list -q"), "old\n");

    scene.declare("[helm.old]\nchart = 'CHARTS/plain'");
    scene.up(&[]);
    let selector = &scene.get("deployment old")["spec"]["template"]["spec"]["nodeSelector"];
    assert!(selector.is_null(), "what helm set client-side goes when it is dropped: {selector}");

    scene.helm(&format!("upgrade old {CHARTS}/plain --set replicas=0"));
    assert_has(&scene.plan().changes().join("\n"), &["Deployment default/old spec.replicas: 0 -> 1"]);
}

pub fn a_timeout_says_why(scene: &Scene) {
    claim(scene, "default", "nowhere", json!([]));
    let values =
        ["image = 'example.test/nothing:1'", "script = 'exit 3'", "nodeSelector.disk = 'ssd'", "claim = 'nowhere'"];
    let blocks = values.iter().enumerate().map(|(n, value)| {
        format!("[helm.stuck-{n}]\nchart = 'CHARTS/plain'\ntimeout_seconds = 15\nvalues = {{ {value} }}\n")
    });
    scene.kubectl("create secret generic foreign");
    scene.declare(&(blocks.collect::<String>() + "[helm.foreign]\nchart = 'CHARTS/plain'"));
    let said = scene.failing_up();
    assert_has(&said, &["Secret default/foreign exists, and is not part of release default/foreign"]);
    let failures: Vec<_> = said.lines().filter(|line| line.contains("gave up after 15 s")).collect();
    assert_has(
        &failures.join("\n"),
        &[
            "cannot pull the image example.test/nothing:1",
            "is in a crash loop: container main exited with 3",
            "is unschedulable",
            "waits for the unbound claim nowhere",
        ],
    );

    scene.declare("[helm.stuck-2]\nchart = 'CHARTS/plain'\nwait = false\nvalues = { nodeSelector.disk = 'ssd' }");
    scene.up(&[]);
    assert_eq!(history(scene, "stuck-2"), ["failed", "deployed"]);
}
