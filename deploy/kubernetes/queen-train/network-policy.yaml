# Pods with this label may download the base model from a public hub, and reach no private address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: model-downloads
spec:
  podSelector:
    matchLabels:
      goant/downloads-models: "true"
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 169.254.0.0/16]
      ports:
        - port: 443
