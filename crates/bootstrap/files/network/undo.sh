# shellcheck shell=sh
for unit in homelab-network.timer homelab-network.service homelab-vip.service; do
    [ ! -e /etc/systemd/system/$unit ] || systemctl stop $unit
done
! grep -q ' # homelab$' /etc/hosts || sed -i --follow-symlinks '/ # homelab$/d' /etc/hosts
ip -4 route flush proto 104

# Whoever else runs containers here may have links and rules like these. Ours exist only if the kubelet ever ran.
[ -d /var/lib/kubelet/pods ] && ours='KUBE-|CNI-|HOMELAB|FLANNEL|CILIUM|cali-' || ours=HOMELAB
if [ "$ours" != HOMELAB ]; then
    for link in cni0 flannel.1 kube-ipvs0 cilium_host cilium_vxlan vxlan.calico; do
        [ ! -e "/sys/class/net/$link" ] || ip link delete "$link"
    done
    for table in kube-proxy kube-network-policies; do
        for family in ip ip6 inet; do ! has nft || nft delete table $family $table 2>/dev/null || true; done
    done
fi

# Deletes our chains and the jumps to them, and rewrites no other rule.
for iptables in iptables ip6tables; do
    has $iptables-save || continue
    $iptables-save | awk -v ours="^($ours)" '
        /^\*/ { print; chains = "" }
        /^:/ && substr($1, 2) ~ ours { print $1, "- [0:0]"; chains = chains "-X " substr($1, 2) "\n" }
        /^-A/ && $2 !~ ours && $(NF - 1) ~ /^-[jg]$/ && $NF ~ ours { sub(/^-A/, "-D"); print }
        /^COMMIT/ { print chains "COMMIT" }' | $iptables-restore -w --noflush
done
