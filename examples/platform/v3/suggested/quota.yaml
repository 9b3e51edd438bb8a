apiVersion: v1
kind: ResourceQuota
metadata:
  name: compute
  annotations:
    kube-ensure.io/namespace-selector: platform.example.com/tenant
    # Without the defaults, this quota would refuse every pod that names no requests.
    kube-ensure.io/after: LimitRange/defaults
spec:
  hard:
    pods: '80'
    requests.cpu: '10'
    requests.memory: 20Gi
---
apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
  annotations:
    kube-ensure.io/namespace-selector: platform.example.com/tenant
spec:
  limits:
    - type: Container
      defaultRequest: { cpu: 100m, memory: 128Mi }
      default: { memory: 512Mi }
