# shellcheck shell=sh disable=SC2154
for file in server-ca.crt server-ca.key request-header-ca.crt request-header-ca.key etcd/server-ca.crt \
    etcd/server-ca.key service.key ../cred/encryption-config.json; do
    cat "$tls/$file"
    printf '\0'
done
