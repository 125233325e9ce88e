use std::io::{Cursor, Read, Write};
use std::process::Command;

use russh::keys::PrivateKey;
use serde_json::{Value, json};
use topology::{Arch, Owner};

use super::lab::{SIZE, name};
use super::owner;
use crate::vm::mark::{Mark, OfNetwork, OfVm};
use crate::vm::names::{Base, Volume};
use crate::vm::seed::Seed;
use crate::vm::xml::{self, Platform};
use crate::vm::{host, storage};

const AWKWARD: &str = "/it's <a> \"lab\" & ]]> é.toml";

fn network_mark(file: &str) -> Mark<OfNetwork> {
    Mark::new(
        &Owner { file: file.into(), ..owner("acme") },
        OfNetwork { subnet: "10.9.0.0/24".parse().unwrap(), halt: None },
    )
}

#[test]
#[cfg_attr(not(feature = "libvirt"), ignore = "needs virt-xml-validate")]
fn libvirts_schemas_accept_our_xml() {
    let vm = OfVm { node: name("cp-1"), address: "10.9.0.3/24".parse().unwrap(), host_key: "key".into(), image: None };
    let mark = Mark::new(&Owner { file: AWKWARD.into(), ..owner("acme") }, vm);
    let mut documents = vec![
        ("network", xml::network(&network_mark(AWKWARD)).unwrap()),
        ("storagepool", xml::pool("default", "/var/lib/libvirt/images")),
        ("storagevol", xml::raw_volume("seed.img", 1024)),
        ("storagevol", xml::overlay("root.qcow2", 20, AWKWARD)),
    ];
    for (arch, kvm) in [(Arch::Amd64, true), (Arch::Amd64, false), (Arch::Arm64, true), (Arch::Arm64, false)] {
        documents.push(("domain", xml::domain(&mark, Platform { arch, kvm }, SIZE, AWKWARD, "/seed.img").unwrap()));
    }
    for (schema, document) in documents {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(document.as_bytes()).unwrap();
        let output = Command::new("virt-xml-validate").arg(file.path()).arg(schema).output();
        let output = output.expect("virt-xml-validate comes with libvirt-clients and libxml2-utils");
        assert!(output.status.success(), "{}\n{document}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn a_mark_is_read_back_only_by_its_lab_and_a_newer_one_is_refused() {
    let read = |xml: &str, lab| Mark::<OfNetwork>::read(xml, &name(lab), "network x");
    let xml = xml::network(&network_mark(AWKWARD)).unwrap();
    assert_eq!(read(&xml, "acme").unwrap(), Some(network_mark(AWKWARD)));
    assert_eq!(read(&xml, "other").unwrap(), None);
    assert_eq!(network_mark("/b").replace_in(&xml).unwrap(), xml::network(&network_mark("/b")).unwrap());
    let newer = xml.replace("version&quot;:1", "version&quot;:2");
    assert!(read(&newer, "acme").unwrap_err().to_string().contains("newer homelab"));
}

#[test]
fn a_volume_belongs_to_one_lab() {
    let (lab, digest) = (name("a"), "0f".repeat(32));
    for volume in [Volume::Root(name("b-c")), Volume::Seed(name("b-c")), Volume::Claim(digest.clone())] {
        assert_eq!(Volume::parse(&volume.name(&lab), &name("a-b")).unwrap(), None);
        assert_eq!(Volume::parse(&volume.name(&lab), &lab).unwrap(), Some(volume));
    }
    for other in ["a-cp-1.qcow2", "homelab.v1.a.cp-1.root.qcow2.bak", &Base { digest: &digest }.to_string()] {
        assert_eq!(Volume::parse(other, &lab).unwrap(), None);
    }
    assert!(Volume::parse("homelab.v2.a.cp-1.root.qcow2", &lab).is_err());
}

#[test]
fn the_seed_holds_the_host_key_and_keeps_text_as_text() {
    let key = "ssh-ed25519 AAAA \"me\": #1\nruncmd: [reboot]".to_owned();
    let seed = Seed::new(&name("123"), "10.9.0.3/24".parse().unwrap(), std::slice::from_ref(&key)).unwrap();
    let disk = fatfs::FileSystem::new(Cursor::new(seed.image), fatfs::FsOptions::new()).unwrap();
    let read = |file| {
        let mut text = String::new();
        disk.root_dir().open_file(file).unwrap().read_to_string(&mut text).unwrap();
        serde_saphyr::from_str::<Value>(&text).unwrap()
    };
    assert_eq!(disk.volume_label(), "CIDATA");
    assert_eq!(read("meta-data")["local-hostname"], "123");
    assert_eq!(read("network-config")["ethernets"]["eth0"]["match"], json!({"macaddress": "52:54:00:09:00:03"}));
    let user_data = read("user-data");
    assert_eq!((&user_data["ssh_authorized_keys"], user_data.get("runcmd")), (&json!([key]), None));
    let private = PrivateKey::from_openssh(user_data["ssh_keys"]["ed25519_private"].as_str().unwrap()).unwrap();
    assert_eq!(private.public_key().to_openssh().unwrap(), seed.host_key);
}

#[test]
fn only_a_self_contained_qcow2_image_is_taken() {
    let size_with = |at: usize, byte| {
        let mut header = [0; 104];
        header[..8].copy_from_slice(b"QFI\xfb\0\0\0\x03");
        header[24..32].copy_from_slice(&(3_u64 << 30).to_be_bytes());
        header[at] = byte;
        storage::virtual_size(&mut &header[..]).map_err(|error| error.to_string())
    };
    assert_eq!(size_with(100, 0), Ok(3 << 30));
    assert_eq!(size_with(0, b'<'), Err("the OS image is not a qcow2 file".into()));
    assert_eq!(size_with(15, 104), Err("the OS image depends on another file".into()));
    assert_eq!(size_with(79, 4), Err("the OS image depends on another file".into()));
    assert!(storage::virtual_size(&mut &b"QFI"[..]).is_err());
}

#[test]
fn ranges_in_use_are_found_in_routes_networks_and_interfaces() {
    let shown = |taken: Vec<host::Taken>| taken.iter().map(|it| it.range.to_string()).collect::<Vec<_>>();
    let table = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n\
                 eth0\t0001A8C0\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0\n";
    assert_eq!(shown(host::routes(table)), ["192.168.1.0/24"]);
    let network = "<network><ip address='192.168.122.1' netmask='255.255.255.0'><dhcp/></ip>\
                   <ip family='ipv6' address='fd00::1' prefix='64'/><route address='10.5.0.0' prefix='16'/></network>";
    assert_eq!(shown(host::ranges(network, "").unwrap()), ["192.168.122.0/24", "10.5.0.0/16"]);
    let interface =
        "<interface><protocol><ip address='10.1.2.3' prefix='24'/><route gateway='10.1.2.1'/></protocol></interface>";
    assert_eq!(shown(host::ranges(interface, "").unwrap()), ["10.1.2.0/24"]);
}

#[test]
fn only_amd64_under_kvm_has_room_for_more_cpus() {
    let most = |arch, kvm| [2, 6, 64].map(|cpus| Platform { arch, kvm }.max_cpus(cpus));
    assert_eq!(most(Arch::Amd64, true), [8, 12, 64]);
    assert_eq!([most(Arch::Amd64, false), most(Arch::Arm64, true)], [[2, 6, 64]; 2]);
}
