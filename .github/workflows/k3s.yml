# What cannot run without the internet: a real k3s, and upstream's own downloads for both distributions.
name: k3s

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: k3s-${{ github.ref }}
  cancel-in-progress: true

env:
  VERSION: v1.36.4
  # What the upgrade starts from.
  OLD_VERSION: v1.35.8

defaults:
  run:
    shell: bash

jobs:
  life-cycle:
    name: Life cycle on a real k3s
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - name: Download two releases of k3s, with their images
        run: |
          for version in "$OLD_VERSION" "$VERSION"; do
            mkdir "$RUNNER_TEMP/$version" && cd "$RUNNER_TEMP/$version"
            for file in k3s k3s-airgap-images-amd64.tar.zst sha256sum-amd64.txt; do
              curl -fsSLO --retry 3 "https://github.com/k3s-io/k3s/releases/download/$version%2Bk3s1/$file"
            done
            grep -E ' (k3s|k3s-airgap-images-amd64\.tar\.zst)$' sha256sum-amd64.txt >wanted
            test "$(wc -l <wanted)" = 2
            sha256sum -c wanted
            chmod +x k3s
          done
      - name: Run the scenarios
        run: |
          # The rig's hosts share this kernel, and cannot load modules.
          sudo modprobe -a br_netfilter overlay vxlan ip_set xt_set nf_conntrack
          sudo env "PATH=$RUNNER_TEMP/bin:$PATH" "RUSTUP_HOME=$HOME/.rustup" "CARGO_HOME=$HOME/.cargo" \
            "HOMELAB_TEST_K3S=$RUNNER_TEMP/$VERSION/k3s" "HOMELAB_TEST_OLD_K3S=$RUNNER_TEMP/$OLD_VERSION/k3s" \
            tests/run slow life

  single-node:
    name: One ${{ matrix.distribution }} node on the runner
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        distribution: [k3s, kubeadm]
    env:
      DISTRIBUTION: ${{ matrix.distribution }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: |
          cargo build --release --locked -p homelab --no-default-features
          echo "$PWD/target/release" >>"$GITHUB_PATH"
      - name: Remove the runner's container runtime, which preflight refuses
        run: |
          sudo systemctl disable --now docker.socket docker.service containerd.service
          dpkg-query -S /usr/bin/containerd | cut -d: -f1 | xargs sudo apt-get purge -qy
          sudo rm -rf --one-file-system /etc/containerd /etc/cni/net.d /opt/cni/bin /var/lib/containerd
          sudo iptables -P FORWARD ACCEPT
      - name: Let the runner log in to itself
        run: |
          sudo apt-get update -q && sudo apt-get install -qy openssh-server
          sudo systemctl start ssh
          ssh-keygen -q -t ed25519 -N '' -f "$RUNNER_TEMP/key"
          chmod go-w ~
          install -d -m 700 ~/.ssh
          install -m 600 "$RUNNER_TEMP/key.pub" ~/.ssh/authorized_keys
      - name: Bring the lab up
        run: |
          cat >runner.toml <<LAB
          [cluster]
          distribution = "$DISTRIBUTION"
          topology = "k8s-single"
          version = "$VERSION"
          backend = "ssh"

          [node.runner]
          role = "control-plane"
          ssh = "$USER@127.0.0.1"

          [ssh]
          identity_file = "$RUNNER_TEMP/key"
          LAB
          homelab up runner.toml --yes
          homelab plan runner.toml --check
      - name: Resolve a name from a pod
        run: |
          (umask 077 && homelab kubeconfig runner.toml >"$RUNNER_TEMP/kubeconfig")
          export KUBECONFIG=$RUNNER_TEMP/kubeconfig
          kubectl create job lookup --image public.ecr.aws/docker/library/busybox:1.37 -- \
            nslookup kubernetes.default.svc.cluster.local
          kubectl wait --for condition=Complete --timeout 3m job/lookup
      - name: Take the lab down
        run: |
          homelab down runner.toml --yes
          test ! -e /var/lib/homelab
          if pgrep -a 'k3s|kube|containerd'; then exit 1; fi
      - name: Show the logs
        if: failure()
        run: |
          sudo journalctl --no-pager -n 300 -u k3s -u kubelet -u containerd
          find ~/.local/state/homelab/logs -type f -exec tail -n 200 {} +
