#!/bin/sh
# Installed by homelab. Under SELinux, keepalived may connect to the API only from a script in this folder.
exec curl -fsk -m 2 -o /dev/null https://127.0.0.1:6443/readyz
