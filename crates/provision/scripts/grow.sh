# shellcheck shell=sh
for cpu in /sys/devices/system/cpu/cpu[0-9]*/online; do
    [ ! -e "$cpu" ] || [ "$(cat "$cpu")" = 1 ] || echo 1 >"$cpu"
done

device=$(findmnt -nvo SOURCE /)
name=$(basename "$(readlink -f "$device")")
[ -e "/sys/class/block/$name/partition" ] || fail "/ is on $device, which is not a plain partition"
# growpart exits 1 when the partition fills the disk already.
growpart "/dev/$(lsblk -ndo PKNAME "$device")" "$(cat "/sys/class/block/$name/partition")" >&2 || [ $? = 1 ]
case $(findmnt -no FSTYPE /) in
ext?) resize2fs "$device" >&2 ;;
xfs) xfs_growfs / >&2 ;;
btrfs) btrfs filesystem resize max / >&2 ;;
*) fail "cannot grow a $(findmnt -no FSTYPE /) file system" ;;
esac
