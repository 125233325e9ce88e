# shellcheck shell=sh disable=SC2154
# folders: the folders to remove, one a line.
for list in "$state"/parts/*.files; do
    [ -e "$list" ] || continue
    sed -n 's,^/etc/systemd/system/\([^/]*\)$,\1,p' "$list" | while read -r unit; do
        [ ! -e "/etc/systemd/system/$unit" ] || systemctl -q disable --now "$unit"
        systemctl -q reset-failed "$unit" 2>/dev/null || true
    done
done
for folder in $folders; do remove_folder "$folder"; done
for list in "$state"/parts/*.files; do
    [ -e "$list" ] || continue
    while read -r file; do rm -f "$file" "$file.homelab-new"; done <"$list"
done
systemctl daemon-reload

# The mark goes last: until then, another `down` knows that the host is the lab's.
rm -rf "$state/parts"
find "$state" -type f ! -name mark -delete
rm -rf --one-file-system "$state"
