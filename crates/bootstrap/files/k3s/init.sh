# shellcheck shell=sh disable=SC2154
exclusively k3s
write_keys
write_identity
# With etcd's data on disk, k3s carries on from that.
restart
touch "$joined"
