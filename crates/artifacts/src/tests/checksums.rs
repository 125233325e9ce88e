use topology::{Arch, Version};

use crate::checksum::find;
use crate::{Checksum, upstream};

#[test]
fn every_style_of_checksum_file_is_read() {
    for hex in ["ab".repeat(32), "cd".repeat(64)] {
        let other = "0".repeat(hex.len());
        let styles = [
            hex.clone(),
            format!("\u{feff} {}\r\n", hex.to_uppercase()),
            format!("{other}  a.img.sig\n{other}  xa.img\n{hex}  a.img\n"),
            format!("{other} *b.img\r\n{hex} *a.img\r\n"),
            format!("{hex}  ./release/a.img"),
            format!("# a.img: 12 bytes\nSHA256 (b.img) = {other}\nSHA{} (a.img) = {hex}\n", hex.len() * 4),
            format!(
                "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{other}  b.img\n{hex}  a.img\n\
                 -----BEGIN PGP SIGNATURE-----\n\niQJEBAEBCAAuFiEE\n-----END PGP SIGNATURE-----\n"
            ),
        ];
        for text in styles {
            assert_eq!(find(&text, "a.img").unwrap().hex(), hex, "{text}");
        }
    }
}

#[test]
fn other_files_and_weak_hashes_are_not_taken() {
    let md5 = "a".repeat(32);
    for text in ["", "<html>", &format!("{}  b.img", "a".repeat(64)), &format!("{md5}  a.img"), &"é".repeat(32)] {
        assert_eq!(find(text, "a.img"), None, "{text}");
    }
}

#[test]
fn releases_are_where_upstream_publishes_them() {
    let (version, arch) = (Version::new(1, 2, 3), Arch::Arm64);
    let expected = [
        (
            upstream::kubernetes("kubelet", version, arch),
            "dl.k8s.io/release/v1.2.3/bin/linux/arm64/kubelet",
            "kubelet.sha256",
        ),
        (
            upstream::containerd(version, arch, true),
            "github.com/containerd/containerd/releases/download/v1.2.3/containerd-static-1.2.3-linux-arm64.tar.gz",
            "containerd-static-1.2.3-linux-arm64.tar.gz.sha256sum",
        ),
        (
            upstream::runc(version, arch),
            "github.com/opencontainers/runc/releases/download/v1.2.3/runc.arm64",
            "runc.sha256sum",
        ),
        (
            upstream::cni_plugins(version, arch),
            "github.com/containernetworking/plugins/releases/download/v1.2.3/cni-plugins-linux-arm64-v1.2.3.tgz",
            "cni-plugins-linux-arm64-v1.2.3.tgz.sha256",
        ),
    ];
    for (download, url, checksums) in expected {
        assert_eq!(download.url.as_str(), format!("https://{url}"));
        assert!(matches!(download.checksum, Checksum::File(found) if found == download.url.join(checksums).unwrap()));
    }
}
