# shellcheck shell=sh disable=SC2154
# dns: the address of the DNS Service. It takes a connection once this node's rules lead to a ready pod.
deadline=$(($(date +%s) + 240))
# shellcheck disable=SC2016
until seen=$(timeout 1 bash -c 'exec 3<>"/dev/tcp/$0/53"' "$dns" 2>&1); do
    [ "$(date +%s)" -lt $deadline ] || fail "no connection to $dns:53 in 240 s; last seen: ${seen:-no answer}"
    sleep 0.1
done
