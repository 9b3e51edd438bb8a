import { checkObject } from '../bundle/check.ts';
import { hookOf } from '../model/hooks.ts';
import { BOOKKEEPING } from '../model/names.ts';
import { readObjects, type Found } from '../bundle/read.ts';
import { listFiles } from '../bundle/sources.ts';
import { InputError } from '../model/errors.ts';
import { traitsOf } from '../model/kinds.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { podSpecPathOf } from '../model/pod-spec.ts';
import {
  isObject,
  objectsAt,
  textAt,
  valueAt,
  without,
  withValueAt,
  type JsonObject,
  type Value,
} from '../util/json.ts';
import { BUNDLE_VOLUME, CONTAINER_NAME, containerFor, PROGRAM_VOLUME, SOCKET_VOLUME, volumesFor } from './container.ts';
import type { ContainerRequest } from './container.ts';
import { obstacleIn, placeAmong, resourcesIn } from './host.ts';
import { withPodSpec } from './pod-spec.ts';

/** Somebody's workload, and the objects that stand in its file beside it. */
export interface Host {
  workload: KubeObject;
  /** Where it was read. */
  source: string;
  others: KubeObject[];
  namespace: string;
  /** Undefined if it names none. */
  serviceAccount: string | undefined;
}

// Fields that `kubectl get` prints, and that an apply must not send.
const SERVER_FIELDS = [
  ['status'],
  ...['uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields'].map((field) => ['metadata', field]),
  ...[...BOOKKEEPING].map((key) => ['metadata', 'annotations', key]),
];
const JOB_LABELS = ['controller-uid', 'job-name'].flatMap((key) => [key, `batch.kubernetes.io/${key}`]);
const GENERATED_FOR_JOBS = [
  ['spec', 'selector'],
  ...JOB_LABELS.flatMap((key) => [[], ['spec', 'template']].map((at) => [...at, 'metadata', 'labels', key])),
];
// Few programs use it, and one need not declare the ports that it listens on.
const FIRST_PORT = 10270;
const TOKEN_VOLUME = 'kube-ensure-token';

export const podSpecOf = (workload: KubeObject): JsonObject =>
  valueAt(workload, podSpecPathOf(workload)!) as JsonObject;

export const bundleSecretOf = (spec: Value): string | undefined =>
  textAt(
    objectsAt(spec, ['volumes']).find(({ name }) => name === BUNDLE_VOLUME),
    ['projected', 'sources', 0, 'secret', 'name'],
  );

/** `fallback` is the namespace of a workload that names none. */
export async function readHost(file: string, bundleName: string, fallback: string): Promise<Host> {
  const listing = listFiles([file]);
  const { problems } = listing;
  const all: Found[] = [];
  await readObjects(listing, problems, (found) => {
    if (hookOf(found.object)?.isInstalled === false) return;
    all.push(found);
    for (const { at, message } of checkObject(found.object)) problems.push(`${found.placeOf(at)}: ${message}`);
  });
  if (problems.length > 0) throw new InputError(problems);
  return hostAmong(all, file, bundleName, fallback);
}

export function hostAmong(all: Found[], file: string, bundleName: string, fallback: string): Host {
  const [found, second] = all.filter(
    ({ object }) => object.kind !== 'PodTemplate' && podSpecPathOf(object as KubeObject),
  );
  if (!found)
    throw new InputError(
      `${file}: there is no workload in it: --inject takes a Deployment, StatefulSet, DaemonSet, Job, CronJob or Pod`,
    );
  const complain = (at: Found, message: string): InputError =>
    new InputError(`${at.placeOf()}: ${describe(referenceTo(at.object as KubeObject))}: ${message}`);
  if (second) throw complain(second, `a second workload, after ${found.placeOf()}: give --inject a file with just one`);
  const spec = podSpecOf(found.object as KubeObject);
  if (!isObject(spec) || objectsAt(spec, ['containers']).length === 0) throw complain(found, 'it has no containers');
  if (objectsAt(spec, ['containers']).some(({ name }) => name === CONTAINER_NAME))
    throw complain(found, `it has a container named ${CONTAINER_NAME} already: take that out`);

  const [, kept = bundleName] = /^kube-ensure-(.+)-[\da-f]+-1$/.exec(bundleSecretOf(spec) ?? '') ?? [];
  if (kept !== bundleName)
    throw complain(found, `it keeps the bundle ${kept} already: use another workload, or --form deployment`);

  const namespace = textAt(found.object, ['metadata', 'namespace']) || fallback;
  const placed = ({ object }: Found): KubeObject => {
    const isGenerated = object.kind === 'Job' && valueAt(object, ['spec', 'manualSelector']) !== true;
    const clean = without(object as KubeObject, [...SERVER_FIELDS, ...(isGenerated ? GENERATED_FOR_JOBS : [])]);
    if (traitsOf(clean).clusterScoped) return clean;
    return { ...clean, metadata: { ...clean.metadata, namespace: clean.metadata.namespace || namespace } };
  };
  return {
    workload: placed(found),
    source: found.placeOf(),
    others: all.filter((other) => other !== found).map(placed),
    namespace,
    serviceAccount: textAt(spec, ['serviceAccountName']) || textAt(spec, ['serviceAccount']) || undefined,
  };
}

/** An earlier injection is replaced. The pod gets the labels, by which `status` finds it. */
export function inject(
  { workload, source, others }: Host,
  request: ContainerRequest,
  serviceAccountName: string,
  labels: Record<string, string>,
): KubeObject {
  const spec = podSpecOf(workload);
  const templatePath = podSpecPathOf(workload)!.slice(0, -1);
  const template = valueAt(workload, templatePath) as JsonObject;
  const obstacle = obstacleIn(spec, template.metadata, request);
  if (obstacle) throw new InputError(`${source}: ${describe(referenceTo(workload))}: ${obstacle}`);
  const theirs = (field: string, ours: string[]): JsonObject[] =>
    objectsAt(spec, [field]).filter(({ name }) => !ours.includes(name as string));
  const initContainers = theirs('initContainers', [CONTAINER_NAME]);
  const ports = [...initContainers, ...theirs('containers', [])].flatMap((container) =>
    objectsAt(container, ['ports']),
  );
  let containerPort = FIRST_PORT;
  while (ports.some((port) => port.containerPort === containerPort)) containerPort += 1;

  const container = containerFor(request, { name: CONTAINER_NAME, containerPort });
  container.resources = { ...(container.resources as JsonObject), ...resourcesIn(spec, request.memoryMib) };
  const volumes = [
    ...theirs('volumes', [BUNDLE_VOLUME, PROGRAM_VOLUME, SOCKET_VOLUME, TOKEN_VOLUME]),
    ...volumesFor(request),
  ];
  const account = others.find(
    ({ kind, metadata }) => kind === 'ServiceAccount' && metadata.name === serviceAccountName,
  );
  if ((spec.automountServiceAccountToken ?? account?.automountServiceAccountToken) === false) {
    const mount = { name: TOKEN_VOLUME, mountPath: '/var/run/secrets/kubernetes.io/serviceaccount', readOnly: true };
    const sources = [{ serviceAccountToken: { path: 'token' } }, { configMap: { name: 'kube-root-ca.crt' } }];
    container.volumeMounts = [...objectsAt(container, ['volumeMounts']), mount];
    volumes.push({ name: TOKEN_VOLUME, projected: { sources } });
  }
  // The server copies the name to this older field, where it would outlast an apply without the injection.
  const injected = {
    ...spec,
    serviceAccountName,
    serviceAccount: serviceAccountName,
    initContainers: initContainers.toSpliced(placeAmong(initContainers), 0, container),
    volumes,
  };
  const metadata = {
    ...(template.metadata as JsonObject),
    labels: { ...(valueAt(template, ['metadata', 'labels']) as JsonObject), ...labels },
  };
  return withValueAt(workload, templatePath, { ...template, metadata, spec: withPodSpec(injected, request.podSpec) });
}
