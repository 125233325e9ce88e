apiVersion: v1
kind: ServiceAccount
metadata: { name: kube-network-policies, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kube-network-policies }
rules:
  - { apiGroups: [""], resources: [namespaces, pods], verbs: [list, watch] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: kube-network-policies }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-network-policies }
subjects:
  - { kind: ServiceAccount, name: kube-network-policies, namespace: kube-system }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: kube-network-policies, namespace: kube-system }
spec:
  selector:
    matchLabels: &labels { app.kubernetes.io/name: kube-network-policies }
  template:
    metadata: { labels: *labels }
    spec:
      serviceAccountName: kube-network-policies
      priorityClassName: system-node-critical
      hostNetwork: true
      # A node without it would ignore every policy.
      tolerations: [{ operator: Exists }]
      containers:
        - name: enforcer
          image: ${image}
          command: ${command}
          env:
            - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
          securityContext: { privileged: true }
          resources:
            requests: { cpu: 50m, memory: 50Mi }
          # With these it learns a pod's address from the runtime, before the pod's first packet.
          volumeMounts:
            - { name: nri, mountPath: /var/run/nri }
            - { name: netns, mountPath: /var/run/netns, mountPropagation: HostToContainer }
      volumes:
        - { name: nri, hostPath: { path: /var/run/nri, type: DirectoryOrCreate } }
        - { name: netns, hostPath: { path: /var/run/netns, type: DirectoryOrCreate } }
