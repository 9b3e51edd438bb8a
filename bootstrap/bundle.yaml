# Kubernetes' stock API Priority and Fairness configuration, with the values that kube-apiserver 1.34 holds.
# The folder gives each object its tier: mandatory/ is always restored, suggested/ until an operator opts out.
apiVersion: kube-ensure.io/v1
kind: Bundle
name: apf
