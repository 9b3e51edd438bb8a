// The expected values are those of docs/reference/pruning.md.
import { keyOf, referenceTo } from '../../src/model/object.ts';
import { referencesOf, usersOf } from '../../src/policy/prune/references.ts';
import { IGNORE, objectsIn, SWITCH, withMetadata } from '../support/objects.js';

const { claim, configMap, make, secret } = objectsIn('shop');
const podSpec = (spec) => ({ containers: [{ name: 'main' }], ...spec });
const pod = (spec) => make('v1', 'Pod', 'web', { spec: podSpec(spec) });
const container = (fields) => ({ containers: [{ name: 'main', ...fields }] });
const volume = (source) => ({ volumes: [{ name: 'volume', ...source }] });
const account = make('v1', 'ServiceAccount', 'robot', { imagePullSecrets: [{ name: 'pull' }] });
const ownedBy = (name) => ({ ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid: name }] });
const x = { name: 'x' };

test.each([
  ['ConfigMap/shop/x', volume({ configMap: x })],
  ['ConfigMap/shop/x', volume({ projected: { sources: [{ configMap: x }] } })],
  ['ConfigMap/shop/x', container({ envFrom: [{ configMapRef: x }] })],
  ['ConfigMap/shop/x', container({ env: [{ name: 'N', valueFrom: { configMapKeyRef: { ...x, key: 'k' } } }] })],
  ['Secret/shop/x', volume({ secret: { secretName: 'x' } })],
  ['Secret/shop/x', volume({ projected: { sources: [{ secret: x }] } })],
  ['Secret/shop/x', volume({ csi: { nodePublishSecretRef: x } })],
  ['Secret/shop/x', container({ env: [{ name: 'N', valueFrom: { secretKeyRef: { ...x, key: 'k' } } }] })],
  ['Secret/shop/x', { initContainers: [{ name: 'init', envFrom: [{ secretRef: x }] }] }],
  ['Secret/shop/x', { imagePullSecrets: [x] }],
  ['ServiceAccount/shop/x', { serviceAccountName: 'x' }],
  ['ServiceAccount/shop/x', { serviceAccount: 'x' }],
  ['PersistentVolumeClaim/shop/x', volume({ persistentVolumeClaim: { claimName: 'x' } })],
  ['PriorityClass.scheduling.k8s.io//x', { priorityClassName: 'x' }],
  ['RuntimeClass.node.k8s.io//x', { runtimeClassName: 'x' }],
  ['ConfigMap/shop/x', { ephemeralContainers: [{ name: 'debug', envFrom: [{ configMapRef: x }] }] }],
  ['ResourceClaim.resource.k8s.io/shop/x', { resourceClaims: [{ name: 'gpu', resourceClaimName: 'x' }] }],
  [
    'ResourceClaimTemplate.resource.k8s.io/shop/x',
    { resourceClaims: [{ name: 'gpu', resourceClaimTemplateName: 'x' }] },
  ],
  ['ClusterTrustBundle.certificates.k8s.io//x', volume({ projected: { sources: [{ clusterTrustBundle: x }] } })],
  [
    'StorageClass.storage.k8s.io//x',
    volume({ ephemeral: { volumeClaimTemplate: { spec: { storageClassName: 'x' } } } }),
  ],
  ['Workload.scheduling.k8s.io/shop/x', { workloadRef: { ...x, podGroup: 'workers' } }],
  ['PodGroup.scheduling.k8s.io/shop/x', { schedulingGroup: { podGroupName: 'x' } }],
])('a pod refers to %s by %j', (key, spec) => expect([...referencesOf(pod(spec))]).toEqual([key]));

const template = { spec: podSpec(volume({ configMap: x })) };
test.each([
  ['apps/v1', 'Deployment', { spec: { template } }],
  ['batch/v1', 'CronJob', { spec: { jobTemplate: { spec: { template } } } }],
  ['v1', 'PodTemplate', { template }],
  ['kube.test/v1', 'Widget', { spec: { pools: [{ template }] } }],
])('the pod template of a %s %s is found', (apiVersion, kind, content) => {
  expect([...referencesOf(make(apiVersion, kind, 'web', content))]).toEqual(['ConfigMap/shop/x']);
});

test.each([
  ['a pod that names nothing', [], pod(volume({ emptyDir: {} }))],
  ['data that looks like a reference', [], configMap('settings', { secretName: 'x' })],
  ['a ServiceAccount', ['Secret/shop/pull'], account],
  [
    'a token',
    ['ServiceAccount/shop/x'],
    withMetadata(secret('token'), { annotations: { 'kubernetes.io/service-account.name': 'x' } }),
  ],
])('%s refers to %j', (_, keys, object) => expect([...referencesOf(object)]).toEqual(keys));

test.each([
  ['holds data', true, claim('data'), {}],
  ['is opted out', true, secret('login'), { [SWITCH]: 'false' }],
  ['has ignored fields', true, secret('login'), { [IGNORE]: '/data' }],
  ['follows the bundle', false, secret('login'), { [SWITCH]: 'true' }],
])('an object that %s needs its owner: %s', (_, isNeeded, object, annotations) => {
  expect(referencesOf(withMetadata(object, { annotations, ...ownedBy('x') })).has('ConfigMap/shop/x')).toBe(isNeeded);
});

describe('what is leaving', () => {
  const user = pod({ serviceAccountName: 'robot' });
  const owned = (name, owner) =>
    withMetadata(claim(name), { ownerReferences: [{ ...referenceTo(claim(owner)), uid: owner }] });

  test.each([
    ['stays for its user', [user], [account, secret('unused')], { 'ServiceAccount/shop/robot': 'Pod shop/web' }],
    [
      'keeps what it needs in turn',
      [user],
      [secret('pull'), account],
      { 'ServiceAccount/shop/robot': 'Pod shop/web', 'Secret/shop/pull': 'ServiceAccount shop/robot' },
    ],
    ['goes if its user leaves too', [], [user, account], {}],
    [
      'goes if only its namesake in another namespace is used',
      [user],
      [withMetadata(account, { namespace: 'other' })],
      {},
    ],
    [
      'may be needed in a circle',
      [pod(volume({ persistentVolumeClaim: { claimName: 'a' } }))],
      [owned('a', 'b'), owned('b', 'a')],
      {
        'PersistentVolumeClaim/shop/a': 'Pod shop/web',
        'PersistentVolumeClaim/shop/b': 'PersistentVolumeClaim shop/a',
      },
    ],
  ])('%s', (_, staying, leaving, users) => {
    const byKey = new Map(leaving.map((object) => [keyOf(referenceTo(object)), object]));
    expect(Object.fromEntries(usersOf(staying, byKey))).toEqual(users);
  });
});
