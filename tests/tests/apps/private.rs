//! An operator from a repository that wants a login, with a webhook that really answers.

use std::fs;
use std::process::{Command, Stdio};

use scenarios::eventually;

use crate::scene::{Background, CHARTS, Scene, assert_has, in_rig};

const CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=webhook \
                           -addext subjectAltName=IP:10.77.0.1 -keyout tls.key -out tls.crt";

pub fn an_operator_comes_with_a_login_and_its_webhook_has_its_say(scene: &Scene) {
    let served = tempfile::tempdir().unwrap();
    let folder = served.path().display();
    let made = Command::new("openssl").args(CERTIFICATE.split_whitespace()).current_dir(&served).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    // A version of its own, since the rig's download cache outlives the test.
    let version = format!("1.0.{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    scene.helm(&format!("package {CHARTS}/operator --version {version} --destination {folder}"));
    scene.helm(&format!("repo index {folder}"));

    let mut server = in_rig();
    server.args(["env", "-C"]).arg(served.path()).args(["python3", "-c", include_str!("server.py")]);
    let _server = Background::start(server.stderr(Stdio::null()));
    let read = |file: &str| fs::read_to_string(served.path().join(file));
    let ports = eventually("the server to listen", 60, || {
        read("ports").ok().filter(|ports| ports.ends_with('\n')).ok_or("no ports")
    });
    let (repository, webhook) = ports.trim().split_once(' ').unwrap();

    scene.lab.write("login.txt", "canary-wrong");
    scene.declare(&format!(
        r#"
        [operator.db]
        chart = "operator"
        repo = "http://10.77.0.1:{repository}"
        version = "{version}"
        username = "reader"
        password = "file:login.txt"
        values.webhook = {{ url = "https://10.77.0.1:{webhook}/", ca = {:?} }}
        resources = [{{ apiVersion = "example.test/v1", kind = "Database", metadata = {{ name = "unwanted" }} }}]
        "#,
        read("tls.crt").unwrap()
    ));
    assert_has(&scene.failing_up(), &["401", "credentials"]);

    // The webhook fails its first calls, so its own words show that those were waited out.
    scene.lab.write("login.txt", "canary-login");
    assert_has(&scene.failing_up(), &["Database default/unwanted", "no such database is wanted"]);
    scene.lab.edit("unwanted", "wanted");
    scene.up(&[]);
    assert_eq!(scene.names("databases"), ["database.example.test/wanted"]);

    scene.declare("");
    scene.up(&["--allow-destroy"]);
}
