apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: platform-batch
value: 100
preemptionPolicy: Never
description: Work that can wait.
