use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Rig;
use crate::command::run;

const RELEASES: &str = "mirror/github.com/k3s-io/k3s/releases/download";
const IMAGES: &str = "k3s-airgap-images-amd64.tar.zst";

impl Rig {
    /// Puts a k3s binary, the air-gap archive that lies beside it and their checksums in the rig's mirror, as the
    /// release that `k3s --version` names. Returns its Kubernetes version, as `vX.Y.Z`.
    ///
    /// A lab needs `[versions] k3s` to find a release other than `+k3s1`.
    pub fn publish_k3s(&self, binary: &Path) -> String {
        let printed = run(Command::new(binary).arg("--version"), "").success().stdout;
        let release = printed.split_whitespace().find(|word| word.contains("+k3s"));
        let release = release.unwrap_or_else(|| panic!("{} names no release: {printed}", binary.display()));
        let folder = self.file(RELEASES).join(release);
        fs::create_dir_all(&folder).expect("a folder in the mirror");
        for (from, name) in [(binary, "k3s"), (&binary.with_file_name(IMAGES), IMAGES)] {
            fs::copy(from, folder.join(name)).unwrap_or_else(|error| panic!("cannot copy {}: {error}", from.display()));
        }
        let sums = run(Command::new("sha256sum").args(["k3s", IMAGES]).current_dir(&folder), "").success().stdout;
        fs::write(folder.join("sha256sum-amd64.txt"), sums).expect("room for the checksums");
        release.split('+').next().unwrap_or_default().to_owned()
    }
}
