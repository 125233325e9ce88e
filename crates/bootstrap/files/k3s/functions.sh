# shellcheck shell=sh disable=SC2154
# Shared by the scripts in this folder.
data=/var/lib/rancher/k3s
tls=$data/server/tls
etcd_data=$data/server/db/etcd
# There once k3s has come up as a part of the cluster.
joined=/etc/homelab/k3s-joined

# k3s exits and is started again over passing troubles, and waits for ever over others.
restart() {
    systemctl -q stop k3s.service
    systemctl -q reset-failed k3s.service 2>/dev/null || true
    systemctl -q start --no-block k3s.service
    deadline=$(($(date +%s) + 480))
    until systemctl -q is-active k3s.service; do
        [ "$(systemctl show --value -p NRestarts k3s.service)" -lt 5 ] || fail_with_log "k3s keeps exiting"
        [ "$(date +%s)" -lt $deadline ] || fail_with_log "k3s was not ready in 480 s"
        sleep 0.2
    done
}

fail_with_log() {
    journalctl -q -n 12 -o cat _SYSTEMD_UNIT=k3s.service >&2
    fail "$1; see \`journalctl -u k3s\` on the node"
}

write_identity() {
    write_private /etc/rancher/node/password "$node_password"
    write_private /etc/rancher/k3s/config.yaml.d/50-cluster.yaml "$cluster"
}

# Other servers get these from the cluster when they join.
write_keys() {
    if [ -e $tls/server-ca.crt ]; then
        [ "$(cat $tls/server-ca.crt)" = "$(printf %s "$ca_crt")" ] || fail "$tls/server-ca.crt is another cluster's"
        return
    fi
    (umask 077 && mkdir -p $data/server)
    write_private $data/server/cred/encryption-config.json "$encryption"
    write_private $tls/service.key "$sa_key"
    write_authority etcd/peer-ca "$etcd_ca_key" "$etcd_ca_crt"
    write_authority etcd/server-ca "$etcd_ca_key" "$etcd_ca_crt"
    write_authority request-header-ca "$front_proxy_ca_key" "$front_proxy_ca_crt"
    write_authority client-ca "$ca_key" "$ca_crt"
    write_authority server-ca "$ca_key" "$ca_crt"
}

write_authority() {
    write_private "$tls/$1.key" "$2"
    write_private "$tls/$1.crt" "$3"
}

# curl_as CERTIFICATE AUTHORITY ARGUMENT...
curl_as() {
    own=$tls/$1 authority=$tls/$2
    shift 2
    curl -q -fsS -m 5 --noproxy '*' --cacert "$authority.crt" --cert "$own.crt" --key "$own.key" "$@"
}

# k3s has no etcdctl, and its etcd takes only gRPC from clients. What etcd tells its peers is plain JSON.
ask_etcd() {
    address=$(sed -n 's/^ADDRESS=//p' /etc/homelab/k3s)
    curl_as etcd/peer-server-client etcd/peer-ca --http1.1 "https://$address:2380/$1"
}
