# shellcheck shell=sh disable=SC2154
# folders: the folders to remove, one a line.

# The mount points below a folder, deepest first, escaped as the kernel lists them.
mounts_below() {
    prefix=$(printf %s/ "$1" | sed 's/\\/\\134/g; s/ /\\040/g') \
        awk 'index($2, ENVIRON["prefix"]) == 1 { print $2 }' /proc/self/mounts | sort -r
}

remove_folder() {
    [ -d "$1" ] || return 0
    real=$(readlink -f "$1")
    mounts_below "$real" | sed 's/\\/\\0/g' | while read -r escaped; do
        mount_point=$(printf %b "$escaped")
        # A share whose server is gone hangs a plain unmount.
        timeout -s KILL 20 umount -c "$mount_point" || umount -cl "$mount_point" || true
    done
    left=$(mounts_below "$real")
    [ -z "$left" ] || fail "$1 was left alone, because these are still mounted in it: $left"
    # The folder may be a disk of its own, or a link to one. Then only what is in it is ours.
    find "$real" -mindepth 1 -maxdepth 1 ! -name lost+found -exec rm -rf --one-file-system {} +
    [ -L "$1" ] || rmdir "$1" 2>/dev/null || true
}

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
