{{- $ipam := dict "type" "host-local" "subnet" .Values.podCidr }}
{{- $bridge := dict "type" "bridge" "bridge" "cni0" "isDefaultGateway" true "ipam" $ipam }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bridge
spec:
  selector:
    matchLabels: {app: bridge}
  template:
    metadata:
      labels: {app: bridge}
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 0
      tolerations:
        - operator: Exists
      containers:
        - name: main
          image: example.test/busybox:1
          command: [sh, -c, 'echo "$CONFIG" >/net.d/new && mv /net.d/new /net.d/10-bridge.conflist && sleep 86400']
          env:
            - name: CONFIG
              value: {{ dict "cniVersion" "1.0.0" "name" "bridge" "plugins" (list $bridge) | toJson | quote }}
          volumeMounts:
            - {name: config, mountPath: /net.d}
      volumes:
        - name: config
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
