# shellcheck shell=sh disable=SC2154
exclusively k3s
# An agent asks for new certificates at each start. A server's own idea of "soon" differs between releases.
if [ "$role" != worker ]; then
    systemctl -q stop k3s.service
    to_the_end k3s certificate rotate || { restart && exit 1; }
fi
restart
