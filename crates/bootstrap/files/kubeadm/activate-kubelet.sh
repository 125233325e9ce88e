# shellcheck shell=sh
# The cluster's own setting is that of its first node, and hosts differ. CoreDNS loops on a stub resolver.
resolver=/run/systemd/resolve/resolv.conf
systemctl -q is-active systemd-resolved.service || resolver=/etc/resolv.conf
printf 'apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nresolvConf: %s\n' $resolver \
    >/etc/kubernetes/kubelet.conf.d/10-host.conf
enable_unit kubelet.service
# kubeadm starts it the first time.
[ ! -e /etc/kubernetes/kubelet.conf ] || restart_unit kubelet.service
