#cloud-config
# Only these modules run. All the rest of a node's set-up goes over SSH.
cloud_init_modules: [write_files, growpart, resizefs, set_hostname, update_etc_hosts, ssh]
cloud_config_modules: []
cloud_final_modules: []
users: []
disable_root: false
preserve_hostname: false
# Adds the host's own name to /etc/hosts, and leaves the other lines alone.
manage_etc_hosts: localhost
ssh_deletekeys: true
write_files:
  # sshd takes the first value that it reads, so this file sorts before the image's own.
  - path: /etc/ssh/sshd_config.d/00-homelab.conf
    permissions: "0600"
    content: |
      HostKey /etc/ssh/ssh_host_ed25519_key
      PermitRootLogin prohibit-password
      PasswordAuthentication no
      KbdInteractiveAuthentication no
