# vLLM has no token here: only the control plane can reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: queen-from-control-plane
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: queen
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: goant
      ports:
        - port: 8000
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: control-plane-to-queen
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: goant
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: queen
      ports:
        - port: 8000
