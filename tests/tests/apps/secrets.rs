//! Secret sources, and that their values stay out of sight.

use std::fs;
use std::path::{Path, PathBuf};

use age::secrecy::ExposeSecret;

use crate::scene::{Scene, assert_has};

/// In every value that the scenario supplies.
const CANARY: &str = "canary";
/// It in base64, as a value starts.
const ENCODED_CANARY: &str = "Y2FuYXJ5";

const APPS: &str = r#"
[secret.all]
source = { env = "env:PASSWORD", file = "file:password.txt", age = "age:password.age", command = "command:cat password.txt", made = "generate:" }

[workload.user]
image = "example.test/busybox:1"
command = ["sleep", "9999"]
env_from = ["secret.all"]
patch = { spec.template.spec.terminationGracePeriodSeconds = 0 }

[helm.given]
chart = "CHARTS/plain"
secret_values = { password = "env:PASSWORD" }

[helm.made]
chart = "CHARTS/plain"
values = { replicas = 0 }
secret_values = { password = "generate:" }
"#;

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn store(scene: &Scene) -> PathBuf {
    files_under(&scene.lab.sandbox().root().join("data"))
        .into_iter()
        .find(|file| file.ends_with("secrets.json"))
        .unwrap()
}

/// Not in the transcript, since showing the value is its job.
fn secret_command(scene: &Scene, verb: &str, key: &str) -> String {
    scene.lab.sandbox().ok(&["secret", verb, scene.lab.path().to_str().unwrap(), key]).stdout.trim_end().to_owned()
}

pub fn every_source_reaches_the_cluster(scene: &mut Scene) {
    scene.declare(APPS);
    let identity = age::pq::Identity::generate();
    scene.lab.write("password.txt", "canary-file\r\n");
    scene.lab.write("password.age", &age::encrypt_and_armor(&identity.to_public(), b"canary-age\n").unwrap());
    assert_has(&scene.failing_up(), &["PASSWORD is not set", "there is no age identity"]);
    assert_eq!(scene.names("secret/all secret/made"), [""; 0]);

    scene.lab.env("PASSWORD", "canary-env");
    scene.lab.env("AGE_IDENTITY_FILE", scene.lab.write("key.txt", identity.to_string().expose_secret()));
    let saved = fs::read(store(scene)).unwrap();
    assert_eq!(scene.plan().0["hash"], scene.plan().0["hash"]);
    assert_eq!(fs::read(store(scene)).unwrap(), saved, "a plan generates nothing");
    scene.up(&[]);
    let values = ["env", "file", "age", "command", "made"].map(|name| scene.variable("deployment/user", name));
    let made = secret_command(scene, "show", "secret.all.made");
    assert_eq!(values, ["canary-env", "canary-file", "canary-age", "canary-file", &made]);
    assert_eq!(scene.secret("given", "password"), "canary-env");
    assert_eq!(scene.secret("made", "password"), secret_command(scene, "show", "helm.made.password"));
}

pub fn a_change_rolls_the_workloads_that_use_it(scene: &mut Scene) {
    scene.lab.env("PASSWORD", "canary-other");
    let plan = scene.plan();
    assert_eq!(plan.steps(), ["helm.given disrupt", "secret.all update", "workload.user disrupt"]);
    assert_has(
        &plan.changes().join("\n"),
        &["Secret default/all data.env", "env[DSN].value: (secret) -> (another secret)"],
    );
    scene.lab.env("PASSWORD", "canary-third");
    assert_ne!(scene.plan().0["hash"], plan.0["hash"]);
    scene.up(&[]);
    assert_eq!(scene.variable("deployment/user", "env"), "canary-third");
    assert_eq!(scene.variable("deployment/given", "password"), "canary-third");
}

pub fn generated_values_rotate_and_survive_a_lost_file(scene: &Scene) {
    let old = scene.secret("all", "made");
    secret_command(scene, "rotate", "secret.all.made");
    scene.up(&[]);
    let (new, in_chart) = (scene.secret("all", "made"), scene.secret("made", "password"));
    assert_ne!(new, old);
    assert_eq!(secret_command(scene, "show", "secret.all.made.previous"), old);
    assert_eq!(scene.rollouts("user"), 3);

    fs::remove_file(store(scene)).unwrap();
    assert_eq!(scene.plan().steps(), ["save/secrets update"]);
    scene.up(&[]);
    assert_eq!(secret_command(scene, "show", "secret.all.made"), new);
    assert_eq!(secret_command(scene, "show", "helm.made.password"), in_chart);
    assert_eq!(scene.rollouts("user"), 3);
}

pub fn no_value_was_ever_shown(scene: &Scene) {
    // The API server quotes a value that it refuses.
    scene.lab.edit(r#"{ password = "env:PASSWORD" }"#, r#"{ password = "env:PASSWORD", claim = "env:PASSWORD", "nodeSelector.a" = "command:echo 'canary\" with spaces'" }"#);
    assert_has(&scene.failing_up(), &["Invalid value: \"(secret)\""]);

    let logs = files_under(&scene.lab.sandbox().root().join("state"));
    assert!(!logs.is_empty());
    let mut shown: Vec<_> = logs.iter().map(|log| fs::read_to_string(log).unwrap()).collect();
    shown.extend([scene.transcript.take(), scene.helm("history given"), scene.kubectl("get deployment user -o yaml")]);
    for value in [CANARY, ENCODED_CANARY, &scene.secret("all", "made"), &scene.secret("made", "password")] {
        for line in shown.iter().flat_map(|text| text.lines()) {
            assert!(!line.contains(value), "{line}");
        }
    }
}
