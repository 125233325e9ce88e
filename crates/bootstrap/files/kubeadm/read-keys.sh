# shellcheck shell=sh disable=SC2154
for file in ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key sa.key encryption.json; do
    cat "$pki/$file"
    printf '\0'
done
