import { MAX_OBJECTS } from '../bundle/limits.ts';
import { isTemplate, type Manifest } from '../model/bundle.ts';
import { mirroredImage, type Mirrors } from '../model/image.ts';
import { stringifyJson, type JsonObject } from '../util/json.ts';
import { LAUNCHER } from './pack.ts';

/** The one description of kube-ensure's container. deploy/ is generated from it too. */

export const FORMS = ['deployment', 'job', 'sidecar', 'init-container'] as const;
export type Form = (typeof FORMS)[number];

export interface ContainerRequest {
  form: Form;
  /** Without one, the program comes from a Secret. */
  image: string | undefined;
  /** From the bundle's Overlays. */
  mirrors?: readonly Mirrors[];
  /** Flags of `run` and `once`. */
  flags: readonly string[];
  deadlineMs: number;
  memoryMib: number;
  secrets: { bundle: string[]; program: string | undefined };
}

export const CONTAINER_NAME = 'kube-ensure';
const NODE_IMAGE = 'node:26-alpine';
export const BUNDLE_VOLUME = 'kube-ensure-bundle';
export const PROGRAM_VOLUME = 'kube-ensure-program';

const BUNDLE_PATH = '/etc/kube-ensure';
const PROGRAM_PATH = '/opt/kube-ensure';
const USER = 65532;
// A failed startup should end with kube-ensure's own message, not with the kubelet's.
const PROBE_MARGIN_SECONDS = 30;
// Without a cluster, nothing tells how many there are.
const ASSUMED_NAMESPACES = 1000;

export const keepsRunning = (form: Form): boolean => form === 'deployment' || form === 'sidecar';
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

export function containerFor(request: ContainerRequest, port: { name: string; containerPort: number }): JsonObject {
  const { form, image, memoryMib, secrets } = request;
  const httpGet = (path: string): JsonObject => ({ httpGet: { path, port: port.name } });
  const mounts = [{ name: BUNDLE_VOLUME, mountPath: BUNDLE_PATH }];
  if (secrets.program) mounts.push({ name: PROGRAM_VOLUME, mountPath: PROGRAM_PATH });
  return {
    name: CONTAINER_NAME,
    image: (request.mirrors ?? []).reduce(mirroredImage, image ?? NODE_IMAGE),
    ...(secrets.program && { command: ['node', `${PROGRAM_PATH}/${LAUNCHER}`] }),
    // The kubelet would take `$(NAME)` for a variable.
    args: argsOf(request, port.containerPort).map((arg) => arg.replaceAll('$', '$$$$')),
    ...(form === 'sidecar' && { restartPolicy: 'Always' }),
    ...(keepsRunning(form) && {
      ports: [port],
      startupProbe: { ...httpGet('/readyz'), periodSeconds: 1, failureThreshold: startupSecondsOf(request.deadlineMs) },
      readinessProbe: { ...httpGet('/readyz'), timeoutSeconds: 5 },
      livenessProbe: { ...httpGet('/livez'), timeoutSeconds: 5 },
    }),
    volumeMounts: mounts.map((mount) => ({ ...mount, readOnly: true })),
    resources: {
      requests: { cpu: '20m', memory: `${Math.ceil(memoryMib / 2)}Mi` },
      limits: { memory: `${memoryMib}Mi` },
    },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    // Set on the container, as the pod may be somebody else's.
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER,
      runAsGroup: USER,
      seccompProfile: { type: 'RuntimeDefault' },
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
  };
}

function argsOf({ form, flags }: ContainerRequest, port: number): string[] {
  const usual = {
    // The cluster then follows `kubectl rollout undo`, once the last newer pod has gone.
    deployment: ['--allow-downgrade'],
    sidecar: ['--allow-downgrade'],
    // A pod of an older release must still start while a newer one is selected.
    'init-container': ['--allow-standby'],
    job: [],
  }[form].filter((flag) => !flags.some((given) => given.startsWith(flag)));
  const command = keepsRunning(form) ? ['run', BUNDLE_PATH, `--listen=:${port}`] : ['once', BUNDLE_PATH];
  return [...command, ...usual, ...flags];
}

export function volumesFor({ secrets }: ContainerRequest): JsonObject[] {
  const projected = (name: string, sources: string[]): JsonObject => ({
    name,
    projected: { sources: sources.map((source) => ({ secret: { name: source } })) },
  });
  return [
    projected(BUNDLE_VOLUME, secrets.bundle),
    ...(secrets.program ? [projected(PROGRAM_VOLUME, [secrets.program])] : []),
  ];
}
