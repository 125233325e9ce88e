#!/bin/sh
# Installed by homelab. Runs keepalived on the interface that has this node's address, whatever its name is today.
set -eu
interface=$(ip -o -4 address show to "$ADDRESS" | awk '{ print $2; exit }')
[ -n "$interface" ] || { echo "no interface has $ADDRESS" >&2 && exit 1; }
sed "s|@INTERFACE@|$interface|; s|@VIP@|$VIP|; s|@ROUTER_ID@|$ROUTER_ID|; s|@ADDRESS@|$ADDRESS|" \
    /etc/homelab/keepalived.conf >/run/homelab-vip/keepalived.conf
exec keepalived --dont-fork --vrrp --use-file /run/homelab-vip/keepalived.conf \
    --pid /run/homelab-vip/main.pid --vrrp_pid /run/homelab-vip/vrrp.pid
