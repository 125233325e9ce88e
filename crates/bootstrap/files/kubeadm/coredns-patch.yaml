# Tolerates the same 30 s of failure as the default, and notices a ready server nine seconds sooner.
spec:
  template:
    spec:
      containers:
        - name: coredns
          readinessProbe:
            periodSeconds: 1
            failureThreshold: 30
