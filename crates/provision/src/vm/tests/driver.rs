//! Against the real libvirt library and its in-process test hypervisor, which all these tests share.

use super::lab::{lab, name};
use super::owner;
use crate::vm::driver::Driver;
use crate::vm::libvirt::Libvirt;
use crate::vm::mark::{Mark, OfVm};
use crate::vm::names::{Base, Volume};
use crate::vm::{doctor, domain, snapshots, storage, xml};

const POOL: &str = "default-pool";

fn open() -> Driver {
    Driver::open("test:///default").unwrap()
}

fn define(libvirt: &Driver, domain: &str, mark: &str, disks: &[&str]) {
    let disk = |(file, letter)| format!("<disk><source file='/{POOL}/{file}'/><target dev='vd{letter}'/></disk>");
    let disks: String = disks.iter().zip('a'..).map(disk).collect();
    let xml = format!(
        "<domain type='test'><name>{domain}</name><metadata>{mark}</metadata><memory>1024</memory>\
         <os><type>hvm</type></os><devices>{disks}</devices></domain>"
    );
    libvirt.define_domain(&xml).unwrap();
}

fn mark(lab: &str) -> String {
    let vm = OfVm { node: name("cp-1"), address: "10.9.0.3/24".parse().unwrap(), host_key: "key".into(), image: None };
    Mark::new(&owner(lab), vm).element().unwrap()
}

fn exists(libvirt: &Driver, volume: &str) -> bool {
    libvirt.volume_xml(POOL, volume).unwrap().is_some()
}

#[test]
fn what_has_our_name_without_our_mark_is_never_touched() {
    let libvirt = open();
    define(&libvirt, "clash-cp-1", "", &[]);
    define(&libvirt, "clash-clone", &mark("clash"), &[]);
    let refusals = [
        domain::remove(&libvirt, &name("clash"), &name("cp-1")),
        domain::remove(&libvirt, &name("clash"), &name("clone")),
    ];
    for refusal in refusals {
        assert!(refusal.unwrap_err().to_string().ends_with("is not this lab's"));
    }
    assert!(libvirt.domain("clash-cp-1").unwrap().is_some());
}

#[test]
fn adoption_changes_the_mark_and_keeps_the_users_edits() {
    let libvirt = open();
    define(&libvirt, "moved-cp-1", &mark("moved"), &["added-by-hand.img"]);
    let new = topology::Owner { file: "/a & b.toml".into(), ..owner("moved") };
    domain::update(&libvirt, &new, &name("cp-1"), true).unwrap();
    let vm = domain::require(&libvirt, &name("moved"), &name("cp-1")).unwrap();
    assert_eq!((vm.mark.owner, vm.mark.remembers.host_key.as_str()), (new, "key"));
    assert!(vm.domain.autostart && vm.domain.definition.contains("added-by-hand.img"));
}

#[test]
fn a_sweep_spares_what_others_need() {
    let (libvirt, lab) = (open(), name("swept"));
    let digests = ["a", "b", "c"].map(|digit| digit.repeat(64));
    let [unused, claimed, backing] = digests.each_ref().map(|digest| Base { digest });
    let root = Volume::Root(name("cp-1")).name(&lab);
    let going = [root.clone(), Volume::Claim(unused.digest.into()).name(&lab), unused.to_string(), unused.seal()];
    let their_claim = Volume::Claim(claimed.digest.into()).name(&name("other"));
    let staying = ["photos.img".to_owned(), their_claim, claimed.to_string(), backing.to_string()];
    for volume in going.iter().chain(&staying) {
        libvirt.create_volume(POOL, &xml::raw_volume(volume, 0)).unwrap();
    }
    libvirt.create_volume(POOL, &xml::overlay("theirs.qcow2", 1, &format!("/{POOL}/{backing}"))).unwrap();

    define(&libvirt, "borrower", "", &[&root]);
    assert!(storage::sweep(&libvirt, &lab).unwrap_err().to_string().contains("used by VM borrower"));
    assert!(exists(&libvirt, &root));

    libvirt.delete_volume(POOL, &root).unwrap();
    storage::sweep(&libvirt, &lab).unwrap();
    assert!(going.iter().all(|volume| !exists(&libvirt, volume)));
    assert!(staying.iter().all(|volume| exists(&libvirt, volume)));
}

#[test]
fn snapshots_are_read_back_and_the_users_own_are_left_alone() {
    let (libvirt, vm, good) = (open(), "snap-cp-1", name("good"));
    define(&libvirt, vm, &mark("snap"), &[]);
    let domain = || libvirt.domain(vm).unwrap().unwrap();
    let manifest = |second| snapshots::Manifest::new(jiff::Timestamp::from_second(second).unwrap(), [].into());
    // The test hypervisor cannot start a VM paused, as the driver does.
    let connection = virt::connect::Connect::open(Some("test:///default")).unwrap();
    virt::domain::Domain::lookup_by_name(&connection, vm).unwrap().create().unwrap();
    assert!(snapshots::take(&libvirt, &domain(), &good, &manifest(1)).is_err(), "a running VM matches no other");

    libvirt.pause(vm).unwrap();
    libvirt.take_snapshot(vm, "<domainsnapshot><name>homelab.theirs</name></domainsnapshot>").unwrap();
    for second in [1, 2] {
        snapshots::take(&libvirt, &domain(), &good, &manifest(second)).unwrap();
    }
    assert_eq!(snapshots::read(&libvirt, &domain()).unwrap(), [(good.clone(), manifest(2))].into());
    for snapshot in [good, name("theirs")] {
        snapshots::delete(&libvirt, &domain(), &snapshot).unwrap();
    }
    assert_eq!(libvirt.snapshots(vm).unwrap().len(), 1);

    let newer = snapshots::xml(&name("next"), &manifest(3)).unwrap().replace("version&quot;:1", "version&quot;:2");
    libvirt.take_snapshot(vm, &newer).unwrap();
    assert!(snapshots::read(&libvirt, &domain()).unwrap_err().to_string().contains("made by a newer homelab"));
}

#[tokio::test]
async fn doctor_says_how_to_get_a_daemon() {
    let folder = tempfile::tempdir().unwrap();
    let uri = format!("qemu+unix:///system?socket={}/none", folder.path().display());
    let checks = doctor(&topology::Hypervisor { uri, ..lab(&[]).hypervisor }).await;
    let hint = checks[0].result.clone().unwrap_err().hint.unwrap();
    assert!(checks[0].name == "libvirt" && hint.contains("apt install libvirt-daemon-system"), "{checks:?}");
}
