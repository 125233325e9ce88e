# shellcheck shell=sh
exclusively kubeadm
[ ! -e /etc/systemd/system/kubelet.service ] || systemctl -q disable --now kubelet.service
[ -e /etc/systemd/system/containerd.service ] || exit 0

# Pods outlive containerd. If it does not start, stopping their slice ends them.
if has ctr && systemctl start containerd.service 9>&-; then
    # Volume folders stay, so the users' programs get time to close their files.
    users='labels."io.kubernetes.pod.namespace"!=kube-system,labels."io.cri-containerd.kind"==container'
    for task in $(running "$users"); do k8s_ctr tasks kill "$task" 2>/dev/null || true; done
    deadline=$(($(date +%s) + 10))
    while [ -n "$(running "$users")" ] && [ "$(date +%s)" -lt $deadline ]; do sleep 0.2; done
    kill_containers
fi
delete_pod_namespaces /var/lib/containerd

systemctl -q disable --now containerd.service
systemctl -q stop kubepods.slice 2>/dev/null || true
# Shims stay in containerd's cgroup when it stops.
systemctl kill --signal KILL containerd.service 2>/dev/null || true
