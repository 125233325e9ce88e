# shellcheck shell=sh disable=SC2154
exclusively k3s
# k3s chooses the file's name.
folder=$state/snapshots
rm -rf "$folder"
mkdir -m 700 "$folder"
to_the_end k3s etcd-snapshot save --dir "$folder" --name homelab --etcd-snapshot-compress=false --etcd-s3=false
mv -fT "$folder"/homelab-* "$snapshot"
rm -rf "$folder"
