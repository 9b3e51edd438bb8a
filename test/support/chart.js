const deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - { name: main, image: 'app:{{ .Values.tag }}', envFrom: [secretRef: { name: password }] }
        {{- if .Values.extras }}
        - { name: sidecar, image: 'sidecar:1' }
        {{- end }}
`;

const password = `
{{- $stored := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata:
  name: password
  annotations: { helm.sh/resource-policy: keep }
data:
  password: {{ if $stored }}{{ $stored.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
`;

const extras = `
{{- if .Values.extras }}
apiVersion: v1
kind: ConfigMap
metadata: { name: extra }
---
apiVersion: v1
kind: Secret
metadata:
  name: licence
  annotations: { helm.sh/resource-policy: keep }
stringData: { key: shipped }
{{- end }}
`;

const webhook = `
{{- $ca := genCA "ca" 365 }}
{{- $cert := genSignedCert "web" nil (list (printf "web.%s.svc" .Release.Namespace)) 365 $ca }}
apiVersion: v1
kind: Secret
metadata: { name: tls }
type: kubernetes.io/tls
data:
  tls.crt: {{ $cert.Cert | b64enc }}
  tls.key: {{ $cert.Key | b64enc }}
---
apiVersion: v1
kind: Service
metadata: { name: web }
spec: { selector: { app: web }, ports: [port: 443] }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  - name: check.kube.test
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{ apiGroups: [unused.kube.test], apiVersions: [v1], operations: [CREATE], resources: [things] }]
    clientConfig:
      service: { namespace: '{{ .Release.Namespace }}', name: web }
      caBundle: {{ $ca.Cert | b64enc }}
`;

const hookJob = (name, events) => `
apiVersion: batch/v1
kind: Job
metadata:
  name: ${name}
  annotations: { helm.sh/hook: '${events}' }
spec:
  template:
    spec: { restartPolicy: Never, containers: [{ name: main, image: 'app:{{ .Values.tag }}' }] }
`;

const hookSettings = `
apiVersion: v1
kind: ConfigMap
metadata:
  name: migration
  annotations: { helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '-1' }
data: { target: '{{ .Values.tag }}' }
`;

/** The files of a Helm chart with hooks, kept Secrets and a generated CA, in the folder `chart`. */
export const CHART = {
  'chart/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
  'chart/values.yaml': 'tag: 1\nextras: true\n',
  'chart/templates/deployment.yaml': deployment,
  'chart/templates/password.yaml': password,
  'chart/templates/extras.yaml': extras,
  'chart/templates/webhook.yaml': webhook,
  'chart/templates/migration.yaml': hookSettings,
  'chart/templates/migrate.yaml': hookJob('migrate', 'pre-install,pre-upgrade'),
  'chart/templates/uninstall.yaml': hookJob('uninstall', 'pre-delete'),
};
