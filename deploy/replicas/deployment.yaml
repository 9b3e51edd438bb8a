# Three instances that all repair. They vote, so a rollout or a rollback changes each object once.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-ensure
  namespace: kube-ensure
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-ensure
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kube-ensure
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kube-ensure
      serviceAccountName: kube-ensure
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kube-ensure
          image: kube-ensure:0.1.0
          # With --allow-downgrade, the cluster follows `kubectl rollout undo` once the last newer pod has gone.
          args: [run, /etc/kube-ensure, '--listen=:8080', --allow-downgrade]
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
      volumes:
        - name: bundle
          configMap:
            name: bundle
