apiVersion: v1
kind: ResourceQuota
metadata:
  name: compute
spec:
  hard:
    pods: '50'
    requests.cpu: '10'
    requests.memory: 20Gi
---
apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
spec:
  limits:
    - type: Container
      defaultRequest: { cpu: 100m, memory: 128Mi }
      default: { memory: 256Mi }
