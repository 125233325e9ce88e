# shellcheck shell=sh disable=SC2154
exclusively kubeadm
etcdctl snapshot save "$snapshot" >&2
