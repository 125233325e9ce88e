# shellcheck shell=sh disable=SC2154
# Prints one fact a line, as "KEY VALUE", and changes nothing.
# commands, paths, units, certificates: what to look for. volumes: the folder of local volumes.
echo "kernel $(uname -sm)"
echo "time $(date +%s)"
echo "cpus $(nproc)"
awk '$1 == "MemTotal:" { print "memory_kib", $2 }' /proc/meminfo
df -Pk /var/lib | awk 'NR == 2 { print "free_kib", $4 }'
echo "machine_id $(cat /etc/machine-id 2>/dev/null)"
echo "boot_id $(cat /proc/sys/kernel/random/boot_id)"
[ ! -d /run/systemd/system ] || echo "systemd yes"

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    ! grep -qw memory /sys/fs/cgroup/cgroup.controllers || echo "cgroups 2"
elif [ -d /sys/fs/cgroup/memory ]; then
    echo "cgroups 1"
fi

ip -o -4 address show scope global | awk '{ print "interface", $2, $4 }'
ip -4 route show default | awk '{ for (i = 1; i < NF; i++) if ($i == "dev") print "default_route", $(i + 1) }'
cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" { sub(/.*:/, "", $2); print "port", $2 }'

for command in $commands; do ! has "$command" || echo "command $command"; done
for path in $paths; do
    if [ -d "$path" ]; then
        [ -z "$(find -H "$path" -mindepth 1 ! -type d -print -quit)" ] || echo "path $path"
    elif [ -e "$path" ]; then
        echo "path $path"
    fi
done
# shellcheck disable=SC2086
systemctl show -p Id -p ActiveState $units 2>/dev/null |
    awk -v RS= '/ActiveState=active/ { sub(/.*Id=/, ""); print "unit", $1 }'
! grep -qs '^ENABLED=yes' /etc/ufw/ufw.conf || echo "ufw yes"

# Some of these files hold a private key too, which stays here.
for file in $certificates; do
    [ ! -e "$file" ] || awk -v file="$file" '/END CERT/ { print "certificate", file, text; exit }
        inside { text = text $0 } /BEGIN CERT/ { inside = 1 }' "$file"
done

for folder in "$volumes"/*; do [ ! -e "$folder" ] || echo "volume ${folder##*/}"; done
for record in "$state"/records/*; do
    [ ! -e "$record" ] || { printf 'record %s ' "${record##*/}" && cat "$record" && echo; }
done
for list in "$state"/parts/*.files; do
    [ -e "$list" ] || continue
    intact=yes sums=${list%.files}.sums part=${list##*/}
    while read -r file; do [ -z "$file" ] || [ -s "$file" ] || intact=no; done <"$list"
    [ ! -s "$sums" ] || sha256sum -c --status "$sums" 2>/dev/null || intact=no
    [ $intact = yes ] || echo "altered ${part%.files}"
done
