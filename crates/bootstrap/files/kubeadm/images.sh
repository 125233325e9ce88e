# shellcheck shell=sh
# A file of its own, since another kubeadm may be at work.
write_private /run/homelab/images.yaml "$config"
kubeadm config images list --config /run/homelab/images.yaml
