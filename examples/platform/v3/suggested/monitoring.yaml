apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: metrics
  annotations:
    kube-ensure.io/namespace-selector: platform.example.com/tenant
    # Only clusters with the Prometheus operator have this kind.
    kube-ensure.io/optional: 'true'
spec:
  selector: {}
  podMetricsEndpoints:
    - port: metrics
