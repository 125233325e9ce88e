# shellcheck shell=sh disable=SC2154
write_config
write_keys
# The manifest names etcd's image. No kubelet runs yet, so nothing starts.
kubeadm init phase etcd local --config "$config_file" >&2
peer=https://$address:2380
# Upstream's 3.5 images have no etcdutl, and 3.6 has taken the command out of etcdctl.
case $(etcd_image) in *:3.5.*) tool=etcdctl ;; *) tool=etcdutl ;; esac
# Revisions move far ahead, so that no client mistakes what it saw after the backup for the present.
rm -rf "$state/restored"
in_etcd_image $tool snapshot restore "$snapshot" --data-dir "$state/restored" --name "$node" \
    --initial-cluster "$node=$peer" --initial-advertise-peer-urls "$peer" --bump-revision 1000000000 --mark-compacted >&2
mkdir -p /var/lib/etcd
chmod 700 /var/lib/etcd
rm -rf /var/lib/etcd/member
mv "$state/restored/member" /var/lib/etcd/member
sync -f /var/lib/etcd
rm -rf "$state/restored" "$snapshot"
