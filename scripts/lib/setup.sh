# shellcheck shell=bash
# Checks and installs prerequisites on Debian and Ubuntu. Sourced by the other scripts.

# What compiling the project needs.
build_packages=(build-essential pkg-config libvirt-dev ca-certificates)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

need_rust() {
    command -v cargo >/dev/null || die "needs Rust 1.95 or later, and cargo is not on PATH: see https://rustup.rs"
}

need_micromamba() {
    command -v micromamba >/dev/null ||
        die "needs micromamba on PATH: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
}

need_root() {
    ((EUID == 0)) || die "needs root: sudo env \"PATH=\$PATH\" \"RUSTUP_HOME=\${RUSTUP_HOME:-\$HOME/.rustup}\" $0"
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "needs root or sudo to run: $*"
        sudo "$@"
    fi
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

apt_install() {
    command -v apt-get >/dev/null || die "installs packages on Debian and Ubuntu only, and needs: $*"
    echo "Installing $*" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=300 \
        --no-remove --no-install-recommends "$@"
}

install_packages() {
    local package missing=()
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

install_build_tools() { install_packages "${build_packages[@]}"; }

# install_qemu EMULATOR: a backported qemu-utils conflicts with the stable emulator, so then both come from backports.
install_qemu() {
    local codename mirror
    if ! is_installed "$1" && [[ $(dpkg-query -W -f '${Version}' qemu-utils 2>/dev/null) == *bpo* ]]; then
        codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
        as_root apt-get update -qq
        if [[ -z $(apt_mirror "$codename-backports") ]]; then
            mirror=$(apt_mirror "$codename")
            echo "deb $mirror $codename-backports main" |
                as_root tee /etc/apt/sources.list.d/homelab-backports.list >/dev/null
        fi
        apt_install -t "$codename-backports" "$1" qemu-utils
    fi
    install_packages "$1" qemu-utils
}

# shellcheck disable=SC2016 # apt expands it
apt_mirror() { apt-get indextargets --format '$(REPO_URI)' "Codename: $1" | sed -n 1p; }

install_libvirt() {
    case $(uname -m) in
    x86_64) install_qemu qemu-system-x86 ;;
    aarch64) install_qemu qemu-system-arm; install_packages qemu-efi-aarch64 ;;
    *) die "supports amd64 and arm64, not $(uname -m)" ;;
    esac
    install_packages libvirt-daemon-system libvirt-clients dnsmasq-base openssh-client
}

# conda_install FOLDER PACKAGE...: once for each list of packages.
conda_install() {
    [[ $(cat "$1/.packages" 2>/dev/null) != "${*:2}" ]] || return 0
    need_micromamba
    rm -rf "$1"
    micromamba create -qy -p "$1" -c conda-forge "${@:2}"
    echo "${*:2}" >"$1/.packages"
}
