# shellcheck shell=sh disable=SC2154
# packages: lines of "COMMAND APT-NAME DNF-NAME".
exclusively packages
for_apt='' for_dnf=''
while read -r command apt dnf; do
    has "$command" || for_apt="$for_apt $apt" for_dnf="$for_dnf $dnf"
done <<LIST
$packages
LIST
[ -n "$for_apt" ] || exit 0

# Daemons that a package starts must not inherit the lock.
# shellcheck disable=SC2086
if has apt-get; then
    export DEBIAN_FRONTEND=noninteractive
    # A new machine runs its own `apt-get update` at boot, and that lock cannot be waited for.
    tries=0
    until to_the_end apt-get update -q 9>&- || [ $((tries += 1)) -ge 5 ]; do sleep 3; done
    to_the_end apt-get install -qy --no-remove --no-install-recommends -o DPkg::Lock::Timeout=300 $for_apt 9>&-
elif has dnf; then
    to_the_end dnf install -y --setopt=install_weak_deps=False $for_dnf 9>&-
else
    fail "this host has neither apt-get nor dnf; install:$for_apt"
fi

case $for_apt in *open-iscsi*) systemctl enable --now iscsid ;; esac
