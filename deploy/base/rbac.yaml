# What kube-ensure needs to keep the bundle baseline, as kube-ensure/kube-ensure.
# The Namespaces are here only because Roles need them. Leave out any that exists.
#
# What no RBAC rule can narrow:
# - list and watch cannot be limited by label, so they show every object of the kind in the namespace.
# - Leases and Events have generated names.
# - So have the stored manifests, so any ConfigMap in kube-ensure may be read, created and deleted.
#   With --no-history that is left out.
---
apiVersion: v1
kind: Namespace
metadata:
  name: kube-ensure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ensure-baseline
rules:
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [create, delete, get, list, patch, update, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-ensure-baseline
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-ensure-baseline
subjects:
  - kind: ServiceAccount
    namespace: kube-ensure
    name: kube-ensure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-ensure-baseline
  namespace: default
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-ensure-baseline
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-ensure-baseline
subjects:
  - kind: ServiceAccount
    namespace: kube-ensure
    name: kube-ensure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-ensure-baseline
  namespace: kube-ensure
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [create, delete, get, list, patch]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [watch]
    resourceNames: [kube-ensure-baseline]
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, delete, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-ensure-baseline
  namespace: kube-ensure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-ensure-baseline
subjects:
  - kind: ServiceAccount
    namespace: kube-ensure
    name: kube-ensure
