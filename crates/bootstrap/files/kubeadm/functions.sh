# shellcheck shell=sh disable=SC2154
# Shared by the scripts in this folder.
pki=/etc/kubernetes/pki
manifests=/etc/kubernetes/manifests
config_file=/run/homelab/kubeadm.yaml

write_config() {
    exclusively kubeadm
    write_private $config_file "$config"
}

write_keys() {
    # Keys that are there already belong to a cluster, and are never replaced.
    [ ! -e $pki/ca.crt ] || [ "$(cat $pki/ca.crt)" = "$(printf %s "$ca_crt")" ] ||
        fail "$pki/ca.crt is another cluster's"
    write_private $pki/ca.key "$ca_key"
    write_private $pki/front-proxy-ca.key "$front_proxy_ca_key"
    write_private $pki/front-proxy-ca.crt "$front_proxy_ca_crt"
    write_private $pki/etcd/ca.key "$etcd_ca_key"
    write_private $pki/etcd/ca.crt "$etcd_ca_crt"
    write_private $pki/sa.key "$sa_key"
    write_private $pki/sa.pub "$sa_pub"
    write_private $pki/encryption.json "$encryption"
    write_private $pki/ca.crt "$ca_crt"
}

k8s_ctr() { ctr -n k8s.io "$@"; }

# The ids of the running containers that match a containerd filter.
running() {
    matching=$(k8s_ctr containers list -q "$1")
    k8s_ctr tasks list | awk '$3 == "RUNNING" { print $1 }' | grep -xF "${matching:-none}" || true
}

kill_containers() {
    deadline=$(($(date +%s) + 20))
    while pids=$(k8s_ctr tasks list | awk '$3 == "RUNNING" { print $2 }') && [ -n "$pids" ]; do
        [ "$(date +%s)" -lt $deadline ] || fail "some containers do not stop; reboot the host, then run this again"
        for pid in $pids; do kill -s KILL "$pid" 2>/dev/null || true; done
        sleep 0.1
    done
}

# The running container of a static pod, such as etcd.
component() { running "labels.\"io.kubernetes.pod.name\"==$1-$node,labels.\"io.cri-containerd.kind\"==container"; }

# await_new COMPONENT OLD-ID
await_new() {
    deadline=$(($(date +%s) + 300))
    until now=$(component "$1") && [ -n "$now" ] && [ "$now" != "$2" ]; do
        [ "$(date +%s)" -lt $deadline ] || fail "$1 did not start again in 300 s; see /var/log/pods/kube-system_$1-*"
        sleep 0.3
    done
}

# On this node itself: the virtual IP would answer for another. A lone control plane may have no curl, and needs none.
await_healthy() {
    has curl || return 0
    deadline=$(($(date +%s) + 180))
    for check in 6443/readyz 10257/healthz 10259/healthz; do
        until seen=$(curl -fsSk -m 5 "https://127.0.0.1:$check" 2>&1); do
            [ "$(date +%s)" -lt $deadline ] || fail "port $check is not healthy after 180 s: $seen"
            sleep 0.3
        done
    done
}

restart_component() {
    old=$(component "$1")
    [ -n "$old" ] || return 0
    k8s_ctr tasks kill "$old"
    await_new "$1" "$old"
}

etcd_image() { awk '$1 == "image:" { print $2 }' $manifests/etcd.yaml; }

# Runs a program from the image that etcd itself runs.
in_etcd_image() {
    k8s_ctr run --rm --net-host --mount type=bind,src=$pki/etcd,dst=/pki,options=rbind:ro \
        --mount "type=bind,src=$state,dst=$state,options=rbind:rw" "$(etcd_image)" "homelab-etcd-$$" "$@" </dev/null
}

etcdctl() {
    in_etcd_image etcdctl --endpoints https://127.0.0.1:2379 --cacert /pki/ca.crt \
        --cert /pki/healthcheck-client.crt --key /pki/healthcheck-client.key "$@"
}

# Explains a failure by what the kubelet and the control plane last said.
with_logs() {
    to_the_end "$@" && return
    journalctl -q -n 4 -o cat -u kubelet.service >&2
    for log in /var/log/pods/kube-system_*/*/[1-9]*.log; do [ ! -e "$log" ] || tail -n 1 "$log" >&2; done
    return 1
}
