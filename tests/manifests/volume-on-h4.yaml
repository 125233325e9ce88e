apiVersion: v1
kind: PersistentVolume
metadata: {name: photos}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /var/lib/homelab-volumes/photos}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [h4]}]
