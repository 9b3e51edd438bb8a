# Edits that were made in the cluster first. If the vendor changes the same values, `validate` refuses.
apiVersion: kube-ensure.io/v1
kind: Overlay
objects:
  - target: DaemonSet/kube-system/agent
    was:
      spec:
        template:
          spec:
            containers:
              - name: agent
                args: [--log-level=info]
                resources: { limits: { memory: 128Mi } }
    set:
      spec:
        template:
          spec:
            containers:
              - name: agent
                args: [--log-level=debug]
                resources: { limits: { memory: 512Mi } }
