apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: logs
spec:
  replicas: 1
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      containers:
        - {name: main, image: "example.test/busybox:1"}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: none
        resources:
          requests: {storage: 1Gi}
