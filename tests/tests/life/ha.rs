use std::time::{Duration, Instant};

use scenarios::{Lab, Rig, eventually};

use crate::{Subject, VIP, markers, write_marker};

#[test]
#[ignore = "needs the rig"]
fn slow_three_machines_outlive_one_and_are_restored_after_two() {
    let rig = Rig::start();
    let lab = Subject::new(&rig).lab(&rig, &[1, 2, 3], &[]);
    lab.up(&[]);
    let cluster = lab.cluster_id();
    lab.deploy_web();
    let addresses = lab.kubectl(&["get", "nodes", "-o", "jsonpath={.items[*].status.addresses[0].address}"]);
    assert_eq!(addresses, "10.77.0.11 10.77.0.12 10.77.0.13");

    assert!(rig.ssh(1, "ip address").contains(VIP), "the first control plane holds the virtual IP");
    no_acknowledged_write_is_lost(&lab, || rig.remove(1));

    lab.edit("[kubelet]", "[kubelet]\nmaxPods = 99");
    assert!(lab.ok(&["plan"]).stdout.contains("held: h1 is unknown"));
    assert_eq!([lab.steps("disrupt"), lab.steps("destroy")].concat(), [""; 0]);
    lab.edit("\nmaxPods = 99", "");

    rig.hosts(&[1]);
    lab.refuses(&["up", "--yes"], "the host key of 10.77.0.11 has changed");
    lab.up(&["--replace", "h1"]);
    assert_eq!((lab.cluster_id(), lab.node_names().as_str()), (cluster.clone(), "h1 h2 h3"));
    lab.assert_web_answers_on("h1");

    write_marker(&lab, "before");
    lab.ok(&["backup", "--out", "backup.tar"]);
    write_marker(&lab, "after");
    rig.remove(1);
    rig.remove(2);
    lab.refuses(&["up", "--yes"], "homelab restore");
    rig.hosts(&[1, 2]);
    lab.ok(&["restore", "backup.tar", "--yes", "--allow-destroy", "--replace", "h1", "--replace", "h2"]);
    lab.ok(&["plan", "--check"]);
    assert_eq!((lab.cluster_id(), markers(&lab).as_str()), (cluster, "before"));
    lab.kubectl(&["rollout", "restart", "deployment/web"]);
    lab.deploy_web();
    lab.assert_web_answers_on("h2");
}

/// Writes through the virtual IP, before and after `kill`.
fn no_acknowledged_write_is_lost(lab: &Lab, kill: impl FnOnce()) {
    let mut acknowledged = Vec::new();
    let mut names = (0..).map(|n| format!("write-{n}"));
    let mut write = || {
        let name = names.next().unwrap();
        lab.try_kubectl(&["create", "configmap", &name, "--request-timeout", "1s"]).map(|_| acknowledged.push(name))
    };
    (0..5).for_each(|_| eventually("a write", 30, &mut write));
    kill();
    let killed = Instant::now();
    eventually("the API answers on the virtual IP again", 60, &mut write);
    let outage = killed.elapsed();
    println!("the API took a write again after {outage:.1?}");
    assert!(outage <= Duration::from_secs(10));
    let stored = lab.kubectl(&["get", "configmaps", "-o", "name"]);
    assert!(acknowledged.iter().all(|name| stored.contains(&format!("/{name}\n"))), "{acknowledged:?} in {stored}");
}

#[test]
#[ignore = "needs the rig"]
fn slow_a_lab_grows_to_ha_and_shrinks_back() {
    let rig = Rig::start();
    let subject = Subject::new(&rig);
    let lab = subject.lab(&rig, &[1], &[]);
    rig.hosts(&[2, 3, 4]);
    lab.up(&[]);
    lab.deploy_web();
    let cluster = lab.cluster_id();
    let reshape = |control_planes: &[u8], workers: &[u8], names: &str, asked_on: &str| {
        subject.reshape(&lab, control_planes, workers);
        lab.up(&[]);
        assert_eq!((lab.cluster_id(), lab.node_names().as_str()), (cluster.clone(), names));
        lab.deploy_web();
        lab.assert_web_answers_on(asked_on);
    };

    reshape(&[1], &[4], "h1 h4", "h4");
    assert!(lab.get(&["node", "h1"])["spec"]["taints"].is_null(), "a control plane that ran pods goes on doing so");
    reshape(&[1, 2, 3], &[4], "h1 h2 h3 h4", "h3");
    assert!(lab.ok(&["kubeconfig"]).stdout.contains(VIP));
    // The one that founded the cluster is among those that go.
    reshape(&[2], &[4], "h2 h4", "h4");
    assert!(!rig.ssh(2, "ip address").contains(VIP));
    reshape(&[2], &[], "h2", "h2");
}
