#!/bin/sh
# Installed by homelab. Runs keepalived on the interface that has this node's address, whatever its name is today.
set -eu
interface=$(ip -o -4 address show to "$ADDRESS" | awk '{ print $2; exit }')
[ -n "$interface" ] || { echo "no interface has $ADDRESS" >&2 && exit 1; }
sed "s|@INTERFACE@|$interface|; s|@VIP@|$VIP|; s|@ROUTER_ID@|$ROUTER_ID|; s|@ADDRESS@|$ADDRESS|" \
    /etc/homelab/keepalived.conf >/etc/homelab/keepalived.active.conf
# These places have the labels that SELinux lets keepalived use.
exec keepalived --dont-fork --vrrp --use-file /etc/homelab/keepalived.active.conf \
    --pid /run/keepalived-homelab.pid --vrrp_pid /run/keepalived-homelab-vrrp.pid
