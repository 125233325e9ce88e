# shellcheck shell=sh disable=SC2154
write_config
trap 'rm -f "$config_file"' EXIT
write_private /run/homelab/discovery "$discovery"

# What an interrupted join left. A control plane has been taken out of etcd by now, so its copy of the data is stale.
if [ -e "$pki/ca.crt" ] || [ -e /etc/kubernetes/bootstrap-kubelet.conf ]; then
    systemctl stop kubelet.service
    kill_containers
    rm -rf /etc/kubernetes/*.conf "$pki" "$manifests" /var/lib/kubelet/pki /var/lib/etcd/member
fi

[ "$role" = worker ] || write_keys
mkdir -p "$manifests"
with_logs kubeadm join --config "$config_file"
