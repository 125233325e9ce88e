# shellcheck shell=sh disable=SC2154
exclusively k3s
rm -f "$joined"
systemctl -q stop k3s.service
# What an interrupted join left. A server has been taken out of etcd by now, so its copy of the data is stale.
rm -rf --one-file-system "$etcd_data"
write_identity
restart
touch "$joined"
