# shellcheck shell=sh disable=SC2154
# etcd refuses while a member has been connected for less than 5 s.
tries=0
until etcdctl member remove "$member" >&2; do
    [ $((tries += 1)) -lt 10 ] || exit 1
    sleep 1
done
