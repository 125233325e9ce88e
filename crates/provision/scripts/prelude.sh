# shellcheck shell=sh
# Starts every script that runs on a host.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022
cd /
state=/var/lib/homelab

has() { command -v "$1" >/dev/null 2>&1; }

fail() {
    echo "$*" >&2
    exit 1
}

# Waits for what an interrupted run may have left running under the same name.
exclusively() {
    exec 9>"/run/homelab-$1.lock"
    flock -w 300 9 || fail "an earlier run still holds /run/homelab-$1.lock; end it, or reboot this host"
}

# write_private PATH TEXT: replaces a file whole, also across a power cut.
write_private() {
    mkdir -p "${1%/*}"
    (umask 077 && printf %s "$2" >"$1.new")
    sync "$1.new"
    mv -f "$1.new" "$1"
}

# Runs a command to its end even if the connection drops, then prints its output.
to_the_end() {
    output=$(mktemp -p /run)
    status=0
    "$@" </dev/null >"$output" 2>&1 || status=$?
    cat "$output" >&2
    rm -f "$output"
    return "$status"
}

# What a login shell printed before this line is not ours.
printf '\n--homelab--\n'
