// The expected values are those of docs/reference/pruning.md and restores.md.
import { isEphemeralClaim } from '../../src/policy/prune/data.ts';
import {
  hasOptedOut,
  holdsData,
  keepMarkerOf,
  manifestsProtection,
  operatorsProtection,
  unlistedProtection,
} from '../../src/policy/prune/protection.ts';
import { APF_SWITCH, IGNORE, object, objectsIn, priorityLevel, SWITCH, withMetadata } from '../support/objects.js';
import { APF_MANAGER, BUNDLE, createdBy, MANAGER, PRUNE } from '../support/policy.js';

const { claim, configMap, make, statefulSet } = objectsIn('shop');
const settings = configMap('settings');
const withAnnotations = (annotations, target = settings) => withMetadata(target, { annotations });
const reasonLike = (pattern) => pattern && expect.stringMatching(pattern);

test.each([
  ['helm.sh/resource-policy', 'keep', true],
  ['helm.sh/resource-policy', ' Keep ', true],
  ['helm.sh/resource-policy', 'delete', false],
  ['argocd.argoproj.io/sync-options', 'Prune=false', true],
  ['argocd.argoproj.io/sync-options', 'Validate=false, Delete=false', true],
  ['argocd.argoproj.io/sync-options', 'Prune=confirm', true],
  ['argocd.argoproj.io/sync-options', 'Validate=false,PruneLast=true', false],
  ['kustomize.toolkit.fluxcd.io/prune', 'disabled', true],
  ['kustomize.toolkit.fluxcd.io/prune', 'enabled', false],
  ['cli-utils.sigs.k8s.io/on-remove', 'keep', true],
  ['client.lifecycle.config.k8s.io/deletion', 'detach', true],
  ['kapp.k14s.io/delete-strategy', 'orphan', true],
  ['kapp.k14s.io/delete-strategy', '', false],
  ['resources.gardener.cloud/keep-object', 'true', true],
  ['resources.gardener.cloud/keep-object', 'false', false],
])('%s: %j tells another tool to keep it: %s', (key, value, keeps) => {
  const markerIn = (field) => keepMarkerOf(withMetadata(settings, { [field]: { [key]: value } }));
  const marker = keeps ? key : undefined;
  expect({ annotation: markerIn('annotations'), label: markerIn('labels') }).toEqual({
    annotation: marker,
    label: marker,
  });
});

const retaining = (policy) => statefulSet('db', { persistentVolumeClaimRetentionPolicy: policy });
test.each([
  ['a PVC', true, claim('data')],
  ['a StatefulSet whose claims are deleted with it', true, retaining({ whenDeleted: 'Delete' })],
  ['a StatefulSet whose claims outlive it', false, retaining({ whenDeleted: 'Retain', whenScaled: 'Delete' })],
  ['a plain StatefulSet', false, statefulSet('db')],
  ['a ConfigMap', false, settings],
  ['a custom kind named Namespace', false, object('kube.test/v1', 'Namespace', 'shop')],
])('%s holds data: %s', (_, expected, target) => expect(holdsData(target)).toBe(expected));

const KINDS = {
  'a ConfigMap': settings,
  'a built-in level': priorityLevel('workload-low'),
  'another level': priorityLevel('batch'),
};
test.each([
  ['a ConfigMap', 'F', undefined, true],
  ['a ConfigMap', 'true', undefined, false],
  ['a ConfigMap', 'no', undefined, false],
  ['a ConfigMap', undefined, 'false', false],
  ['another level', 'true', 'false', true],
  ['another level', 'false', 'true', true],
  ['a built-in level', undefined, 'false', true],
  ['a built-in level', 'false', 'true', true],
  ['a built-in level', 'true', 'false', false],
])("%s with our switch %j and the server's %j is opted out: %s", (kind, ours, servers, expected) => {
  expect(hasOptedOut(withAnnotations({ [SWITCH]: ours, [APF_SWITCH]: servers }, KINDS[kind]))).toBe(expected);
});

test.each([
  [{}, undefined],
  [{ [IGNORE]: '/data' }, /ignore/],
  [{ [IGNORE]: 'not a pointer' }, /ignore/],
  [{ [PRUNE]: 'true' }, undefined],
  [{ [PRUNE]: 'false' }, /prune/],
  [{ [PRUNE]: 'never' }, /prune/],
  [{ [PRUNE]: 'true', 'helm.sh/resource-policy': 'keep' }, /helm/],
])("the operator's %j forbids a deletion: %s", (annotations, reason) => {
  expect(operatorsProtection(withAnnotations(annotations))).toEqual(reasonLike(reason));
});

test.each([
  ['a ConfigMap', undefined, undefined, settings],
  ['a ConfigMap', false, /prune: "false"/, settings],
  ['a PVC', undefined, /holds data/, claim('data')],
  ['a PVC', true, undefined, claim('data')],
  ['a level with a stock name', true, /built into/, priorityLevel('workload-low')],
  ["a level that the server's ensurer made", true, /built into/, createdBy(APF_MANAGER, priorityLevel('new'))],
])('%s whose manifest had prune %s is protected: %s', (_, prune, reason, target) => {
  expect(manifestsProtection({ prune }, target)).toEqual(reasonLike(reason));
});

const others = { 'bundle.kube-ensure.io/other': 'suggested' };
const ownerReferences = [{ uid: 'owner', controller: true }];
const replicaSet = withAnnotations({ [SWITCH]: 'false' }, make('apps/v1', 'ReplicaSet', 'web'));
test.each([
  ['a plain object', undefined, settings],
  ['an orphan', /orphaned/, createdBy(`released-by-${MANAGER}`, settings)],
  ['an opted-out object', /marked/, withAnnotations({ [SWITCH]: 'false' })],
  ['an object that is marked to stay', /marked/, withAnnotations({ [PRUNE]: 'false' })],
  ['a PVC', /holds data/, claim('data')],
  ["another bundle's object", /bundle/, withMetadata(settings, { labels: others })],
  ["another bundle's inventory", /bundle/, withMetadata(settings, { labels: { 'kube-ensure.io/bundle': 'other' } })],
  [
    'an object that another bundle only patches',
    undefined,
    withMetadata(settings, { labels: { 'bundle.kube-ensure.io/other': 'patch' } }),
  ],
  ["a controller's copy of a bundle's label", undefined, withMetadata(settings, { labels: others, ownerReferences })],
  ["a ReplicaSet with its Deployment's opt-out", undefined, withMetadata(replicaSet, { ownerReferences })],
  ['a ReplicaSet with its own opt-out', /marked/, replicaSet],
])('%s keeps its Namespace: %s', (_, reason, live) => {
  expect(unlistedProtection(live, BUNDLE)).toEqual(reasonLike(reason));
});

test.each([
  ['web-0-scratch', 'Pod', true],
  ['data-web-0', 'Pod', false],
  ['web-0-scratch', 'StatefulSet', false],
])('the claim %s of the %s web-0 is ephemeral: %s', (name, kind, expected) => {
  const owner = { apiVersion: kind === 'Pod' ? 'v1' : 'apps/v1', kind, name: 'web-0', uid: 'u', controller: true };
  expect(isEphemeralClaim(withMetadata(claim(name), { ownerReferences: [owner] }))).toBe(expected);
});
