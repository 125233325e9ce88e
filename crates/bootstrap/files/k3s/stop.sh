# shellcheck shell=sh disable=SC2154,SC2046
exclusively k3s
[ ! -e /etc/systemd/system/k3s.service ] || systemctl -q disable --now k3s.service
[ -d "$data/agent" ] || exit 0

# Pods outlive k3s and its containerd. Each container is the child of a shim that k3s unpacked.
shims() {
    find /proc/[0-9]*/exe -maxdepth 0 -lname "$(readlink -m "$data/data")/*/containerd-shim*" 2>/dev/null | cut -d/ -f3
}
containers() {
    for shim in $(shims); do grep -ls "^PPid:.$shim\$" /proc/[0-9]*/status; done | cut -d/ -f3
}

# end LISTER SIGNAL SECONDS: succeeds once the processes are gone.
end() {
    kill -s "$2" $("$1") 2>/dev/null || true
    deadline=$(($(date +%s) + $3))
    while [ -n "$("$1")" ]; do
        [ "$(date +%s)" -lt $deadline ] || return 1
        sleep 0.2
    done
}

# Volume folders stay, so the users' programs get time to close their files.
stuck="some containers do not stop; reboot the host, then run this again"
end containers TERM 10 || end containers KILL 20 || fail "$stuck"
end shims KILL 10 || fail "$stuck"
systemctl -q stop kubepods.slice 2>/dev/null || true
delete_pod_namespaces "$data/agent/containerd"
[ ! -e /sys/class/net/flannel-wg ] || ip link delete flannel-wg
