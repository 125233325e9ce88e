# By name, the three pre- hooks would run the other way round.
apiVersion: v1
kind: ConfigMap
metadata:
  name: z-first
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-5"
data:
  UPGRADE: {{ .Release.IsUpgrade | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: hook-succeeded{{ if .Values.tidy }},hook-failed{{ end }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: example.test/busybox:1
          command: [sh, -c, {{ .Values.migration | quote }}]
          envFrom:
            - configMapRef: {name: z-first}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: a-last
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "5"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: installed
  annotations:
    helm.sh/hook: post-install
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: farewell
  annotations:
    helm.sh/hook: pre-delete
