import { MAX_OBJECTS } from '../bundle/limits.ts';
import { isTemplate, type Manifest } from '../model/bundle.ts';
import { mirroredImage } from '../model/image.ts';
import { stringifyJson, type JsonObject } from '../util/json.ts';
import { LAUNCHER } from './pack.ts';
import { keepsRunning, type PodSettings } from './settings.ts';

/** The one description of kube-ensure's container. deploy/ is generated from it too. */

export interface ContainerRequest extends PodSettings {
  bundleSecrets: string[];
  program: { secret: string; digest: string } | undefined;
  /** OpenShift chooses the user itself, and refuses any other. */
  isOpenShift: boolean;
}

export interface Port extends JsonObject {
  name: string;
  containerPort: number;
}

export const CONTAINER_NAME = 'kube-ensure';
export const BUNDLE_VOLUME = 'kube-ensure-bundle';
export const PROGRAM_VOLUME = 'kube-ensure-program';
export const SOCKET_VOLUME = 'kube-ensure-socket';

// CRI-O refuses a short name.
const NODE_IMAGE = 'docker.io/library/node:26-alpine';
export const NODE_ARCHITECTURES = ['amd64', 'arm64'];

const BUNDLE_PATH = '/etc/kube-ensure';
const PROGRAM_PATH = '/opt/kube-ensure';
const SOCKET_FOLDER = '/run/kube-ensure';
const SOCKET = `${SOCKET_FOLDER}/probes`;
const USER = 65532;
// A failed startup should end with kube-ensure's own message, not with the kubelet's.
const PROBE_MARGIN_SECONDS = 30;
// Without a cluster, nothing tells how many there are.
const ASSUMED_NAMESPACES = 1000;

export const startupSecondsOf = (deadlineMs: number): number => Math.ceil(deadlineMs / 1000) + PROBE_MARGIN_SECONDS;

/** About twice the peaks in docs/performance.md, as a second release is in memory beside the first. */
export function memoryMibFor(manifests: readonly Manifest[]): number {
  const sizeOf = (some: readonly Manifest[]): number =>
    some.reduce((sum, { body }) => sum + stringifyJson(body).length, 0);
  const templates = manifests.filter(isTemplate);
  const count = Math.min(manifests.length + ASSUMED_NAMESPACES * templates.length, MAX_OBJECTS);
  const mib = 192 + 0.03 * count + (12 * sizeOf(manifests) + 3 * ASSUMED_NAMESPACES * sizeOf(templates)) / 2 ** 20;
  return 64 * Math.ceil(mib / 64);
}

/** On the host's network, a port would keep a second pod off the node. */
const usesSocket = ({ form, hostNetwork }: ContainerRequest): boolean => keepsRunning(form) && hostNetwork;

export function containerFor(request: ContainerRequest, port: Port): JsonObject {
  const { form, image = NODE_IMAGE, mirrors, memoryMib, program, apiServer, isOpenShift } = request;
  const listen = usesSocket(request) ? SOCKET : `:${port.containerPort}`;
  return {
    name: CONTAINER_NAME,
    image: mirrors.reduce((text, pairs) => mirroredImage(text, new Map(pairs)), image),
    ...(program && { command: ['node', '-e', checkedLaunch(program.digest), `${PROGRAM_PATH}/${LAUNCHER}`] }),
    // The kubelet would take `$(NAME)` for a variable.
    args: argsOf(request, listen).map((arg) => arg.replaceAll('$', '$$$$')),
    ...(apiServer && { env: variablesFor(new URL(apiServer)) }),
    ...(form === 'sidecar' && { restartPolicy: 'Always' }),
    ...(keepsRunning(form) && (usesSocket(request) ? socketProbes(request) : portProbes(request, port))),
    volumeMounts: [
      { name: BUNDLE_VOLUME, mountPath: BUNDLE_PATH, readOnly: true },
      ...(program ? [{ name: PROGRAM_VOLUME, mountPath: PROGRAM_PATH, readOnly: true }] : []),
      ...(usesSocket(request) ? [{ name: SOCKET_VOLUME, mountPath: SOCKET_FOLDER }] : []),
    ],
    resources: {
      requests: { cpu: '20m', memory: `${Math.ceil(memoryMib / 2)}Mi` },
      limits: { memory: `${memoryMib}Mi` },
    },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    // Set on the container, as the pod may be somebody else's.
    securityContext: {
      runAsNonRoot: true,
      ...(!isOpenShift && { runAsUser: USER, runAsGroup: USER }),
      seccompProfile: { type: 'RuntimeDefault' },
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
  };
}

/** It stands in the pod's spec, so that whoever can replace a Secret cannot choose the code. */
const checkedLaunch = (digest: string): string => `const folder = path.dirname(process.argv[1]);
const names = fs.readdirSync(folder).filter((name) => name[0] !== '.').sort();
const files = names.map((name) => [name, fs.readFileSync(path.join(folder, name), 'base64')]);
if (require('crypto').hash('sha256', JSON.stringify(files)) !== '${digest}') {
  console.error('error: the program does not match its digest: delete its Secret, and install again');
  process.exit(2);
}
require(process.argv[1]);
`;

/** They take the place of the kubelet's, which name the Service. */
const variablesFor = ({ hostname, port }: URL): JsonObject[] => [
  { name: 'KUBERNETES_SERVICE_HOST', value: hostname.replace(/^\[|\]$/g, '') },
  { name: 'KUBERNETES_SERVICE_PORT', value: port || '443' },
];

function portProbes({ deadlineMs }: ContainerRequest, port: Port): JsonObject {
  const httpGet = (path: string): JsonObject => ({ httpGet: { path, port: port.name } });
  return {
    ports: [port],
    startupProbe: { ...httpGet('/readyz'), periodSeconds: 1, failureThreshold: startupSecondsOf(deadlineMs) },
    readinessProbe: { ...httpGet('/readyz'), timeoutSeconds: 5 },
    livenessProbe: { ...httpGet('/livez'), timeoutSeconds: 5 },
  };
}

/** Each of these starts Node.js, so they are fewer. An instance that has become ready stays so. */
function socketProbes({ deadlineMs }: ContainerRequest): JsonObject {
  const exec = (path: string): JsonObject => {
    const script = `http.get({ socketPath: process.argv[1], path: '${path}' }, (it) => process.exit(+(it.statusCode !== 200)))`;
    return { exec: { command: ['node', '-e', script, SOCKET] }, timeoutSeconds: 20 };
  };
  return {
    startupProbe: {
      ...exec('/readyz'),
      periodSeconds: 2,
      failureThreshold: Math.ceil(startupSecondsOf(deadlineMs) / 2),
    },
    livenessProbe: { ...exec('/livez'), periodSeconds: 30 },
  };
}

function argsOf({ form, flags }: ContainerRequest, listen: string): string[] {
  const usual = {
    // The cluster then follows `kubectl rollout undo`, once the last newer pod has gone.
    deployment: ['--allow-downgrade'],
    sidecar: ['--allow-downgrade'],
    // A pod of an older release must still start while a newer one is selected.
    'init-container': ['--allow-standby'],
    job: [],
  }[form].filter((flag) => !flags.some((given) => given.startsWith(flag)));
  const command = keepsRunning(form) ? ['run', BUNDLE_PATH, `--listen=${listen}`] : ['once', BUNDLE_PATH];
  return [...command, ...usual, ...flags];
}

export function volumesFor(request: ContainerRequest): JsonObject[] {
  const projected = (name: string, sources: string[]): JsonObject => ({
    name,
    projected: { sources: sources.map((source) => ({ secret: { name: source } })) },
  });
  return [
    projected(BUNDLE_VOLUME, request.bundleSecrets),
    ...(request.program ? [projected(PROGRAM_VOLUME, [request.program.secret])] : []),
    ...(usesSocket(request) ? [{ name: SOCKET_VOLUME, emptyDir: { medium: 'Memory' } }] : []),
  ];
}
