# shellcheck shell=sh disable=SC2154
write_config
write_keys
skipped=show-join-command
# Every later phase accepts what an interrupted run left, and keeps etcd's data.
[ ! -e "$manifests/etcd.yaml" ] || skipped=$skipped,preflight
with_logs kubeadm init --config "$config_file" --skip-token-print --skip-phases "$skipped"
