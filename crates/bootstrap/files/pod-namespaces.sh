# shellcheck shell=sh
# delete_pod_namespaces CONTAINERD-ROOT: removes the network namespaces of that containerd's pods, and no others.
delete_pod_namespaces() {
    grep -rhos '/run/netns/cni-[0-9a-f-]*' /var/lib/cni/results "$1/io.containerd.metadata.v1.bolt" -a |
        sort -u | while read -r namespace; do
        [ ! -e "$namespace" ] || ip netns delete "${namespace##*/}" || true
    done
    grep -rlsZ K8S_POD_NAME /var/lib/cni/results | xargs -0r rm -f
}
