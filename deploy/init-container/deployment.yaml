# Ensures the bundle each time a pod starts, before the main container does.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: with-init
  namespace: kube-ensure
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: with-init
  template:
    metadata:
      labels:
        app.kubernetes.io/name: with-init
    spec:
      serviceAccountName: kube-ensure
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: kube-ensure
          image: kube-ensure:0.1.0
          # A pod of an older release must still start while a newer one is selected.
          args: [once, /etc/kube-ensure, --allow-standby]
          volumeMounts:
            - { name: bundle, mountPath: /etc/kube-ensure, readOnly: true }
          resources:
            requests: { cpu: 20m, memory: 96Mi }
            limits: { memory: 384Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        # Your own container goes here.
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: { cpu: 1m, memory: 8Mi }
            limits: { memory: 16Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: bundle
          configMap:
            name: bundle
