apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-ingress
  annotations:
    kube-ensure.io/namespace-selector: platform.example.com/tenant
spec:
  podSelector: {}
  policyTypes: [Ingress]
