# A stand-in for your own bundle.
apiVersion: kube-ensure.io/v1
kind: Bundle
name: baseline
version: 1.0.0
