//! Labs of real VMs. The rig emulates them, so each boot takes minutes.

use std::time::{SystemTime, UNIX_EPOCH};

use scenarios::{Lab, Rig, Sandbox, eventually};

const ONE_VM: &str = include_str!("../rig/labs/vm.toml");
const GIB_IN_KIB: u64 = 1 << 20;

/// The names of libvirt's domains, networks, pools and volumes.
fn inventory(rig: &Rig) -> Vec<String> {
    let words = |args: &[&str]| rig.virsh(args).split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let lists = ["list", "net-list", "pool-list"].map(|list| words(&[list, "--all", "--name"]));
    let volumes = words(&["pool-list", "--name"]).into_iter().flat_map(|pool| words(&["vol-list", &pool]));
    lists.into_iter().flatten().chain(volumes).collect()
}

/// Another user's VM, with its disk in the pool that the lab will use.
fn define_bystander(rig: &Rig, lab: &Lab) {
    if !inventory(rig).contains(&"default".to_owned()) {
        rig.virsh(&["pool-define-as", "default", "dir", "--target", "/var/lib/libvirt/images"]);
        rig.virsh(&["pool-start", "default"]);
    }
    rig.virsh(&["vol-create-as", "default", "bystander.img", "1M"]);
    let xml = "<domain type='qemu'><name>bystander</name><memory unit='MiB'>64</memory><os><type>hvm</type></os>\
               <devices><disk type='file'><source file='/var/lib/libvirt/images/bystander.img'/><target dev='vda'/>\
               </disk></devices></domain>";
    rig.virsh(&["define", lab.write("bystander.xml", xml).to_str().expect("a UTF-8 path")]);
}

#[track_caller]
fn ssh(lab: &Lab, node: &str, script: &str) -> String {
    lab.ok(&["ssh", node, "--", script]).stdout.trim().to_owned()
}

/// Cpus, and memory and disk in KiB, as the Node reports them.
fn capacity(lab: &Lab) -> Vec<u64> {
    let fields = "jsonpath={.status.capacity.cpu} {.status.capacity.memory} {.status.capacity.ephemeral-storage}";
    let text = lab.kubectl(&["get", "node", "cp-1", "-o", fields]);
    text.split(' ').map(|field| field.trim_end_matches("Ki").parse().expect("a number")).collect()
}

/// Makes it as if the VM had stood still for that long.
fn set_clock_back(lab: &Lab) {
    ssh(lab, "cp-1", "date -s '-2 min'");
}

#[track_caller]
fn assert_clock_is_right(lab: &Lab) {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).expect("a time after 1970").as_secs();
    let (before, guest, after) = (now(), ssh(lab, "cp-1", "date +%s").parse().expect("a number"), now());
    assert!((before - 2..=after + 2).contains(&guest), "the guest says {guest}, between {before} and {after}");
}

#[test]
fn a_lab_with_ssh_hosts_is_neither_stopped_nor_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("metal.toml", include_str!("../rig/labs/metal.toml"));
    for command in [&["stop"][..], &["start"], &["snapshot", "save", "good"], &["snapshot", "restore", "good"]] {
        let output = sandbox.run(command);
        assert!(output.code == 1 && output.stderr.contains("metal has SSH hosts"), "{output}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn slow_a_vm_comes_up_grows_and_goes() {
    let rig = Rig::start();
    let lab = rig.lab("vm", ONE_VM);
    define_bystander(&rig, &lab);
    let own_key = lab.sandbox().write(lab.sandbox().root().join("home/.ssh/config"), "").with_file_name("id_ed25519");
    std::fs::copy(rig.file("key"), own_key).unwrap();
    let (before, bystander) = (inventory(&rig), rig.virsh(&["dumpxml", "bystander"]));
    lab.ok(&["plan"]);
    assert_eq!(lab.run(&["plan", "--check"]).code, 3);
    assert_eq!(inventory(&rig), before);

    lab.ok(&["up", "--yes"]);
    assert!(lab.ok(&["up", "--yes"]).stdout.contains("Nothing to do."));
    ssh(&lab, "cp-1", "echo kept >/root/file");

    lab.edit("cpus = 2", "cpus = 3");
    lab.edit("\"3GiB\"", "\"4GiB\"");
    lab.edit("\"20GiB\"", "\"24GiB\"");
    assert_eq!(lab.steps("disrupt"), ["drain/cp-1", "resize/cp-1"]);
    println!("{}", lab.up(&[]));
    let grown = capacity(&lab);
    assert!(grown[0] == 3 && grown[1] > 3 * GIB_IN_KIB && grown[2] > 20 * GIB_IN_KIB, "{grown:?}");
    assert_eq!(ssh(&lab, "cp-1", "cat /root/file"), "kept");

    // A disk grows live. Another OS image, or lost keys, leave the VM and its base as they are.
    let (boot, volumes) = (ssh(&lab, "cp-1", "cat /proc/sys/kernel/random/boot_id"), inventory(&rig));
    lab.edit("\"24GiB\"", "\"30GiB\"");
    lab.append("[image]\nname = 'debian-12'");
    std::fs::remove_dir_all(lab.sandbox().root().join("data/homelab/labs")).unwrap();
    assert!(lab.up(&[]).contains("applies to new VMs only"));
    eventually("the Node reports the disk", 60, || (capacity(&lab)[2] > 26 * GIB_IN_KIB).then_some(()).ok_or("less"));
    assert_eq!(lab.get(&["node", "cp-1"])["status"]["nodeInfo"]["bootID"], boot);
    assert_eq!(inventory(&rig), volumes);

    lab.edit("\"30GiB\"", "\"22GiB\"");
    lab.refuses(&["up", "--yes"], "cannot shrink");

    lab.ok(&["down", "--yes"]);
    assert_eq!(inventory(&rig), before);
    assert_eq!(rig.virsh(&["dumpxml", "bystander"]), bystander);
    rig.virsh(&["undefine", "bystander", "--remove-all-storage"]);
}

#[test]
#[ignore = "needs the rig"]
fn slow_a_lab_stops_starts_and_goes_back() {
    let rig = Rig::start();
    let lab = rig.lab("rest", ONE_VM);
    let autostarts = || rig.virsh(&["list", "--all", "--autostart", "--name"]).contains("rest-cp-1");
    let boot = || ssh(&lab, "cp-1", "cat /proc/sys/kernel/random/boot_id");
    lab.ok(&["up", "--yes"]);
    let first_boot = boot();

    for start in [&["start"][..], &["up", "--yes"]] {
        set_clock_back(&lab);
        lab.ok(&["stop"]);
        assert_eq!(rig.virsh(&["domstate", "rest-cp-1"]).trim(), "shut off");
        let status = lab.run(&["status"]);
        assert!(status.code == 1 && status.stdout.contains("stopped on purpose") && !autostarts(), "{status}");
        lab.ok(start);
        assert_clock_is_right(&lab);
        lab.ok(&["status"]);
        assert!(autostarts() && boot() == first_boot);
    }

    lab.ok(&["snapshot save", "good"]);
    assert!(lab.ok(&["snapshot list"]).stdout.lines().any(|row| row.starts_with("good") && row.ends_with("ready")));
    lab.kubectl(&["-n", "kube-system", "delete", "deployment", "coredns"]);
    ssh(&lab, "cp-1", "rm /etc/kubernetes/manifests/etcd.yaml");
    lab.refuses(&["snapshot restore", "good", "--yes"], "--allow-destroy");
    lab.ok(&["snapshot restore", "good", "--allow-destroy"]);
    assert_clock_is_right(&lab);
    lab.kubectl(&["-n", "kube-system", "get", "deployment", "coredns"]);
    ssh(&lab, "cp-1", "test -e /etc/kubernetes/manifests/etcd.yaml");
    lab.ok(&["snapshot delete", "good", "--allow-destroy"]);
    assert_eq!(rig.virsh(&["snapshot-list", "rest-cp-1", "--name"]).trim(), "");

    rig.virsh(&["destroy", "rest-cp-1"]);
    lab.ok(&["up", "--yes"]);
    assert_ne!(boot(), first_boot);
    eventually("the lab is ready", 300, || lab.run(&["status"]).result());

    lab.ok(&["snapshot save", "last"]);
    lab.ok(&["stop"]);
    lab.ok(&["down", "--yes"]);
    assert!(!inventory(&rig).iter().any(|name| name.contains("rest")));
}

#[test]
#[ignore = "needs the rig"]
fn slow_a_deleted_worker_is_rebuilt_and_then_removed() {
    let rig = Rig::start();
    let lab = rig.lab("pair", ONE_VM);
    let machine = || ssh(&lab, "worker-1", "cat /etc/machine-id");
    let workers = "[workers]\ncount = 1\ncpus = 1\nmemory = \"2GiB\"\ndisk = \"20GiB\"";
    lab.edit("k8s-single", "k8s-multi");
    lab.append(workers);
    lab.ok(&["up", "--yes"]);
    assert_eq!(lab.node_names(), "cp-1 worker-1");
    let first = machine();

    rig.virsh(&["destroy", "pair-worker-1"]);
    rig.virsh(&["undefine", "pair-worker-1", "--remove-all-storage"]);
    lab.ok(&["up", "--yes"]);
    assert_ne!(machine(), first);
    eventually("the lab is ready", 300, || lab.run(&["status"]).result());

    lab.edit("k8s-multi", "k8s-single");
    lab.edit(workers, "");
    lab.ok(&["up", "--yes"]);
    assert_eq!(lab.node_names(), "cp-1");
    assert!(!inventory(&rig).iter().any(|name| name.contains("worker-1")));
    lab.ok(&["down", "--yes"]);
}
