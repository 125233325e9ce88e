# shellcheck shell=sh disable=SC2154
exclusively kubeadm
set -- --patches /etc/kubernetes/patches
[ -z "$ignored" ] || set -- "$@" --ignore-preflight-errors "$ignored"
if [ "$leads" = true ]; then
    with_logs kubeadm upgrade apply "$version" --yes "$@"
else
    with_logs kubeadm upgrade node "$@"
fi
