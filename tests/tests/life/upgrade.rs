use std::path::PathBuf;

use scenarios::{Rig, eventually};

use crate::Subject;

#[test]
#[ignore = "needs the rig"]
fn slow_an_upgrade_rolls_resumes_and_keeps_serving() {
    let rig = Rig::start();
    let new = Subject::new(&rig);
    let old_version = match std::env::var_os("HOMELAB_TEST_OLD_K3S") {
        _ if new.is_kubeadm() => "v1.32.3".to_owned(),
        binary => rig.publish_k3s(&PathBuf::from(binary.expect("HOMELAB_TEST_OLD_K3S names the k3s to upgrade from"))),
    };
    let old = Subject { version: old_version, ..new };
    let lab = old.lab(&rig, &[5], &[8, 10]);
    lab.up(&[]);
    lab.deploy_web();

    lab.edit(&old.version, "v1.99.0");
    lab.refuses(&["plan"], "cannot skip a minor version");
    lab.edit("v1.99.0", &new.version);
    let service = lab.kubectl(&["get", "service", "web", "-o", "jsonpath={.spec.clusterIP}"]);
    let ask =
        format!("while :; do curl -sm 5 http://{service} || date +\"failed $? at %T\"; sleep 0.3; done >/run/answers");
    rig.ssh(5, &format!("echo '{ask}' >/run/ask; systemd-run -q --unit asker sh /run/ask"));

    lab.kill_up_after("upgrade the control plane (");
    let backups = lab.sandbox().root().join("data/homelab/labs/life/backups");
    assert_eq!(backups.read_dir().unwrap().count(), 1);
    lab.up(&[]);
    assert_eq!(backups.read_dir().unwrap().count(), 1, "the backup from before the upgrade is the one that counts");

    let answers = rig.ssh(5, "systemctl stop asker; sort /run/answers | uniq -c");
    println!("during the upgrade: {answers}");
    let events = || {
        lab.kubectl(&["get", "events", "-A", "-o", "custom-columns=T:.lastTimestamp,O:.involvedObject.name,M:.message"])
    };
    assert!(answers.contains("hello") && !answers.contains("failed"), "{}", events());
    let versions = lab.kubectl(&["get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}"]);
    assert_eq!(versions.matches(&new.version).count(), 3, "{versions}");
    assert!(lab.kubectl(&["get", "--raw", "/version"]).contains(&new.version));
    eventually("no node is cordoned", 5, || {
        let nodes = lab.kubectl(&["get", "nodes"]);
        if nodes.contains("SchedulingDisabled") { Err(nodes) } else { Ok(()) }
    });

    lab.edit(&new.version, &old.version);
    lab.refuses(&["plan"], "cannot go down");
}
