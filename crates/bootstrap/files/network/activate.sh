# shellcheck shell=sh
enable_unit homelab-network.service homelab-network.timer
restart_unit homelab-network.service
restart_unit homelab-network.timer
