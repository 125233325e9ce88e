# shellcheck shell=sh disable=SC2154
exclusively k3s
systemctl -q stop k3s.service
write_keys
write_identity
# An interrupted load leaves this, and k3s would refuse a second reset.
rm -f "$data/server/db/reset-flag"
to_the_end k3s server --cluster-reset --cluster-reset-restore-path "$snapshot" --etcd-s3=false
rm -f "$snapshot"
