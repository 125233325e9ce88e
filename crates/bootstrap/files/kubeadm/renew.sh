# shellcheck shell=sh disable=SC2154
write_config
if [ "$role" != worker ]; then
    to_the_end kubeadm certs renew all --config "$config_file"
    for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do restart_component $name; done
fi
current=/var/lib/kubelet/pki/kubelet-client-current.pem
write_private /var/lib/kubelet/pki/kubelet-client-homelab.pem "$kubelet_pem"
ln -sf kubelet-client-homelab.pem $current
systemctl restart kubelet.service 9>&-
