apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: baseline-critical
  annotations:
    kube-ensure.io/tier: mandatory
value: 1000000
description: Services that the rest of the cluster depends on.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: baseline-batch
value: -10
preemptionPolicy: Never
description: Work that can wait.
