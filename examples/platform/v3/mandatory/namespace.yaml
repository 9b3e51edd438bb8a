# The one tenant of the earlier releases. With the label, its objects become copies in place.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    platform.example.com/tenant: team-a
    pod-security.kubernetes.io/enforce: baseline
    pod-security.kubernetes.io/warn: restricted
