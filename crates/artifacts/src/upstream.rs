//! Where each project publishes its releases and their checksums.

use std::path::PathBuf;

use anyhow::{Result, bail};
use topology::{Arch, Version};
use url::Url;

use crate::{Checksum, Download};

/// `binary` is kubeadm, kubelet or kubectl.
pub fn kubernetes(binary: &str, version: Version, arch: Arch) -> Download {
    beside(&format!("https://dl.k8s.io/release/v{version}/bin/linux/{}/{binary}", arch.as_str()), ".sha256")
}

/// The static build is for hosts whose glibc is older than the usual build needs.
pub fn containerd(version: Version, arch: Arch, static_build: bool) -> Download {
    let flavour = if static_build { "static-" } else { "" };
    let release = github("containerd/containerd", version);
    beside(&format!("{release}/containerd-{flavour}{version}-linux-{}.tar.gz", arch.as_str()), ".sha256sum")
}

pub fn runc(version: Version, arch: Arch) -> Download {
    let release = github("opencontainers/runc", version);
    listed(&format!("{release}/runc.{}", arch.as_str()), &format!("{release}/runc.sha256sum"))
}

pub fn cni_plugins(version: Version, arch: Arch) -> Download {
    let release = github("containernetworking/plugins", version);
    beside(&format!("{release}/cni-plugins-linux-{}-v{version}.tgz", arch.as_str()), ".sha256")
}

/// `release` is a tag, such as `v1.33.4+k3s1`.
pub fn k3s(release: &str, arch: Arch) -> Download {
    k3s_file(release, if arch == Arch::Arm64 { "k3s-arm64" } else { "k3s" }, arch)
}

pub fn k3s_images(release: &str, arch: Arch) -> Download {
    k3s_file(release, &format!("k3s-airgap-images-{arch}.tar.zst"), arch)
}

fn k3s_file(release: &str, name: &str, arch: Arch) -> Download {
    let folder = format!("https://github.com/k3s-io/k3s/releases/download/{}", release.replace('+', "%2B"));
    listed(&format!("{folder}/{name}"), &format!("{folder}/sha256sum-{arch}.txt"))
}

/// Helm for this machine, and the program's path inside the archive.
pub fn helm(version: Version) -> Result<(Download, PathBuf)> {
    use std::env::consts::{ARCH, OS};
    let platform = match (OS, ARCH) {
        ("linux", "x86_64") => "linux-amd64",
        ("linux", "aarch64") => "linux-arm64",
        ("macos", "x86_64") => "darwin-amd64",
        ("macos", "aarch64") => "darwin-arm64",
        _ => bail!("no build of helm is known for {OS} on {ARCH}"),
    };
    let download = beside(&format!("https://get.helm.sh/helm-v{version}-{platform}.tar.gz"), ".sha256");
    Ok((download, [platform, "helm"].iter().collect()))
}

fn github(project: &str, version: Version) -> String {
    format!("https://github.com/{project}/releases/download/v{version}")
}

fn beside(url: &str, checksum_suffix: &str) -> Download {
    listed(url, &format!("{url}{checksum_suffix}"))
}

fn listed(url: &str, checksums: &str) -> Download {
    let parse = |url| Url::parse(url).expect("any path is valid after a fixed host");
    Download { url: parse(url), checksum: Checksum::File(parse(checksums)) }
}
