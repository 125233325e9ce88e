//! Says what a hypervisor lacks, and the command that supplies it. Changes nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use plan::{Failure, Fault};
use topology::Arch;

use super::host::{self, install};
use super::hypervisor::{Hypervisor, is_denial, is_local};
use super::libvirt::Libvirt;
use super::storage::PoolState;

#[derive(Debug, Clone)]
pub struct Check {
    pub name: String,
    pub result: Result<String, Failure>,
}

fn check(name: &str, result: Result<String>) -> Check {
    Check { name: name.to_owned(), result: result.map_err(|error| Failure::from(&error)) }
}

/// A check that cannot be made until an earlier one passes is left out.
pub async fn doctor(config: &topology::Hypervisor) -> Vec<Check> {
    let answers = || check("libvirt", Ok(format!("answers at {}", config.uri)));
    let mut checks = match Hypervisor::connect(config).await {
        Err(error) if is_denial(&error.root_cause().to_string()) => vec![check("permission", Err(error))],
        Err(error) => vec![check("libvirt", Err(error))],
        Ok(hypervisor) => {
            let pool = config.pool.clone();
            let inside = hypervisor.call(move |libvirt| Ok(inspect(libvirt, &pool))).await;
            let inside = inside.unwrap_or_else(|error| vec![check("QEMU", Err(error))]);
            [vec![answers(), check("permission", Ok("this user may manage VMs".to_owned()))], inside].concat()
        }
    };
    if is_local(&config.uri) {
        checks.push(check("dnsmasq", dnsmasq()));
    }
    checks
}

fn inspect(libvirt: &dyn Libvirt, pool_name: &str) -> Vec<Check> {
    let mut checks = Vec::new();
    match host::platform(libvirt) {
        Err(error) => checks.push(check("QEMU", Err(error))),
        Ok(platform) => {
            checks.extend([check("QEMU", Ok("installed".to_owned())), check("KVM", kvm(platform.kvm))]);
            if platform.arch == Arch::Arm64 {
                checks.push(check("firmware", firmware(libvirt)));
            }
        }
    }
    checks.push(check("storage pool", pool(libvirt, pool_name)));
    checks
}

fn kvm(offered: bool) -> Result<String> {
    let hint = "turn on virtualization in the machine's firmware (in a VM: nested virtualization), and load the \
                module: `sudo modprobe kvm_intel` or `sudo modprobe kvm_amd`";
    ensure!(offered, Fault::new("libvirt offers no KVM, so VMs are emulated and 5 to 10 times slower").hint(hint));
    Ok("available".to_owned())
}

fn firmware(libvirt: &dyn Libvirt) -> Result<String> {
    let missing = Fault::new("libvirt finds no UEFI firmware, which arm64 VMs boot from");
    let found = libvirt.domain_capabilities("aarch64", "virt")?.contains("<value>efi</value>");
    ensure!(found, missing.hint(install("qemu-efi-aarch64", "edk2-aarch64")));
    Ok("UEFI is installed".to_owned())
}

fn pool(libvirt: &dyn Libvirt, wanted: &str) -> Result<String> {
    let hint = install("libvirt-daemon-system", "libvirt-daemon-driver-storage-core");
    let pools = libvirt.pools().context(Fault::new("libvirt's storage driver does not answer").hint(hint))?;
    let state = PoolState::find(&pools, wanted)?;
    let name = state.usable(wanted)?;
    Ok(match state {
        PoolState::Active { free_gib, .. } => format!("{name} has {free_gib} GiB free"),
        PoolState::Inactive { .. } => format!("{name} is stopped; `up` starts it"),
        _ => format!("{name} does not exist yet; `up` creates it"),
    })
}

fn dnsmasq() -> Result<String> {
    // The daemon's PATH has the sbin folders, which an ordinary user's may lack.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin", "/usr/local/sbin", "/sbin"].map(PathBuf::from));
    let found = folders.map(|folder| folder.join("dnsmasq")).find(|file| Path::is_file(file));
    let missing = Fault::new("dnsmasq is not installed, and libvirt's networks need it");
    Ok(found.context(missing.hint(install("dnsmasq-base", "dnsmasq")))?.display().to_string())
}
