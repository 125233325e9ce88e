apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
spec:
  selector:
    matchLabels: {app: controller}
  template:
    metadata:
      labels: {app: controller}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: example.test/busybox:1
          command: [sh, -c, "sleep 3; exec httpd -f -p 8443"]
          readinessProbe:
            tcpSocket: {port: 8443}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: controller
spec:
  selector: {app: controller}
  ports:
    - {port: 443, targetPort: 8443}
---
# Busybox speaks no TLS, so this fails open: only the order of applying keeps resources from coming too early.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: databases
webhooks:
  - name: databases.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 1
    clientConfig:
      service: {namespace: {{ .Release.Namespace }}, name: controller}
    rules:
      - {apiGroups: [example.test], apiVersions: [v1], resources: [databases], operations: [CREATE]}
  {{- with .Values.webhook }}
  - name: outside.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      url: {{ .url }}
      caBundle: {{ b64enc .ca }}
    rules:
      - {apiGroups: [example.test], apiVersions: [v1], resources: [databases], operations: [CREATE]}
  {{- end }}
