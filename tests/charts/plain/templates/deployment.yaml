apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {{ toJson .Values.nodeSelector }}
      containers:
        - name: main
          image: {{ .Values.image }}
          command: [sh, -c, {{ .Values.script | quote }}]
          env:
            - {name: DSN, value: {{ printf "db://app:%s@db" .Values.password | quote }}}
          envFrom:
            - secretRef: {name: {{ .Release.Name }}}
          resources:
            requests: {cpu: 0.01}
      {{- with .Values.claim }}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ . }}}
      {{- end }}
