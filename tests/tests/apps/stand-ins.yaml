apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Application, plural: applications}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: stand-in
spec:
  controller: example.test/stand-in
---
# The scenario makes this one before the lab declares it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: older
data:
  added: by the lab
