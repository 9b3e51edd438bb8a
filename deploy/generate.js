// Writes the workloads and the RBAC of this folder from what `kube-ensure manifests` and `rbac` print: make deploy
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { format, resolveConfig } from 'prettier';
import { stringify } from 'yaml';

const HERE = import.meta.dirname;
const IMAGE = 'kube-ensure:0.2.0';
const ACCOUNT = 'kube-ensure';
const BUNDLE_PATH = '/etc/kube-ensure';
// A ConfigMap has no folders, so each tier has its own, and is mounted under the tier's name.
const CONFIG_MAPS = ['bundle', 'mandatory', 'suggested'];

const kubeEnsure = (words, input) =>
  execFileSync(process.execPath, [path.join(HERE, '../dist/kube-ensure.cjs'), ...words, '--log-level=warn'], {
    cwd: path.join(HERE, 'base'),
    env: {},
    encoding: 'utf8',
    input,
  });

const ownContainerOf = (spec) =>
  [...(spec.initContainers ?? []), ...spec.containers].find(({ name }) => name === 'kube-ensure');

/** The printed workload, with the bundle in ConfigMaps and the names that kustomize knows. */
function workloadOf(form, name, host) {
  const flags = ['--form', form, '--image', IMAGE, '--memory', '384Mi', ...(host ? ['--inject', '-'] : [])];
  const { items } = JSON.parse(kubeEnsure(['manifests', 'bundle', ...flags, '-o', 'json'], JSON.stringify(host)));
  const workload = items.at(-1);
  const { template, selector } = workload.spec;
  const labels = { 'app.kubernetes.io/name': name };
  workload.metadata = { name, namespace: 'kube-ensure', labels };
  template.metadata = { labels };
  if (selector) selector.matchLabels = labels;
  for (const spread of template.spec.topologySpreadConstraints ?? []) spread.labelSelector.matchLabels = labels;
  Object.assign(template.spec, { serviceAccountName: ACCOUNT, serviceAccount: undefined });
  template.spec.volumes = CONFIG_MAPS.map((it) => ({ name: it, configMap: { name: it } }));
  const container = ownContainerOf(template.spec);
  container.volumeMounts = CONFIG_MAPS.map((it) => ({ name: it, mountPath: `${BUNDLE_PATH}/${it}`, readOnly: true }));
  return workload;
}

function listenOn(container, { host, name, port }) {
  if (!container.ports) return;
  container.args = container.args.map((arg) => arg.replace(/^--listen=.*/, `--listen=${host ?? ''}:${port}`));
  container.ports = name && [{ name, containerPort: port }];
  for (const probe of ['startupProbe', 'readinessProbe', 'livenessProbe'])
    Object.assign(container[probe].httpGet, { host, port: name ?? port });
}

/** A stand-in for the user's workload, with kube-ensure injected. */
function injected(form, name) {
  const { securityContext } = ownContainerOf(workloadOf('job', name).spec.template.spec);
  const app = {
    name: 'app',
    image: 'busybox:1.37',
    // As process 1, a bare sleep would ignore SIGTERM.
    command: ['sh', '-c', 'trap "exit 0" TERM; while true; do sleep 3600 & wait; done'],
    resources: { requests: { cpu: '1m', memory: '8Mi' }, limits: { memory: '16Mi' } },
  };
  const { allowPrivilegeEscalation, readOnlyRootFilesystem, capabilities, ...forThePod } = securityContext;
  app.securityContext = { allowPrivilegeEscalation, readOnlyRootFilesystem, capabilities };
  const template = {
    metadata: {},
    spec: { serviceAccountName: ACCOUNT, securityContext: forThePod, initContainers: [], containers: [app] },
  };
  const metadata = { name, namespace: 'kube-ensure' };
  const workload = workloadOf(form, name, {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { replicas: 1, selector: {}, template },
  });
  listenOn(ownContainerOf(workload.spec.template.spec), { name: 'probes', port: 8080 });
  return workload;
}

function replicas() {
  const workload = workloadOf('deployment', 'kube-ensure');
  workload.spec.replicas = 3;
  return workload;
}

function staticPod() {
  const kubeconfig = '/etc/kubernetes/kube-ensure.conf';
  const [container] = replicas().spec.template.spec.containers;
  // The nodes' files change one by one, and a rollback is then the operator's to allow.
  container.args = [...container.args.filter((arg) => arg !== '--allow-downgrade'), `--kubeconfig=${kubeconfig}`];
  listenOn(container, { host: '127.0.0.1', port: 10270 });
  container.volumeMounts = [
    { name: 'bundle', mountPath: BUNDLE_PATH, readOnly: true },
    { name: 'kubeconfig', mountPath: kubeconfig, readOnly: true },
  ];
  const volumes = [
    { name: 'bundle', hostPath: { path: '/etc/kubernetes/kube-ensure', type: 'Directory' } },
    { name: 'kubeconfig', hostPath: { path: kubeconfig, type: 'File' } },
  ];
  const spec = { hostNetwork: true, priorityClassName: 'system-node-critical', containers: [container], volumes };
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'kube-ensure', namespace: 'kube-system' }, spec };
}

const WORKLOADS = {
  'job/job.yaml': [
    () => workloadOf('job', 'kube-ensure'),
    'Ensures the bundle once. The kustomization gives each release a Job of its own.',
  ],
  'replicas/deployment.yaml': [
    replicas,
    'Three instances that all repair. They vote, so a rollout or a rollback changes each object once.',
  ],
  'sidecar/deployment.yaml': [
    () => injected('sidecar', 'with-sidecar'),
    'Keeps the bundle for as long as the pod runs. Your own container takes the place of `app`, and starts only once the',
    'startup probe has passed.',
  ],
  'init-container/deployment.yaml': [
    () => injected('init-container', 'with-init'),
    'Ensures the bundle each time a pod starts. Your own container takes the place of `app`.',
  ],
  'static-pod/kube-ensure.yaml': [
    staticPod,
    'Goes into /etc/kubernetes/manifests on each control plane node, beside kube-apiserver.yaml.',
    'A static pod can have neither a ConfigMap nor a service account, so the bundle and a kubeconfig come from the host,',
    "and must be readable by user 65532. The host's network and files are all that keep it from the restricted level.",
    "The kubeconfig should name this node's own API server, which migrations then ask for its storage versions.",
  ],
};

const [, , into = HERE] = process.argv;
function write(file, text) {
  fs.mkdirSync(path.dirname(path.join(into, file)), { recursive: true });
  fs.writeFileSync(path.join(into, file), text);
}

write('base/rbac.yaml', kubeEnsure(['rbac', 'bundle', '--service-account', `kube-ensure/${ACCOUNT}`, '--any-name']));
for (const [file, [build, ...comment]] of Object.entries(WORKLOADS)) {
  const header = [...comment, 'Generated by `make deploy`.'].map((line) => `# ${line}\n`).join('');
  const text = header + stringify(build(), { aliasDuplicateObjects: false, lineWidth: 0 });
  write(file, await format(text, { ...(await resolveConfig(path.join(HERE, file))), parser: 'yaml' }));
}
