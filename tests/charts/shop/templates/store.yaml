# With no pods, it needs no storage. The scenario makes the claim that a pod would have got.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  replicas: 0
  serviceName: store
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - {name: main, image: "example.test/busybox:1"}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
