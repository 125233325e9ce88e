# shellcheck shell=sh disable=SC2154
# member: its id. request: the gRPC message that removes it, as escapes for printf.
# etcd refuses while a member has been connected for less than 5 s.
tries=0
while members=$(ask_etcd members) || exit 1; echo "$members" | grep -q "\"id\":$member,"; do
    [ $((tries += 1)) -le 10 ] || fail "etcd still lists it: ${answer:-no reason given}"
    [ $tries = 1 ] || sleep 1
    answer=$(printf %b "$request" | curl_as etcd/client etcd/server-ca --http2 --data-binary @- -o /dev/null -D - \
        -H 'content-type: application/grpc' -H 'te: trailers' \
        https://127.0.0.1:2379/etcdserverpb.Cluster/MemberRemove 2>&1 | grep -i '^grpc-message\|^curl') || true
done
