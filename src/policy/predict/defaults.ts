import { isCustom } from '../../model/kinds.ts';
import { versionOf, type KubeObject } from '../../model/object.ts';
import { childOf, isEmpty, isEqual, isObject, objectsAt, textAt, valueAt } from '../../util/json.ts';
import type { Json, JsonObject, Path } from '../../util/json.ts';
import { VERBATIM } from '../fields/mutation.ts';
import { isPlainMap } from '../fields/schema.ts';

/**
 * What the server fills in and leaves out. Most defaults need no table, as they have no field manager. These are for
 * where that tells nothing: inside a value that is managed as a whole, and after somebody wrote a copy of the object.
 */

type Default = Json | ((parent: JsonObject, object: KubeObject) => Json | undefined);

const CONTAINER: Record<string, Default> = {
  imagePullPolicy: ({ image }) => (/@|:(?!latest$)[^/]+$/.test(textAt(image, []) ?? '') ? 'IfNotPresent' : 'Always'),
  terminationMessagePath: '/dev/termination-log',
  terminationMessagePolicy: 'File',
  resources: {},
};
const PROBE = { timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 };
const FILES = { defaultMode: 0o644 };
const MATCHING = { matchPolicy: 'Equivalent', namespaceSelector: {}, objectSelector: {} };
const STRATEGY = { type: 'RollingUpdate', rollingUpdate: {} };
const isRolling = ({ kind }: KubeObject): boolean => kind === 'Deployment';

/** By the name of the map or list that has the field, or by the kind for a field at the top. */
const DEFAULTS: Record<string, Record<string, Default>> = {
  Secret: { type: 'Opaque' },
  StorageClass: { reclaimPolicy: 'Delete', volumeBindingMode: 'Immediate' },
  PriorityClass: { preemptionPolicy: 'PreemptLowerPriority' },
  Namespace: { spec: {} },
  spec: {
    // Pods
    dnsPolicy: 'ClusterFirst',
    restartPolicy: 'Always',
    schedulerName: 'default-scheduler',
    securityContext: {},
    terminationGracePeriodSeconds: 30,
    enableServiceLinks: true,
    serviceAccount: ({ serviceAccountName }) => serviceAccountName,
    serviceAccountName: ({ serviceAccount }) => serviceAccount,
    // Deployments, StatefulSets and DaemonSets
    replicas: 1,
    revisionHistoryLimit: 10,
    progressDeadlineSeconds: 600,
    strategy: {},
    updateStrategy: {},
    podManagementPolicy: 'OrderedReady',
    persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain', whenScaled: 'Retain' },
    // Jobs and CronJobs
    backoffLimit: 6,
    completions: 1,
    parallelism: 1,
    completionMode: 'NonIndexed',
    manualSelector: false,
    podReplacementPolicy: ({ podFailurePolicy }) => (podFailurePolicy ? 'Failed' : 'TerminatingOrFailed'),
    suspend: false,
    concurrencyPolicy: 'Allow',
    successfulJobsHistoryLimit: 3,
    failedJobsHistoryLimit: 1,
    // Services
    type: 'ClusterIP',
    sessionAffinity: 'None',
    internalTrafficPolicy: 'Cluster',
    externalTrafficPolicy: 'Cluster',
    allocateLoadBalancerNodePorts: true,
    sessionAffinityConfig: { clientIP: { timeoutSeconds: 10_800 } },
    ipFamilyPolicy: ({ clusterIP, selector }) =>
      clusterIP === 'None' && !selector ? 'RequireDualStack' : 'SingleStack',
    // Volumes and their claims
    volumeMode: 'Filesystem',
    persistentVolumeReclaimPolicy: 'Retain',
    // Other kinds
    minReplicas: 1,
    podSelector: {},
    policyTypes: ({ egress }) => (egress ? ['Ingress', 'Egress'] : ['Ingress']),
    conversion: { strategy: 'None' },
    failurePolicy: 'Fail',
    matchingPrecedence: 1000,
    exempt: {},
    // CSIDrivers
    attachRequired: true,
    podInfoOnMount: false,
    requiresRepublish: false,
    seLinuxMount: false,
    storageCapacity: false,
    fsGroupPolicy: 'ReadWriteOnceWithFSType',
    volumeLifecycleModes: ['Persistent'],
  },
  containers: CONTAINER,
  initContainers: CONTAINER,
  livenessProbe: PROBE,
  readinessProbe: PROBE,
  startupProbe: PROBE,
  configMap: FILES,
  secret: FILES,
  projected: FILES,
  downwardAPI: FILES,
  httpGet: { path: '/', scheme: 'HTTP' },
  grpc: { service: '' },
  ports: { protocol: 'TCP', targetPort: ({ port }) => port },
  fieldRef: { apiVersion: 'v1' },
  resourceFieldRef: { divisor: '0' },
  hostPath: { type: '' },
  serviceAccountToken: { expirationSeconds: 3600 },
  template: { metadata: {} },
  jobTemplate: { metadata: {} },
  volumeClaimTemplate: { metadata: {} },
  volumeClaimTemplates: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', status: { phase: 'Pending' } },
  strategy: STRATEGY,
  updateStrategy: STRATEGY,
  rollingUpdate: {
    maxSurge: (_parent, object) => (isRolling(object) ? '25%' : 0),
    maxUnavailable: (_parent, object) => (isRolling(object) ? '25%' : 1),
    partition: 0,
  },
  subjects: { apiGroup: 'rbac.authorization.k8s.io' },
  roleRef: { apiGroup: 'rbac.authorization.k8s.io' },
  webhooks: { ...MATCHING, failurePolicy: 'Fail', timeoutSeconds: 10, reinvocationPolicy: 'Never' },
  matchConstraints: MATCHING,
  matchResources: MATCHING,
  rules: { scope: '*' },
  resourceRules: { scope: '*' },
  excludeResourceRules: { scope: '*' },
  service: { port: 443 },
  names: {
    singular: ({ kind }) => textAt(kind, [])?.toLowerCase(),
    listKind: ({ kind }) => `${textAt(kind, [])}List`,
  },
  // Those of a LimitRange.
  limits: { default: ({ max }) => max, defaultRequest: (item) => item.default },
  scaleUp: { selectPolicy: 'Max', stabilizationWindowSeconds: 0 },
  scaleDown: { selectPolicy: 'Max' },
  limited: { nominalConcurrencyShares: 30, lendablePercent: 0 },
  exempt: { nominalConcurrencyShares: 0, lendablePercent: 0 },
  queuing: { queues: 64, handSize: 8, queueLengthLimit: 50 },
};

/** The server keeps `false` or 0 in these. Elsewhere in the built-in kinds it leaves them out. */
const KEEPS_ZERO = new Set<unknown>([
  'allowPrivilegeEscalation',
  'privileged',
  'readOnlyRootFilesystem',
  'runAsNonRoot',
  'runAsUser',
  'runAsGroup',
  'fsGroup',
  'automountServiceAccountToken',
  'enableServiceLinks',
  'shareProcessNamespace',
  'hostUsers',
  'optional',
  'immutable',
  'replicas',
  'terminationGracePeriodSeconds',
  'tolerationSeconds',
  'backoffLimit',
  'revisionHistoryLimit',
  'ttlSecondsAfterFinished',
  'minAvailable',
  'maxUnavailable',
  'maxSurge',
  'allowVolumeExpansion',
  'borrowingLimitPercent',
]);

/** Tells the defaults of one object's kind. A custom kind's come from its CRD, if that is known. */
export class Defaults {
  private readonly object: KubeObject;
  private readonly schema: Json | undefined;

  constructor(object: KubeObject, crd: KubeObject | undefined) {
    const version = objectsAt(crd, ['spec', 'versions']).find(({ name }) => name === versionOf(object.apiVersion));
    this.object = object;
    this.schema = valueAt(version, ['schema', 'openAPIV3Schema']);
  }

  /** What the server puts at the path if it is left out of `parent`. */
  at(path: Path, parent: Json | undefined): Json | undefined {
    const field = path.at(-1);
    if (typeof field !== 'string') return undefined;
    if (isCustom(this.object)) {
      const below = (schema: Json | undefined, step: string | number): Json | undefined =>
        typeof step === 'number'
          ? childOf(schema, 'items')
          : (valueAt(schema, ['properties', step]) ?? childOf(schema, 'additionalProperties'));
      return childOf(path.reduce(below, this.schema), 'default');
    }
    const holder = path.slice(0, -1).findLast((step) => typeof step === 'string') ?? this.object.kind;
    const fields = Object.hasOwn(DEFAULTS, holder) ? DEFAULTS[holder]! : {};
    const found = Object.hasOwn(fields, field) ? fields[field] : undefined;
    return typeof found === 'function' ? found(isObject(parent) ? parent : {}, this.object) : found;
  }

  isDefault(value: Json | undefined, path: Path, parent: Json | undefined): boolean {
    const fits = (actual: Json | undefined, wanted: Json | undefined, at: Path): boolean => {
      if (actual === null || isEqual(actual, wanted)) return true;
      if (Array.isArray(actual) && Array.isArray(wanted))
        return actual.length === wanted.length && actual.every((item, i) => fits(item, wanted[i], [...at, i]));
      if (!isObject(actual) || !isObject(wanted)) return false;
      return Object.keys({ ...wanted, ...actual }).every((key) =>
        fits(childOf(actual, key), childOf(wanted, key) ?? this.at([...at, key], actual), [...at, key]),
      );
    };
    return fits(value, this.at(path, parent), path);
  }

  /** Whether the server stores nothing for this value, or its default. */
  isLeftOut(value: Json, path: Path): boolean {
    const [parent, field] = [path.at(-2), path.at(-1)];
    if (isCustom(this.object) && path[0] !== 'metadata') return false;
    if (typeof field !== 'string' || VERBATIM.has(parent)) return false;
    if (isObject(value)) return isEmpty(value) && (isPlainMap(field) || VERBATIM.has(field));
    return isEmpty(value) || (!value && !KEEPS_ZERO.has(field));
  }
}
