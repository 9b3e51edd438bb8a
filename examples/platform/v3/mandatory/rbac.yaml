# Mandatory RBAC is kept exactly: a rule or a subject that anyone adds is removed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: platform-on-call
rules:
  - apiGroups: ['', apps]
    resources: [pods, pods/log, events, deployments, statefulsets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: platform-on-call
  annotations:
    kube-ensure.io/namespace-selector: platform.example.com/tenant
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: platform-on-call }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: platform-on-call }
