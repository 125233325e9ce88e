apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: postgres
spec:
  instances: 3
  # Postgres replicates by itself, so each instance uses its own node's disk.
  storage:
    storageClass: local-path
    size: 10Gi
