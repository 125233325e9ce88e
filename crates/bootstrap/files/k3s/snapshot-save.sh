# shellcheck shell=sh disable=SC2154
exclusively k3s
# k3s chooses the file's name.
folder=$state/snapshots
rm -rf "$folder"
mkdir -m 700 "$folder"
# The flags' long names, which config.yaml may have too: k3s refuses two forms of one flag.
to_the_end k3s etcd-snapshot save --name homelab --etcd-snapshot-dir "$folder" \
    --etcd-snapshot-compress=false --etcd-s3=false
mv -fT "$folder"/homelab-* "$snapshot"
rm -rf "$folder"
