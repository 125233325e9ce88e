# shellcheck shell=sh
! systemctl -q is-active homelab-vip.service || systemctl stop homelab-vip.service
rm -f /etc/systemd/system/multi-user.target.wants/homelab-vip.service
systemctl daemon-reload
