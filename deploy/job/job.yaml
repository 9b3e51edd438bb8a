# Ensures the bundle once. The Job then deletes itself, so that the next release can be applied under the same name.
apiVersion: batch/v1
kind: Job
metadata:
  name: kube-ensure
  namespace: kube-ensure
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: Never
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
          args: [once, /etc/kube-ensure]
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
