# Goes into /etc/kubernetes/manifests on each control plane node, beside kube-apiserver.yaml.
# A static pod can have neither a ConfigMap nor a service account, so the bundle and a kubeconfig come from the host,
# and must be readable by user 65532. The host's network and files are all that keep it from the restricted level.
apiVersion: v1
kind: Pod
metadata:
  name: kube-ensure
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: kube-ensure
      image: kube-ensure:0.1.0
      # The kubeconfig should name this node's own API server, which migrations then ask for its storage versions.
      args: [run, /etc/kube-ensure, --kubeconfig=/etc/kubernetes/kube-ensure.conf, '--listen=127.0.0.1:10270']
      # Longer than --deadline, so that a failed startup ends with kube-ensure's own message.
      startupProbe:
        httpGet: { host: 127.0.0.1, path: /readyz, port: 10270 }
        periodSeconds: 1
        failureThreshold: 330
      readinessProbe:
        httpGet: { host: 127.0.0.1, path: /readyz, port: 10270 }
      livenessProbe:
        httpGet: { host: 127.0.0.1, path: /livez, port: 10270 }
        timeoutSeconds: 5
      volumeMounts:
        - { name: bundle, mountPath: /etc/kube-ensure, readOnly: true }
        - { name: kubeconfig, mountPath: /etc/kubernetes/kube-ensure.conf, readOnly: true }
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
      hostPath: { path: /etc/kubernetes/kube-ensure, type: Directory }
    - name: kubeconfig
      hostPath: { path: /etc/kubernetes/kube-ensure.conf, type: File }
