//! Typed blocks and manifests: diffs, drift and prune.

use scenarios::eventually;
use serde_json::json;

use crate::scene::{Scene, assert_has};

pub fn scaling_down_deletes_no_claim_unasked(scene: &Scene) {
    let set = include_str!("shrinking.yaml");
    scene.lab.write("shrinking.yaml", set);
    scene.declare("[manifest.logs]\npath = 'shrinking.yaml'\nwait = false");
    scene.up(&[]);
    eventually("the claim to be made", 60, || scene.lab.try_kubectl(&["get", "pvc", "data-logs-0"]));

    scene.lab.write("shrinking.yaml", &set.replace("replicas: 1", "replicas: 0"));
    assert_has(&scene.failing_up(), &["the claims of the pods that StatefulSet default/logs gives up"]);
    assert_eq!(scene.get("statefulset logs")["spec"]["replicas"], 1);
    scene.up(&["--allow-destroy"]);
    eventually("the claim to go", 60, || scene.names("pvc").is_empty().then_some(()).ok_or("it is there"));
}

pub fn every_typed_kind_converges(scene: &Scene) {
    scene.kubectl("create configmap older --from-literal mine=yes");
    scene.lab.write("stand-ins.yaml", include_str!("stand-ins.yaml"));
    scene.declare(include_str!("typed.toml"));
    scene.up(&[]);
    let ready = "get -n shop deployment/web statefulset/db -o jsonpath={.items[*].status.readyReplicas}";
    assert_eq!(scene.kubectl(ready), "3 1");
    assert_eq!(scene.get("-n shop job seed")["status"]["succeeded"], 1);
    let others = "-n shop ds/agent cronjob/nightly ingress/web pvc/photos networkpolicy/agent";
    assert_eq!(scene.names(others).len() + scene.names("application/blog").len(), 6);
    scene.kubectl("wait -n shop pvc/media --for=jsonpath={.status.phase}=Bound");
    assert_eq!(scene.get("pv shop.media")["spec"]["nfs"]["server"], "nas.example.test");
    assert_eq!(scene.names("-n shop job/once"), [""; 0]);
    assert_eq!(scene.plan().steps(), [""; 0], "a Job that cleaned itself up does not run again");
}

pub fn a_plan_shows_one_field_and_only_applies_one_block(scene: &Scene) {
    scene.lab.edit("replicas = 3", "replicas = 4");
    let plan = scene.plan();
    assert_eq!(plan.steps(), ["workload.web update"]);
    assert_eq!(plan.changes(), ["Deployment shop/web spec.replicas: 3 -> 4"]);
    let text = scene.plan_text();
    assert_has(text.lines().find(|line| line.contains("unchanged:")).expect(&text), &["volume.photos", "workload.db"]);

    scene.lab.edit("0 3 29 2 *", "0 4 29 2 *");
    scene.up(&["--only", "workload.web"]);
    assert_eq!(scene.get("-n shop deployment web")["status"]["readyReplicas"], 4);
    assert_eq!(scene.plan().changes(), ["CronJob shop/nightly spec.schedule: 0 3 29 2 * -> 0 4 29 2 *"]);

    scene.lab.edit("replicas = 4", "replicas = 1");
    scene.lab.edit("blue", "green");
    assert_has(&scene.plan().steps().join("\n"), &["config_map.settings update", "workload.web disrupt"]);
    scene.up(&[]);
    assert_eq!(scene.variable("-n shop deployment/web", "colour"), "green");
}

pub fn hand_edits_are_drift_and_controllers_are_not(scene: &Scene) {
    scene.kubectl("set image -n shop cronjob/nightly *=example.test/busybox:2");
    scene.kubectl(r#"patch -n shop configmap settings -p {"data":{"colour":null}}"#);
    scene.kubectl("delete -n shop ingress web");
    scene.kubectl(r#"patch -n shop service web --field-manager mesh-controller -p {"spec":{"type":"LoadBalancer"}}"#);
    scene.kubectl("autoscale -n shop deployment web --min 2 --max 2");
    eventually("the autoscaler to act", 90, || {
        let replicas = scene.kubectl("get -n shop deployment web -o jsonpath={.spec.replicas}");
        (replicas == "2").then_some(()).ok_or(replicas)
    });

    let mut changes = scene.plan().changes();
    changes.retain(|change| !change.contains("has drifted"));
    changes.sort();
    let [colour, image, ingress] = &changes[..] else { panic!("{changes:#?}") };
    assert_eq!(colour, "ConfigMap shop/settings data.colour: - -> green");
    assert_has(image, &["CronJob shop/nightly", "image: example.test/busybox:2 -> example.test/busybox:1"]);
    assert_eq!(ingress, "Ingress shop/web: - -> new");
    assert_has(
        &scene.plan_text(),
        &["spec.replicas is left to its autoscaler", "spec.type is left to mesh-controller"],
    );

    scene.lab.edit("env = { DB_HOST", "env = { DEBUG = 1, DB_HOST");
    scene.up(&[]);
    assert_eq!(
        scene.get("-n shop deployment web")["spec"]["replicas"],
        2,
        "an edit leaves the autoscaler's field alone"
    );
    scene.kubectl("delete -n shop hpa web");
    assert_has(&scene.plan().changes().join("\n"), &["Deployment shop/web spec.replicas: 2 -> 1"]);
}

pub fn what_cannot_change_in_place_is_replaced_unless_it_is_data(scene: &Scene) {
    let claim = scene.get("-n shop pvc photos")["metadata"]["uid"].clone();
    scene.lab.edit(r#"["echo", "first"]"#, r#"["echo", "second"]"#);
    scene
        .lab
        .edit("replicas = 1\n", "replicas = 1\nmounts = [{ volume = 'photos', path = '/photos' }]\nwait = false\n");
    scene.up(&[]);
    assert_eq!(scene.kubectl("logs -n shop job/seed"), "second\n");
    assert_eq!(scene.get("-n shop deployment web")["spec"]["strategy"]["type"], "Recreate");

    scene.lab.edit(r#"storage_class = "none""#, r#"storage_class = "other""#);
    assert_has(&scene.failing_up(), &["PersistentVolumeClaim shop/photos cannot be changed in this way"]);
    assert_eq!(scene.get("-n shop pvc photos")["metadata"]["uid"], claim);
}

pub fn prune_takes_only_what_the_lab_established(scene: &Scene) {
    let mut copy = scene.get("-n shop configmap settings");
    copy["metadata"] = json!({ "namespace": "shop", "name": "copy", "labels": copy["metadata"]["labels"] });
    scene.lab.apply(&copy.to_string());

    let uid = &scene.get("ingressclass stand-in")["metadata"]["uid"];
    let owner = json!({ "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "name": "stand-in", "uid": uid });
    let metadata = json!({ "name": "tenant", "ownerReferences": [owner] });
    scene.lab.apply(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }).to_string());
    let finalizers = r#"patch application blog --type merge -p {"metadata":{"finalizers":LIST}}"#;
    scene.kubectl(&finalizers.replace("LIST", r#"["resources-finalizer.argocd.argoproj.io"]"#));

    scene.declare("");
    assert_has(
        &scene.plan_text(),
        &["it and all that it owns, with Namespace tenant", "it and all that it has deployed"],
    );
    scene.kubectl(&finalizers.replace("LIST", "null"));
    scene.kubectl(r#"patch namespace tenant --type merge -p {"metadata":{"ownerReferences":null}}"#);
    assert_eq!(scene.plan().steps(), ["prune update"]);
    scene.up(&[]);
    let kinds =
        "deployments,statefulsets,daemonsets,jobs,cronjobs,services,ingresses,networkpolicies,secrets,pvc,configmaps";
    assert_eq!(
        scene.names(&format!("-n shop {kinds}")),
        ["persistentvolumeclaim/media", "persistentvolumeclaim/photos", "configmap/copy", "configmap/kube-root-ca.crt"]
    );
    assert_eq!(scene.names("ingressclasses,applications"), [""; 0]);
    let older = scene.get("configmap older");
    assert_eq!((&older["data"]["mine"], older["metadata"].get("labels")), (&"yes".into(), None));
    let kept =
        ["PersistentVolumeClaim shop/photos", "Namespace shop", "CustomResourceDefinition applications.argoproj.io"];
    assert_has(&scene.plan_text(), &[&kept[..], &["PersistentVolume shop.media"]].concat());

    scene.declare("[namespace.shop]\ndefault_deny = false");
    scene.up(&["--allow-destroy"]);
    assert_eq!(scene.names("-n shop pvc,pv,crd"), [""; 0]);
    assert_eq!(scene.names("-n shop configmap/copy").len(), 1);
}
