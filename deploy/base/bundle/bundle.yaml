# A stand-in for your own bundle. A ConfigMap has no folders, so tiers are annotations here.
apiVersion: kube-ensure.io/v1
kind: Bundle
name: baseline
version: 1.0.0
