apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  token: {{ randAlphaNum 20 | quote }}
  password: {{ .Values.password | quote }}
