# Always restored. The API server allows no other spec for these two.
---
# Members of system:masters are never held back.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: exempt
spec:
  priorityLevelConfiguration:
    name: exempt
  matchingPrecedence: 1
  rules:
    - subjects:
        - kind: Group
          group: { name: 'system:masters' }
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
# Matches last, so that every request has a priority level.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: catch-all
spec:
  priorityLevelConfiguration:
    name: catch-all
  matchingPrecedence: 10000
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
