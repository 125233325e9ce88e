//! The cloud-init seed: a small FAT disk that gives a VM its name, address and keys.

use std::io::{Cursor, Write};

use anyhow::{Result, ensure};
use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};
use ipnet::Ipv4Net;
use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use serde_json::json;
use topology::Name;

use super::{place, xml};

const BYTES: usize = 1 << 20;

pub struct Seed {
    /// Holds the private host key.
    pub image: Vec<u8>,
    pub host_key: String,
}

impl Seed {
    /// Values are written as JSON, which YAML reads without guessing at types.
    pub fn new(node: &Name, address: Ipv4Net, authorized_keys: &[String]) -> Result<Self> {
        ensure!(!authorized_keys.is_empty(), "{node} would have no key to log in with");
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
        let host_key = key.public_key().to_openssh()?;
        let user_data = format!(
            "{}ssh_authorized_keys: {}\nssh_keys: {}\n",
            include_str!("templates/user-data.yaml"),
            json!(authorized_keys),
            json!({"ed25519_private": key.to_openssh(LineEnding::LF)?.as_str(), "ed25519_public": host_key}),
        );
        // A new id makes a root disk that has booted before take the new host key.
        let instance = format!("{node}-{:016x}", rand::random::<u64>());
        let meta_data = json!({"instance-id": instance, "local-hostname": node});
        let gateway = place::gateway(address);
        let network = json!({"version": 2, "ethernets": {"eth0": {
            "match": {"macaddress": xml::mac(address.addr())},
            "addresses": [address],
            "routes": [{"to": "0.0.0.0/0", "via": gateway}],
            "nameservers": {"addresses": [gateway]},
            "accept-ra": false,
        }}});
        let files =
            [("user-data", user_data), ("meta-data", meta_data.to_string()), ("network-config", network.to_string())];
        Ok(Self { image: disk(&files)?, host_key })
    }
}

fn disk(files: &[(&str, String)]) -> Result<Vec<u8>> {
    let mut image = vec![0; BYTES];
    fatfs::format_volume(Cursor::new(&mut image[..]), FormatVolumeOptions::new().volume_label(*b"CIDATA     "))?;
    let system = FileSystem::new(Cursor::new(&mut image[..]), FsOptions::new())?;
    for (name, text) in files {
        system.root_dir().create_file(name)?.write_all(text.as_bytes())?;
    }
    system.unmount()?;
    Ok(image)
}
