apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels: {made-for: controller}
