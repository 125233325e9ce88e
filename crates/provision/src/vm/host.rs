//! What the hypervisor itself has: its kind of machine, and the address ranges in use on it.

use std::net::Ipv4Addr;

use anyhow::{Context as _, Result, bail};
use ipnet::Ipv4Net;
use plan::Fault;
use serde::Deserialize;
use topology::Arch;

use super::libvirt::{Libvirt, Network};
use super::xml::Platform;

/// A wider route, such as a VPN's two halves of the internet, is a default route by another name.
const WIDEST_ROUTE: u8 = 8;

/// A range that a new network must keep clear of.
#[derive(Debug, Clone)]
pub struct Taken {
    pub range: Ipv4Net,
    pub by: String,
}

#[derive(Deserialize)]
struct Capabilities {
    host: Host,
    #[serde(default)]
    guest: Vec<Guest>,
}

#[derive(Deserialize)]
struct Host {
    cpu: Cpu,
}

#[derive(Deserialize)]
struct Cpu {
    arch: String,
}

#[derive(Deserialize)]
struct Guest {
    arch: GuestArch,
}

#[derive(Deserialize)]
struct GuestArch {
    #[serde(rename = "@name")]
    name: String,
    #[serde(default)]
    domain: Vec<Accelerator>,
}

#[derive(Deserialize)]
struct Accelerator {
    #[serde(rename = "@type")]
    kind: String,
}

/// A network, an interface or one protocol of an interface.
#[derive(Deserialize)]
struct Addressed {
    #[serde(default)]
    ip: Vec<Range>,
    #[serde(default)]
    route: Vec<Range>,
    #[serde(default)]
    protocol: Vec<Addressed>,
}

#[derive(Deserialize)]
struct Range {
    #[serde(rename = "@address")]
    address: Option<String>,
    #[serde(rename = "@prefix")]
    prefix: Option<u8>,
    #[serde(rename = "@netmask")]
    netmask: Option<Ipv4Addr>,
}

pub fn install(apt: &str, dnf: &str) -> String {
    format!("Debian, Ubuntu: `sudo apt install {apt}`; Fedora, Rocky, Alma: `sudo dnf install {dnf}`")
}

/// libvirt lists KVM only where QEMU could really use it, which `/dev/kvm` alone does not say.
pub fn platform(libvirt: &dyn Libvirt) -> Result<Platform> {
    let Capabilities { host, guest } =
        quick_xml::de::from_str(&libvirt.capabilities()?).context("cannot read libvirt's capabilities")?;
    let (arch, package) = match host.cpu.arch.as_str() {
        "x86_64" => (Arch::Amd64, "qemu-system-x86 qemu-utils"),
        "aarch64" => (Arch::Arm64, "qemu-system-arm qemu-utils"),
        other => bail!("the hypervisor is {other}, and VMs need x86_64 or aarch64"),
    };
    let Some(native) = guest.iter().find(|guest| guest.arch.name == host.cpu.arch) else {
        let message = format!("libvirt finds no QEMU for {}", host.cpu.arch);
        bail!(Fault::new(message).hint(install(package, "qemu-kvm qemu-img")));
    };
    Ok(Platform { arch, kvm: native.arch.domain.iter().any(|domain| domain.kind == "kvm") })
}

pub fn taken(libvirt: &dyn Libvirt, networks: &[Network], local: bool) -> Result<Vec<Taken>> {
    let mut taken = Vec::new();
    for Network { name, definition, .. } in networks {
        taken.extend(ranges(definition, &format!("libvirt network {name}"))?);
    }
    if local {
        taken.extend(routes(&std::fs::read_to_string("/proc/net/route").context("cannot read /proc/net/route")?));
    } else {
        // The interface driver is optional. Without it, libvirt still refuses to start a network on a routed range.
        for interface in libvirt.interfaces().unwrap_or_default() {
            taken.extend(ranges(&interface, "an interface of the hypervisor")?);
        }
    }
    taken.retain(|taken| taken.range.prefix_len() >= WIDEST_ROUTE);
    Ok(taken)
}

pub(super) fn ranges(xml: &str, by: &str) -> Result<Vec<Taken>> {
    let top: Addressed = quick_xml::de::from_str(xml).with_context(|| format!("cannot read {by}"))?;
    let all = top.protocol.iter().chain([&top]).flat_map(|part| part.ip.iter().chain(&part.route));
    let ranges = all.filter_map(|range| {
        let address: Ipv4Addr = range.address.as_ref()?.parse().ok()?;
        // With neither a mask nor a prefix, libvirt goes by the address's class.
        let class = match address.octets() {
            [0..128, ..] => 8,
            [128..192, ..] => 16,
            _ => 24,
        };
        match range.netmask {
            Some(netmask) => Ipv4Net::with_netmask(address, netmask).ok(),
            None => Ipv4Net::new(address, range.prefix.unwrap_or(class)).ok(),
        }
    });
    Ok(ranges.map(|range| Taken { range: range.trunc(), by: by.to_owned() }).collect())
}

/// Reads the kernel's table, which has a route for every interface that is up.
pub(super) fn routes(table: &str) -> Vec<Taken> {
    let address = |hex| u32::from_str_radix(hex, 16).ok().map(|number| Ipv4Addr::from(number.to_ne_bytes()));
    let route = |line| {
        let fields: Vec<_> = str::split_whitespace(line).collect();
        let [interface, destination, _, _, _, _, _, mask, ..] = fields[..] else { return None };
        let range = Ipv4Net::with_netmask(address(destination)?, address(mask)?).ok()?;
        Some(Taken { range, by: format!("the hypervisor's route on {interface}") })
    };
    table.lines().filter_map(route).collect()
}
