#!/bin/sh
# Installed by homelab. Makes the node's network match /etc/homelab/network, whose lines are:
#   host ADDRESS NAME
#   route POD-RANGE NODE-ADDRESS
#   pods THIS-NODE'S-RANGE POD-CIDR SERVICE-CIDR
set -eu
table=/etc/homelab/network
# Tells our routes from all others.
protocol=104
entries() { sed -n "s/^$1 //p" $table; }

[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
grep -qw overlay /proc/filesystems || modprobe overlay
for setting in ipv4/ip_forward bridge/bridge-nf-call-iptables; do echo 1 >/proc/sys/net/$setting; done

hosts=$(entries host | sed 's/$/ # homelab/')
if [ "$(grep ' # homelab$' /etc/hosts)" != "$hosts" ]; then
    cp -a /etc/hosts /etc/hosts.homelab-new
    { awk '!/ # homelab$/' /etc/hosts && echo "$hosts"; } >/etc/hosts.homelab-new
    sync /etc/hosts.homelab-new
    mv -f /etc/hosts.homelab-new /etc/hosts
fi

entries pods | while read -r range pods services; do
    # A connection to a Service that kube-proxy does not know yet fails at once, and never leaves the node.
    iptables-restore -w --noflush <<RULES
*nat
:HOMELAB - [0:0]
-A HOMELAB -s $range ! -d $pods -m addrtype ! --dst-type MULTICAST -j MASQUERADE
COMMIT
*filter
:HOMELAB - [0:0]
-A HOMELAB -s $range -d $services -j REJECT
-A HOMELAB -s $pods -j ACCEPT
-A HOMELAB -d $pods -j ACCEPT
COMMIT
RULES
    iptables -w -t nat -C POSTROUTING -j HOMELAB 2>/dev/null || iptables -w -t nat -A POSTROUTING -j HOMELAB
    iptables -w -C FORWARD -j HOMELAB 2>/dev/null || iptables -w -A FORWARD -j HOMELAB
done

ip -4 route show proto $protocol | awk -v protocol=$protocol '
    FILENAME != "-" { if ($1 == "route") { wanted[$2]; print "route replace", $2, "via", $3, "proto", protocol }; next }
    !($1 in wanted) { print "route del", $1, "proto", protocol }' $table - | ip -force -batch -
