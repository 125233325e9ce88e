# shellcheck shell=sh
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
