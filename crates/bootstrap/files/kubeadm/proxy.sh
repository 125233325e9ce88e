# shellcheck shell=sh disable=SC2154
write_config
kubeadm init phase addon kube-proxy --config "$config_file" >&2
