# What kube-ensure needs to keep the bundle baseline, as kube-ensure/kube-ensure.
# An account that may write roles or workloads can make itself an administrator.
#
# What no RBAC rule can narrow:
# - list and watch cannot be limited by label, so they show every object of the kind in the namespace.
# - Leases and Events have generated names.
# - So have the stored manifests, so any ConfigMap in kube-ensure may be read, created and deleted.
#   With --no-history that is left out.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ensure-baseline-0537dd73fd
  labels:
    app.kubernetes.io/name: kube-ensure
    app.kubernetes.io/instance: baseline
    kube-ensure.io/rbac: "0537dd73fd"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
    resourceNames: [kube-ensure-baseline]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [checkpoint.k8s.io]
    resources: [podcheckpoints]
    verbs: [list]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotcontents]
    verbs: [list]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshots]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [create, delete, get, list, patch, update, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-ensure-baseline-0537dd73fd
  labels:
    app.kubernetes.io/name: kube-ensure
    app.kubernetes.io/instance: baseline
    kube-ensure.io/rbac: "0537dd73fd"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-ensure-baseline-0537dd73fd
subjects:
  - kind: ServiceAccount
    namespace: kube-ensure
    name: kube-ensure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-ensure-baseline-0537dd73fd
  namespace: default
  labels:
    app.kubernetes.io/name: kube-ensure
    app.kubernetes.io/instance: baseline
    kube-ensure.io/rbac: "0537dd73fd"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-ensure-baseline-0537dd73fd
  namespace: default
  labels:
    app.kubernetes.io/name: kube-ensure
    app.kubernetes.io/instance: baseline
    kube-ensure.io/rbac: "0537dd73fd"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-ensure-baseline-0537dd73fd
subjects:
  - kind: ServiceAccount
    namespace: kube-ensure
    name: kube-ensure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-ensure-baseline-0537dd73fd
  namespace: kube-ensure
  labels:
    app.kubernetes.io/name: kube-ensure
    app.kubernetes.io/instance: baseline
    kube-ensure.io/rbac: "0537dd73fd"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [patch, watch]
    resourceNames: [kube-ensure-baseline]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [patch]
    resourceNames: [kube-ensure-baseline.history]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, delete, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-ensure-baseline-0537dd73fd
  namespace: kube-ensure
  labels:
    app.kubernetes.io/name: kube-ensure
    app.kubernetes.io/instance: baseline
    kube-ensure.io/rbac: "0537dd73fd"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-ensure-baseline-0537dd73fd
subjects:
  - kind: ServiceAccount
    namespace: kube-ensure
    name: kube-ensure
