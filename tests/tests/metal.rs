//! The main job, on four SSH hosts.
#![cfg(test)]

use std::os::unix::fs::PermissionsExt;

use scenarios::{Lab, Rig, eventually, node};

const METAL: &str = include_str!("../rig/labs/metal.toml");
const HOSTS: [u8; 4] = [1, 2, 3, 4];

type Footprint = std::collections::BTreeSet<String>;

#[test]
#[ignore = "needs the rig"]
fn four_hosts_come_up_change_and_go() {
    let rig = Rig::start();
    rig.hosts(&HOSTS);
    let lab = rig.lab("metal", METAL);
    let blank = footprint(&rig);

    planning_changes_nothing(&rig, &lab);
    let hash = lab.plan()["hash"].as_str().unwrap().to_owned();
    lab.refuses(&["up", "--plan", "0000000000000000"], "nothing was changed");
    lab.refuses(&["up"], "add --yes");
    assert_unchanged(&rig, &blank);
    lab.ok(&["up", "--plan", &hash]);

    pods_reach_a_service_and_the_outside(&lab);
    keys_are_where_they_belong(&rig, &lab);
    a_chart_runs(&lab);
    a_second_up_does_nothing(&rig, &lab);
    the_user_gets_in(&lab);
    others_are_kept_out(&rig, &lab);
    a_rebooted_worker_comes_back(&rig, &lab);
    a_renamed_machine_is_not_reset(&lab);
    a_worker_is_removed_and_added_again(&rig, &lab);
    down_spares_what_is_not_the_labs(&rig, &lab, &blank);

    lab.up(&[]);
    assert_eq!(lab.node_names(), "h1 h2 h3 h4");
}

/// Each host's files outside its logs and caches, with its routes, links, packet rules and mounts.
fn footprint(rig: &Rig) -> Footprint {
    let script = "find /etc /opt /usr/local /var/lib -name systemd -path '/var/*' -prune -o ! -type d -print | sort
        cat /etc/hosts; ip route; ip -br link | sed 's/[@ ].*//'; ip netns; iptables-save | grep -E '^(-A|:[^ ]+ -)' || true
        grep -E 'kubelet|containerd' /proc/mounts || true";
    let lines = |host| rig.ssh(host, script).lines().map(|line| format!("h{host} {line}")).collect::<Vec<_>>();
    HOSTS.into_iter().flat_map(lines).collect()
}

#[track_caller]
fn assert_unchanged(rig: &Rig, before: &Footprint) {
    assert_eq!(footprint(rig).symmetric_difference(before).collect::<Vec<_>>(), [""; 0]);
}

fn planning_changes_nothing(rig: &Rig, lab: &Lab) {
    let before = footprint(rig);
    assert!(lab.ok(&["plan"]).stdout.contains("trust and record the host key SHA256:"));
    assert_eq!(lab.run(&["plan", "--check"]).code, 3);
    assert_unchanged(rig, &before);
    assert!(!lab.sandbox().root().join("data/homelab").exists(), "a plan stored something");
}

fn pods_reach_a_service_and_the_outside(lab: &Lab) {
    lab.deploy_web();
    let pods = lab.kubectl(&["get", "pods", "-l", "app=web", "-o", "jsonpath={.items[*].spec.nodeName}"]);
    let elsewhere = ["h2", "h3", "h4"].into_iter().find(|node| !pods.contains(node)).unwrap();
    lab.assert_web_answers_on(elsewhere);
    assert!(lab.in_new_pod(elsewhere, "wget -T 10 -qO- http://10.77.0.1:8080/").contains("dl.k8s.io"));
}

fn keys_are_where_they_belong(rig: &Rig, lab: &Lab) {
    lab.kubectl(&["create", "secret", "generic", "hidden", "--from-literal", "key=secret-canary"]);
    lab.kubectl(&["create", "configmap", "plain", "--from-literal", "key=plain-canary"]);
    assert_eq!(rig.ssh(1, "grep -rhoaE '(secret|plain)-canary' /var/lib/etcd | sort -u"), "plain-canary\n");
    assert_eq!(rig.ssh(2, "find /etc/kubernetes -name '*.key'"), "");
    let tokens = lab.get(&["secrets", "-n", "kube-system", "--field-selector", "type=bootstrap.kubernetes.io/token"]);
    assert!(tokens["items"].as_array().unwrap().len() <= 1, "only kubeadm's own, expired token may be left: {tokens}");

    let root = lab.sandbox().root();
    for file in ["credentials.json", "kubeconfig"] {
        let mode = root.join("data/homelab/labs/metal").join(file).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{file}");
    }
    let logs = root.join("state/homelab/logs/metal").read_dir().unwrap();
    let logs: String = logs.map(|log| std::fs::read_to_string(log.unwrap().path()).unwrap()).collect();
    assert!(logs.contains("[certs]") && !logs.contains("PRIVATE KEY"));
    assert!(!root.join("home/.kube/config").exists());
}

fn a_chart_runs(lab: &Lab) {
    lab.write("hello/Chart.yaml", "{apiVersion: v2, name: hello, version: 1.0.0}");
    let web = include_str!("../fixtures/web.yaml").replace("web", "hello");
    lab.write("hello/templates/hello.yaml", &web.replace("echo hello", "echo {{ .Values.word }}"));
    lab.append("[helm.hello]\nnamespace = 'hello'\nchart = './hello'\nvalues = { word = 'charted' }");
    lab.up(&[]);
    assert_eq!(lab.in_new_pod("h2", "wget -T 10 -qO- http://hello.hello.svc.cluster.local"), "charted\n");
    assert!(lab.helm(&["list", "-n", "hello"]).contains("deployed"));
    let deployment = lab.get(&["deployment", "hello", "-n", "hello", "--show-managed-fields"]);
    let managers = deployment["metadata"]["managedFields"].as_array().unwrap();
    assert!(managers.iter().any(|entry| entry["manager"] == "helm" && entry["operation"] == "Apply"));
}

fn a_second_up_does_nothing(rig: &Rig, lab: &Lab) {
    let touched =
        || HOSTS.map(|host| rig.ssh(host, "find /var/lib/homelab /etc/kubernetes -printf '%p %T@\\n'; pidof kubelet"));
    let before = touched();
    assert!(lab.up(&[]).contains("Nothing to do."));
    assert_eq!(touched(), before);
}

fn the_user_gets_in(lab: &Lab) {
    assert!(lab.ok(&["status"]).stdout.contains("4 of 4 nodes Ready, DNS available"));
    lab.edit("[cluster]", "[cluster]\nservice_cidr = '10.20.0.0/16'");
    assert!(lab.ok(&["status"]).stdout.contains("`up` would refuse: service_cidr cannot change"));
    lab.edit("\nservice_cidr = '10.20.0.0/16'", "");
    assert!(lab.sandbox().ok(&["list"]).stdout.contains("metal  created"));
    assert_eq!(lab.ok(&["ssh", "h3", "--", "hostname"]).stdout, "h3\n");

    let theirs = lab.sandbox().root().join("home/.kube/config");
    lab.sandbox().write(&theirs, "current-context: work\ncontexts: [{name: work, context: {cluster: work}}]\n");
    lab.ok(&["kubeconfig", "--merge"]);
    let merged = lab.sandbox().read(&theirs);
    assert!(
        merged.contains("current-context: work") && merged.contains("name: work") && merged.contains("homelab-metal")
    );
}

fn others_are_kept_out(rig: &Rig, lab: &Lab) {
    rig.lab("metal", METAL).refuses(&["down", "--yes"], "add --adopt");
    rig.lab("other", METAL).refuses(&["up", "--yes"], "belongs to the lab metal");
    let lock = std::fs::File::open(lab.sandbox().root().join("state/homelab/locks/metal")).unwrap();
    lock.lock().unwrap();
    lab.refuses(&["up", "--yes"], "is changing metal");
}

fn a_rebooted_worker_comes_back(rig: &Rig, lab: &Lab) {
    let boot_id = || lab.get(&["node", "h3"])["status"]["nodeInfo"]["bootID"].clone();
    let before = boot_id();
    rig.reboot(3);
    eventually("h3 reports its new boot", 120, || (boot_id() != before).then_some(()).ok_or("the old boot"));
    eventually("h3 is whole again", 120, || lab.run(&["plan", "--check"]).result());
    let script = "for try in $(seq 40); do wget -T 2 -qO- http://web.default.svc.cluster.local 2>/dev/null && exit; sleep 1; done; false";
    assert_eq!(lab.in_new_pod("h3", script), "hello\n");
}

fn a_renamed_machine_is_not_reset(lab: &Lab) {
    lab.edit("[node.h2]", "[node.nuc]");
    assert!(lab.ok(&["plan", "--check"]).stdout.contains("nuc is the machine that joined as h2"));
    lab.edit("[node.nuc]", "[node.h2]");
}

fn a_worker_is_removed_and_added_again(rig: &Rig, lab: &Lab) {
    rig.ssh(4, "mkdir -p /var/lib/homelab-volumes/photos && echo family >/var/lib/homelab-volumes/photos/1");
    lab.apply(include_str!("../fixtures/volume-on-h4.yaml"));
    lab.edit(&node(4, "worker"), "# h4\n");
    assert_eq!(lab.steps("destroy"), ["reset/h4"]);
    lab.refuses(&["up", "--yes"], "--allow-destroy");
    assert_eq!(lab.node_names(), "h1 h2 h3 h4");

    lab.up(&["--allow-destroy"]);
    assert_eq!(lab.node_names(), "h1 h2 h3");
    assert_eq!(rig.ssh(1, "ip route | grep -c 10.77.0.14 || true"), "0\n");
    lab.edit("# h4\n", &node(4, "worker"));
    lab.up(&[]);
    lab.assert_web_answers_on("h4");
}

fn down_spares_what_is_not_the_labs(rig: &Rig, lab: &Lab, blank: &Footprint) {
    let share = "/var/lib/kubelet/pods/p/volumes/the nas";
    rig.ssh(2, &format!("mkdir -p /srv/nas '{share}'; echo family >/srv/nas/1; mount --bind /srv/nas '{share}'"));
    assert!(lab.ok(&["down", "--yes"]).stdout.contains("h4 keeps 1 volume folders"));
    assert_eq!(rig.ssh(2, "cat /srv/nas/1"), "family\n");
    assert_eq!(rig.ssh(4, "cat /var/lib/homelab-volumes/photos/1"), "family\n");

    lab.ok(&["down", "--yes", "--allow-destroy"]);
    assert_unchanged(rig, blank);
    assert_eq!(
        HOSTS.map(|host| rig.ssh(host, "ps -eo comm | grep -E 'kube|containerd|etcd|pause|httpd' || true")),
        [""; 4]
    );
}

#[test]
#[ignore = "needs the rig"]
fn hosts_are_checked_before_anything_changes() {
    let rig = Rig::start();
    rig.hosts(&HOSTS);
    let lab = rig.lab("metal", METAL);
    rig.ssh(2, "mkdir -p /etc/containerd && echo 'disabled_plugins = [\"cri\"]' >/etc/containerd/config.toml");
    rig.ssh(
        3,
        &format!("echo {} >/tmp/id; mount --bind /tmp/id /etc/machine-id", rig.ssh(4, "cat /etc/machine-id").trim()),
    );
    let before = footprint(&rig);
    lab.refuses(&["up", "--yes"], "h2: it has files of another Kubernetes or container runtime");
    lab.refuses(&["up", "--yes"], "h4 has the same machine id as h3");
    assert_unchanged(&rig, &before);

    rig.ssh(2, "rm -r /etc/containerd");
    rig.ssh(3, "umount /etc/machine-id");
    rig.ssh(1, "useradd -m -p '*' -s /bin/bash admin; cp -r /root/.ssh ~admin; chown -R admin: ~admin; sed -i '1i echo Welcome' ~admin/.bashrc");
    lab.edit("root@10.77.0.11", "admin@10.77.0.11");
    lab.refuses(&["up", "--yes"], "cannot run commands as root");
    rig.ssh(1, "echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin");
    assert!(lab.steps("create").contains(&"init".to_owned()));

    a_locked_key_serves_through_the_agent(&rig);

    let key = rig.ssh(2, "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub");
    lab.sandbox().write(lab.sandbox().root().join("data/homelab/known_hosts"), &format!("10.77.0.12 {key}"));
    rig.wipe(2);
    lab.refuses(&["up", "--yes"], "the host key of 10.77.0.12 has changed");
    assert_eq!(lab.steps("create"), [""; 0], "no cluster is founded while a host is unknown");

    // One host is enough to see a whole `up` through sudo, a shell that prints, and apt.
    (2..=4).for_each(|host| lab.edit(&node(host, "worker"), ""));
    rig.ssh(1, include_str!("../fixtures/offer-iptables.sh"));
    assert!(lab.up(&[]).contains("install iptables with apt or dnf"));
    rig.ssh(1, "echo '# by hand' >>/etc/containerd/certs.d/example.test/hosts.toml; systemctl stop kubelet");
    let repair = lab.up(&[]);
    assert!(
        repair.contains("restore the edited or missing files of registry mirrors") && repair.contains("start kubelet")
    );
}

fn a_locked_key_serves_through_the_agent(rig: &Rig) {
    let mut lab = rig.lab("metal", &METAL.replace("/var/tmp/rig/key", "locked"));
    let (key, socket) = (lab.sandbox().path().join("locked"), lab.sandbox().path().join("agent"));
    let mut agent = std::process::Command::new("ssh-agent")
        .arg("-Da")
        .arg(&socket)
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    eventually("the agent listens", 10, || socket.metadata());
    std::fs::copy(rig.file("key"), &key).unwrap();
    let (key, variable) = (key.to_str().unwrap(), format!("SSH_AUTH_SOCK={}", socket.display()));
    rig.exec(&["env", &variable, "ssh-add", key]).success();
    rig.exec(&["ssh-keygen", "-p", "-P", "", "-N", "a passphrase", "-f", key]).success();

    let without = lab.run(&["plan"]).stdout;
    lab.env("SSH_AUTH_SOCK", &socket);
    let with = lab.run(&["plan"]).stdout;
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert!(without.contains("has a passphrase and is not in the agent"), "{without}");
    assert!(with.contains("found a Kubernetes"), "{with}");
}
