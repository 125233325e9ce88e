# shellcheck shell=sh disable=SC2154
write_config

# The API server picks up a new certificate by itself. It is made aside, so that there always is one.
fresh=/run/homelab/pki
rm -rf $fresh && mkdir -m 700 $fresh && cp "$pki/ca.crt" "$pki/ca.key" $fresh
sed "s|^kind: ClusterConfiguration\$|&\ncertificatesDir: $fresh|" "$config_file" >$fresh/config.yaml
kubeadm init phase certs apiserver --config $fresh/config.yaml >&2
cp $fresh/apiserver.key "$pki/apiserver.key" && cp $fresh/apiserver.crt "$pki/apiserver.crt"
rm -rf $fresh

# The API server first: a kubelet that started without it ends no pod whose manifest is gone.
for name in apiserver controller-manager scheduler; do
    old=$(component kube-$name) before=$(cat "$manifests/kube-$name.yaml")
    kubeadm init phase control-plane $name --config "$config_file" >&2
    [ "$before" = "$(cat "$manifests/kube-$name.yaml")" ] || await_new kube-$name "$old"
done
if [ "$(etcd_image)" != "$(kubeadm config images list --config "$config_file" | grep /etcd:)" ]; then
    old=$(component etcd)
    kubeadm init phase etcd local --config "$config_file" >&2
    await_new etcd "$old"
fi
with_logs await_healthy
with_logs kubeadm init phase upload-config kubeadm --config "$config_file"
