# Always restored. The API server allows no other spec for these two.
---
# Never queued or limited. Its spec.exempt is the operator's, unless you set other values here.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: exempt
spec:
  type: Exempt
  exempt:
    nominalConcurrencyShares: 0
    lendablePercent: 0
---
# A small share with no queue, for requests that no other FlowSchema matches.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: catch-all
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    lendablePercent: 0
    limitResponse:
      type: Reject
