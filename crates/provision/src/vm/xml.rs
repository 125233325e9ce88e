//! The XML that goes to libvirt. Free text is escaped; a DNS label needs no escaping.

use std::net::Ipv4Addr;

use anyhow::Result;
use quick_xml::escape::escape;
use serde::Serialize;
use topology::{Arch, Size};

use super::mark::{Mark, OfNetwork, OfVm};
use super::{names, place};

pub const ROOT_DISK: &str = "vda";
const MOST_CPUS: u32 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Platform {
    pub arch: Arch,
    pub kvm: bool,
}

impl Platform {
    /// The count that a running VM can grow to. QEMU cannot add cpus to an arm64 machine, and Linux ignores added
    /// ones unless it detects a hypervisor, which under emulation it does not.
    pub fn max_cpus(self, cpus: u32) -> u32 {
        match self {
            Self { arch: Arch::Amd64, kvm: true } => cpus.saturating_mul(2).clamp(8, MOST_CPUS).max(cpus),
            _ => cpus,
        }
    }
}

/// QEMU's prefix and the end of the address, so it is unique on the lab's network.
pub fn mac(address: Ipv4Addr) -> String {
    let [_, b, c, d] = address.octets();
    format!("52:54:00:{b:02x}:{c:02x}:{d:02x}")
}

pub fn domain(
    mark: &Mark<OfVm>,
    Platform { arch, kvm }: Platform,
    size: Size,
    root: &str,
    seed: &str,
) -> Result<String> {
    let (platform, video) = match arch {
        // The GRUB of Debian's cloud images wants a display adapter, even with nobody to look at it.
        Arch::Amd64 => (include_str!("templates/amd64.xml").to_owned(), "vga"),
        // The emulator's default interrupt controller stops at 8 cpus.
        Arch::Arm64 => (format!(include_str!("templates/arm64.xml"), gic = if kvm { "host" } else { "3" }), "none"),
    };
    Ok(format!(
        include_str!("templates/domain.xml"),
        kind = if kvm { "kvm" } else { "qemu" },
        cpu_mode = if kvm { "host-passthrough" } else { "maximum" },
        name = names::domain(&mark.owner.lab, &mark.remembers.node),
        mark = mark.element()?,
        memory_mib = size.memory_mib,
        cpus = size.cpus,
        max_cpus = Platform { arch, kvm }.max_cpus(size.cpus),
        platform = platform,
        root = escape(root),
        root_disk = ROOT_DISK,
        seed = escape(seed),
        network = names::network(&mark.owner.lab),
        mac = mac(mark.remembers.address.addr()),
        video = video,
    ))
}

pub fn network(mark: &Mark<OfNetwork>) -> Result<String> {
    let (lab, subnet) = (&mark.owner.lab, mark.remembers.subnet);
    Ok(format!(
        include_str!("templates/network.xml"),
        name = names::network(lab),
        mark = mark.element()?,
        gateway = place::gateway(subnet),
        prefix = subnet.prefix_len(),
    ))
}

pub fn pool(name: &str, path: &str) -> String {
    format!(include_str!("templates/pool.xml"), name = escape(name), path = escape(path))
}

pub fn raw_volume(name: &str, bytes: u64) -> String {
    format!(include_str!("templates/raw.xml"), name = escape(name), bytes = bytes)
}

pub fn overlay(name: &str, gib: u64, base: &str) -> String {
    format!(include_str!("templates/overlay.xml"), name = escape(name), gib = gib, base = escape(base))
}
