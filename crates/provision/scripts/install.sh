# shellcheck shell=sh disable=SC2154,SC2086
# Installs a part from the tar archive on standard input. Paths hold no spaces.
# part: its name. files: its paths. sums: checksums of its text files. activate: a script. record: what to remember.
set -f
exclusively "part-$part"
list=$state/parts/$part.files
mkdir -p "$state/parts"
before=$(cat "$list" 2>/dev/null || true)
# Listed before they exist, so that an interrupted install can be removed.
printf '%s\n' $before $files >"$list"

tar -xm --no-same-owner -b 2048 -B -f -
for file in $files; do [ -e "$file.homelab-new" ] || fail "the upload ended before $file"; done
rm -f "$state/records/part.$part"
for file in $files; do mv -f "$file.homelab-new" "$file"; done
for file in $before; do printf '%s\n' $files | grep -qxF "$file" || rm -f "$file"; done
printf '%s\n' $files >"$list"
(umask 077 && printf %s "$sums" >"$state/parts/$part.sums")

# For activation scripts. systemd finds a new unit by itself, and a reload is slow.
enable_unit() {
    [ -z "$before" ] || systemctl daemon-reload
    systemctl -q enable --no-reload "$@"
}

restart_unit() {
    systemctl restart "$1" 9>&- && return
    journalctl -q -n 15 -o cat -u "$1"
    return 1
}

sync "$list" "$state/parts/$part.sums" $files &
flushing=$!
set +f
(eval "$activate") </dev/null >&2
wait "$flushing"
write_private "$state/records/part.$part" "$record"
