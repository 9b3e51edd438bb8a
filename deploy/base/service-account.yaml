apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-ensure
  namespace: kube-ensure
