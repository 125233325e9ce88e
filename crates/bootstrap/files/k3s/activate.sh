# shellcheck shell=sh disable=SC2154
exclusively k3s
enable_unit k3s.service
# An init or a join starts it the first time.
[ ! -e "$joined" ] || restart
