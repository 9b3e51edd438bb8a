apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: platform-batch
  annotations:
    # A PriorityClass's value is immutable, and a rollback to this release changes it.
    kube-ensure.io/recreate: 'true'
value: 100
preemptionPolicy: Never
description: Work that can wait.
