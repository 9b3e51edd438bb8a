apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: platform-batch
  annotations:
    # A PriorityClass's value is immutable.
    kube-ensure.io/recreate: 'true'
value: -10
preemptionPolicy: Never
description: Work that can wait.
