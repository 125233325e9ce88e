# shellcheck shell=sh disable=SC2154
# Prints the members as JSON, then the peer URL of each healthy one. A server without etcd prints nothing.
[ -d "$etcd_data/member" ] || exit 0
members=$(ask_etcd members)
echo "$members"
# Each server's API uses that server's own member, so it is ready only while the member has a quorum.
for peer in $(echo "$members" | grep -o 'https://[0-9.]*:2380'); do
    ! curl_as client-admin server-ca -o /dev/null "${peer%:*}:6443/readyz" 2>/dev/null || echo "$peer"
done
