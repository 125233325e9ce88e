# shellcheck shell=sh disable=SC2154
exclusively k3s
[ ! -e "$joined" ] || restart
