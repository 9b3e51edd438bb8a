# Keeps the bundle for as long as the pod runs. The main container starts only once the startup probe has passed.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: with-sidecar
  namespace: kube-ensure
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: with-sidecar
  template:
    metadata:
      labels:
        app.kubernetes.io/name: with-sidecar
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
          args: [run, /etc/kube-ensure, '--listen=:8080']
          restartPolicy: Always
          ports:
            - { name: probes, containerPort: 8080 }
          # Longer than --deadline, so that a failed startup ends with kube-ensure's own message.
          startupProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 1
            failureThreshold: 330
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
          livenessProbe:
            httpGet: { path: /livez, port: probes }
            timeoutSeconds: 5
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
