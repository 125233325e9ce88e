# shellcheck shell=sh
! has restorecon || restorecon -R /usr/libexec/keepalived
enable_unit homelab-vip.service
restart_unit homelab-vip.service
