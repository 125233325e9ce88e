apiVersion: v1
kind: Secret
metadata: { name: plain }
stringData: { password: CANARY }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: "lab:reader" }
rules: [{ apiGroups: [""], resources: [pods], verbs: [get] }]
---
# The Applications need a definition, which is all that they need of Argo CD here.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: applications.argoproj.io }
spec:
  group: argoproj.io
  scope: Namespaced
  names: { kind: Application, plural: applications }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
