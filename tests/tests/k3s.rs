//! k3s's orchestration over real SSH, with tests/k3s-double in place of k3s. No real k3s runs here.

use std::fs;

use scenarios::{Lab, Rig, Sandbox, eventually};

/// Releases that upstream never made.
const OLD: &str = "v1.33.90+k3s1";
const NEW: &str = "v1.33.91+k3s2";
const HOSTS: [u8; 3] = [6, 7, 9];
const VIP: &str = "10.77.0.96";
const CLUSTER_FILE: &str = "/etc/rancher/k3s/config.yaml.d/50-cluster.yaml";
const SINGLE: &str = r#"
[cluster]
distribution = "k3s"
topology = "k8s-single"
version = "v1.33.90"
backend = "ssh"

[downloads]
mirror = "http://10.77.0.1:8080"
"#;

fn node(host: u8, role: &str) -> String {
    format!("[node.h{host}]\nrole = \"{role}\"\nssh = \"root@10.77.0.{}\"\n", 10 + host)
}

/// Hosts that have the programs which the double runs, and its releases in the mirror.
fn start(hosts: &[u8]) -> Rig {
    let rig = Rig::start();
    rig.hosts(hosts);
    hosts.iter().for_each(|host| lend_programs(&rig, *host));
    for release in [OLD, NEW] {
        let folder = Sandbox::new();
        let double = folder.write("k3s", &include_str!("../k3s-double/k3s_double.py").replace("@RELEASE@", release));
        fs::set_permissions(&double, std::os::unix::fs::PermissionsExt::from_mode(0o755)).expect("a file of our own");
        folder.write("k3s-airgap-images-amd64.tar.zst", release);
        assert!(release.starts_with(&rig.publish_k3s(&double)));
    }
    rig
}

fn lend_programs(rig: &Rig, host: u8) {
    let folder = rig.file(&format!("run/h{host}/var-lib/k3s-double"));
    fs::create_dir_all(&folder).expect("a folder on the host");
    for path in
        ["parts/usr/bin/etcd", "parts/usr/bin/etcdctl", "parts/usr/bin/etcdutl", "k8s-1.33.4/bin/kube-apiserver"]
    {
        let (from, to) = (rig.file(path), folder.join(path.rsplit('/').next().unwrap_or(path)));
        if !to.exists() {
            fs::hard_link(from.canonicalize().expect("the rig is built"), to).expect("a link within the rig");
        }
    }
}

/// A single-node lab on host 6.
fn lab(rig: &Rig) -> Lab<'_> {
    let ssh = format!("[ssh]\nidentity_file = {:?}", rig.file("key"));
    let mut lab = rig.lab("double", &format!("{SINGLE}\n{ssh}\n{}", node(6, "control-plane")));
    // A cache takes a release never to change, and the double does.
    lab.env("XDG_CACHE_HOME", lab.sandbox().root().join("cache"));
    lab
}

fn grow_to_ha(lab: &Lab) {
    lab.edit(r#""k8s-single""#, &format!("\"k8s-ha\"\nvip = \"{VIP}\""));
    lab.append(&[node(7, "control-plane"), node(9, "control-plane")].concat());
}

fn nodes(lab: &Lab) -> String {
    let each = "jsonpath={range .items[*]}{.metadata.name}={.status.nodeInfo.kubeletVersion} {end}";
    eventually("the API answers", 30, || lab.try_kubectl(&["get", "nodes", "-o", each])).trim().to_owned()
}

fn etcdctl(rig: &Rig, host: u8, arguments: &str) -> String {
    let login = "--endpoints https://127.0.0.1:2379 --cacert server-ca.crt --cert client.crt --key client.key";
    rig.ssh(host, &format!("cd /var/lib/rancher/k3s/server/tls/etcd; /var/lib/k3s-double/etcdctl {login} {arguments}"))
}

fn password(rig: &Rig, host: u8) -> String {
    let config: serde_json::Value = serde_json::from_str(&rig.ssh(host, &format!("cat {CLUSTER_FILE}"))).expect("JSON");
    config["token"].as_str().and_then(|token| token.rsplit(':').next()).expect("a token").to_owned()
}

#[track_caller]
fn refused(lab: &Lab, args: &[&str], reason: &str) {
    let output = lab.run(args);
    assert!(output.code == 1 && output.stderr.contains(reason), "{output}");
}

#[track_caller]
fn assert_clean(rig: &Rig, host: u8) {
    let files = "find /etc/rancher /var/lib/rancher /var/lib/homelab /etc/homelab /usr/local/bin /var/lib/kubelet \
        /etc/systemd/system/k3s* ! -type d 2>/dev/null || true";
    assert_eq!(rig.ssh(host, &format!("{files}; pgrep -l 'etcd|kube-apiserver|containerd' || true")), "");
}

#[test]
#[ignore = "needs the rig"]
fn a_single_node_gains_a_worker_changes_and_goes() {
    let rig = start(&[6, 9]);
    let lab = lab(&rig);
    lab.ok(&["up", "--yes"]);
    assert_eq!(nodes(&lab), format!("h6={OLD}"));
    lab.kubectl(&["create", "secret", "generic", "diary", "--from-literal=text=canary"]);
    let stored = etcdctl(&rig, 6, "get /registry/secrets/default/diary");
    assert!(stored.contains("k8s:enc:aescbc") && !stored.contains("canary"), "{stored}");

    // The keys are lost, and the worker still gets a token that the cluster takes.
    fs::remove_dir_all(lab.sandbox().root().join("data")).unwrap();
    fs::remove_dir_all(lab.sandbox().root().join("state")).unwrap();
    lab.edit("k8s-single", "k8s-multi");
    lab.append(&node(9, "worker"));
    let shown = format!("{}{}", lab.plan(), lab.ok(&["up", "--yes"]));
    assert_eq!(nodes(&lab), format!("h6={OLD} h9={OLD}"));
    let on_worker = rig.ssh(9, "find /etc/rancher /etc/homelab /var/lib/homelab -type f -exec cat {} +");
    assert!(!on_worker.contains(&password(&rig, 6)));
    for host in [6, 9] {
        let seen = rig.ssh(host, &format!("stat -c %a {CLUSTER_FILE}; ps axww; journalctl -o cat"));
        assert!(seen.starts_with("600\n") && !format!("{seen}{shown}").contains(&password(&rig, host)));
    }

    // A server's setting leaves the worker alone.
    let started = |host| rig.ssh(host, "systemctl show -p InvocationID k3s");
    let before = started(9);
    lab.append("[k3s]\ntls-san = [\"lab.example\"]");
    lab.ok(&["up", "--yes"]);
    assert_eq!(started(9), before);
    rig.ssh(
        6,
        "curl -fsS --cacert /var/lib/rancher/k3s/server/tls/server-ca.crt \
        --resolve lab.example:6443:127.0.0.1 https://lab.example:6443/readyz",
    );

    lab.edit("v1.33.90", "v1.34.90");
    refused(&lab, &["plan"], "safe only from 3.5.26, not from 3.5.");
    lab.edit("v1.34.90", "v1.33.91");
    refused(&lab, &["up", "--yes"], "there is no release k3s-");
    assert_eq!(started(9), before);
    lab.append("[versions]\nk3s = 2");
    lab.ok(&["up", "--yes"]);
    assert_eq!(nodes(&lab), format!("h6={NEW} h9={NEW}"));

    lab.edit(&node(9, "worker"), "");
    lab.ok(&["up", "--yes"]);
    assert_eq!(nodes(&lab), format!("h6={NEW}"));
    assert_clean(&rig, 9);

    // A pod that saves its work when it is asked to stop, with a share mounted in its folder.
    rig.ssh(
        6,
        r#"
        mkdir -p /srv/share /var/lib/kubelet/pods/p/share /var/lib/homelab-volumes/v /var/lib/rancher/k3s/data/d/bin
        echo photos >/srv/share/file && mount --bind /srv/share /var/lib/kubelet/pods/p/share
        echo 'trap "echo saved >/var/lib/homelab-volumes/v/file; exit" TERM; while :; do sleep 0.1; done' >/srv/pod
        cp /bin/dash /var/lib/rancher/k3s/data/d/bin/containerd-shim-runc-v2
        systemd-run -q --scope setsid -f /var/lib/rancher/k3s/data/d/bin/containerd-shim-runc-v2 \
            -c 'sh /srv/pod; kill -STOP $$' </dev/null >/dev/null 2>&1"#,
    );
    lab.ok(&["down", "--yes"]);
    assert_clean(&rig, 6);
    assert_eq!(rig.ssh(6, "cat /srv/share/file /var/lib/homelab-volumes/v/file"), "photos\nsaved\n");
}

#[test]
#[ignore = "needs the rig"]
fn three_servers_share_a_virtual_ip_and_shrink_to_one() {
    let rig = start(&HOSTS);
    let lab = lab(&rig);
    grow_to_ha(&lab);
    lab.ok(&["up", "--yes"]);
    assert!(lab.ok(&["kubeconfig"]).stdout.contains(VIP));
    assert_eq!(nodes(&lab), format!("h6={OLD} h7={OLD} h9={OLD}"));
    assert_eq!(etcdctl(&rig, 6, "member list").lines().count(), 3);

    // The founder is among those that go.
    lab.edit(&format!("\"k8s-ha\"\nvip = \"{VIP}\""), r#""k8s-single""#);
    lab.edit(&node(6, "control-plane"), "");
    lab.edit(&node(9, "control-plane"), "");
    lab.ok(&["up", "--yes"]);
    assert_eq!(nodes(&lab), format!("h7={OLD}"));
    assert_eq!(etcdctl(&rig, 7, "member list").lines().count(), 1);
    lab.ok(&["down", "--yes"]);
    HOSTS.into_iter().for_each(|host| assert_clean(&rig, host));
}

#[test]
#[ignore = "needs the rig"]
fn slow_servers_roll_only_with_a_quorum_and_come_back_from_a_wipe() {
    let rig = start(&HOSTS);
    let lab = lab(&rig);
    lab.ok(&["up", "--yes"]);
    lab.kubectl(&["create", "configmap", "kept"]);
    grow_to_ha(&lab);
    lab.ok(&["up", "--yes"]);

    lab.edit("[node.h9]", "[node.h9]\netcd = false");
    lab.append(&node(8, "control-plane").replace("10.77.0.18", "10.77.0.19:1"));
    refused(&lab, &["plan"], "`etcd` cannot change in place");
    lab.edit(&node(8, "control-plane").replace("10.77.0.18", "10.77.0.19:1"), "");
    lab.edit("\netcd = false", "");

    rig.ssh(9, "kill -STOP $(pgrep -x etcd)");
    lab.edit("v1.33.90", "v1.33.91");
    lab.append("[versions]\nk3s = 2");
    refused(&lab, &["up", "--yes"], "which is no quorum");
    assert!(rig.ssh(6, "k3s --version").contains(OLD));
    rig.ssh(9, "kill -CONT $(pgrep -x etcd)");
    eventually("h9 is back", 60, || rig.exec(&["curl", "-fsk", "https://10.77.0.19:6443/readyz"]).result());
    lab.ok(&["up", "--yes"]);
    assert_eq!(nodes(&lab), format!("h6={NEW} h7={NEW} h9={NEW}"));

    rig.wipe(6);
    lend_programs(&rig, 6);
    lab.ok(&["up", "--yes", "--replace", "h6"]);
    assert_eq!(etcdctl(&rig, 6, "member list").lines().count(), 3);
    lab.kubectl(&["get", "configmap", "kept"]);
    lab.ok(&["down", "--yes"]);
}

#[test]
#[ignore = "needs the rig"]
fn slow_old_certificates_are_renewed_and_a_rejected_setting_can_be_taken_back() {
    let rig = start(&[6]);
    let lab = lab(&rig);
    lab.ok(&["up", "--yes"]);
    let certificate = "/var/lib/rancher/k3s/server/tls/client-kube-apiserver.crt";
    rig.ssh(
        6,
        &format!("openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=old -days 9 -out {certificate}"),
    );
    lab.ok(&["up", "--yes"]);
    rig.ssh(6, &format!("openssl x509 -checkend {} -in {certificate}", 300 * 86400));

    // k3s knows this key, and the double does not.
    lab.append("[k3s]\nselinux = true");
    refused(&lab, &["up", "--yes"], "unknown keys: ['selinux']");
    lab.edit("selinux = true", "");
    lab.ok(&["up", "--yes"]);
    assert_eq!(nodes(&lab), format!("h6={OLD}"));
    lab.ok(&["down", "--yes"]);
}

#[test]
#[ignore = "needs the rig"]
fn slow_a_backup_brings_secrets_back_onto_blank_hosts() {
    let rig = start(&[6, 9]);
    let lab = lab(&rig);
    lab.edit("k8s-single", "k8s-multi");
    lab.append(&node(9, "worker"));
    lab.ok(&["up", "--yes"]);
    lab.kubectl(&["create", "secret", "generic", "diary", "--from-literal=text=canary"]);
    let backup = lab.sandbox().path().join("backup.tar").display().to_string();
    lab.ok(&["backup", "--out", &backup]);
    lab.ok(&["down", "--yes"]);
    lab.ok(&["restore", &backup, "--yes", "--allow-destroy"]);
    assert_eq!(nodes(&lab), format!("h6={OLD} h9={OLD}"));
    assert_eq!(lab.kubectl(&["get", "secret", "diary", "-o", "go-template={{base64decode .data.text}}"]), "canary");
    lab.ok(&["down", "--yes"]);
}
