# shellcheck shell=sh
etcdctl member list -w json
# It exits 1 if any member is unhealthy, and still reports on each.
etcdctl endpoint health --cluster -w json --command-timeout 3s || true
