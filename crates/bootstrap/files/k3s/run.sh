#!/bin/sh
# Installed by homelab. Runs k3s as /etc/homelab/k3s says.
set -eu
fail() { echo "$*" >&2 && exit 1; }

# Left to itself, k3s would join again or, on the first server, found a second cluster.
[ ! -e /var/lib/rancher/k3s/server/db/etcd/tombstone ] ||
    fail "this server was removed from etcd; \`homelab up --replace NODE\` rebuilds it"

set -- "$MODE"
if [ "$CNI" = flannel ]; then
    # Flannel would use the interface of the default route.
    interface=$(ip -o -4 address show to "$ADDRESS" | awk '{ print $2; exit }')
    [ -n "$interface" ] || fail "no interface has $ADDRESS"
    set -- "$@" --flannel-iface "$interface"
fi
exec /usr/local/bin/k3s "$@"
