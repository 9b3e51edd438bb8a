# Which requests go to which priority level. Edit freely, or add your own in a new file.
#   matchingPrecedence   the lowest number that matches a request wins
#   distinguisherMethod  what counts as one flow, for fairness within the level
---
# Health checks of the API server must get through under load.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: probes
spec:
  priorityLevelConfiguration:
    name: exempt
  matchingPrecedence: 2
  rules:
    - subjects:
        - kind: Group
          group: { name: 'system:unauthenticated' }
        - kind: Group
          group: { name: 'system:authenticated' }
      nonResourceRules:
        - verbs: [get]
          nonResourceURLs: [/healthz, /readyz, /livez]
---
# Lease requests of the controller manager, the scheduler and kube-system.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: system-leader-election
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 100
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: User
          user: { name: 'system:kube-controller-manager' }
        - kind: User
          user: { name: 'system:kube-scheduler' }
        - kind: ServiceAccount
          serviceAccount: { namespace: kube-system, name: '*' }
      resourceRules:
        - verbs: [get, create, update]
          apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ['*']
---
# Nodes reporting their status and renewing their Leases.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: system-node-high
spec:
  priorityLevelConfiguration:
    name: node-high
  matchingPrecedence: 400
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: Group
          group: { name: 'system:nodes' }
      resourceRules:
        - verbs: ['*']
          apiGroups: ['']
          resources: [nodes, nodes/status]
          clusterScope: true
          namespaces: ['*']
        - verbs: ['*']
          apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ['*']
---
# All other requests of nodes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: system-nodes
spec:
  priorityLevelConfiguration:
    name: system
  matchingPrecedence: 500
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: Group
          group: { name: 'system:nodes' }
      resourceRules:
        - verbs: ['*']
          apiGroups: ['*']
          resources: ['*']
          clusterScope: true
          namespaces: ['*']
      nonResourceRules:
        - verbs: ['*']
          nonResourceURLs: ['*']
---
# The controller manager, with a flow for each namespace.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: kube-controller-manager
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 800
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: User
          user: { name: 'system:kube-controller-manager' }
      resourceRules:
        - verbs: ['*']
          apiGroups: ['*']
          resources: ['*']
          clusterScope: true
          namespaces: ['*']
      nonResourceRules:
        - verbs: ['*']
          nonResourceURLs: ['*']
---
# The scheduler, with a flow for each namespace.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: kube-scheduler
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 800
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: User
          user: { name: 'system:kube-scheduler' }
      resourceRules:
        - verbs: ['*']
          apiGroups: ['*']
          resources: ['*']
          clusterScope: true
          namespaces: ['*']
      nonResourceRules:
        - verbs: ['*']
          nonResourceURLs: ['*']
---
# Controllers that run as service accounts in kube-system.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: kube-system-service-accounts
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 900
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: { namespace: kube-system, name: '*' }
      resourceRules:
        - verbs: ['*']
          apiGroups: ['*']
          resources: ['*']
          clusterScope: true
          namespaces: ['*']
      nonResourceRules:
        - verbs: ['*']
          nonResourceURLs: ['*']
---
# All other service accounts, each with its own flow.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: service-accounts
spec:
  priorityLevelConfiguration:
    name: workload-low
  matchingPrecedence: 9000
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: Group
          group: { name: 'system:serviceaccounts' }
      resourceRules:
        - verbs: ['*']
          apiGroups: ['*']
          resources: ['*']
          clusterScope: true
          namespaces: ['*']
      nonResourceRules:
        - verbs: ['*']
          nonResourceURLs: ['*']
---
# Everyone who is left.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: global-default
spec:
  priorityLevelConfiguration:
    name: global-default
  matchingPrecedence: 9900
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: Group
          group: { name: 'system:unauthenticated' }
        - kind: Group
          group: { name: 'system:authenticated' }
      resourceRules:
        - verbs: ['*']
          apiGroups: ['*']
          resources: ['*']
          clusterScope: true
          namespaces: ['*']
      nonResourceRules:
        - verbs: ['*']
          nonResourceURLs: ['*']
