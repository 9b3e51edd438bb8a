# If the namespace exists already, or other bundles keep their state in it, take this file out of the kustomization.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-ensure
  labels:
    pod-security.kubernetes.io/enforce: restricted
