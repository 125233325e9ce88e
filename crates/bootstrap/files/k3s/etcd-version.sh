# shellcheck shell=sh disable=SC2154
[ ! -d "$etcd_data/member" ] || ask_etcd version
