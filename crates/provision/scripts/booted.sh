# shellcheck shell=sh
# SSH answers before the other services have started. One that fails or hangs is for the next plan to find.
timeout 180 systemctl is-system-running --wait >&2 || true
