// The expected values are those of docs/reference/pruning.md.
import fc from 'fast-check';
import { decidePrune, pruneStageOf } from '../../src/policy/prune/prune.ts';
import {
  APF_SWITCH,
  IGNORE,
  namespace,
  object,
  objectsIn,
  priorityLevel,
  SWITCH,
  widgetCrd,
  withMetadata,
} from '../support/objects.js';
import {
  annotated,
  BUNDLE,
  createdBy,
  entryOf,
  LABEL,
  labelled,
  liveOf,
  manifestOf,
  patchedByBundle,
  PRUNE,
} from '../support/policy.js';

const { claim, configMap, statefulSet } = objectsIn('shop');
const settings = configMap('settings');
const annotating = (annotations) => (live) => annotated(live, annotations);
const labelling = (labels) => (live) => labelled(live, labels);

/** The decision on an object that the bundle kept, and to which `change` has happened since. */
function dropped(shipped, directions = {}, change = (live) => live, reasonToKeep) {
  const manifest = manifestOf(shipped, directions);
  const live =
    manifest.mode === 'patch' ? patchedByBundle(BUNDLE, createdBy('helm', shipped), shipped) : liveOf(manifest);
  return decidePrune(entryOf(manifest, live), change(live), BUNDLE, reasonToKeep);
}

describe.each(['suggested', 'mandatory'])('a %s object that has left the bundle', (tier) => {
  test.each([
    ['nothing has happened to it', annotating({})],
    ['its switch is another spelling of true', annotating({ [SWITCH]: 'T' })],
    ['it has prune: "true"', annotating({ [PRUNE]: 'true' })],
    ['another bundle patches it', (live) => patchedByBundle('other', live, { data: { more: '1' } })],
  ])('is deleted if %s', (_, change) => {
    expect(dropped(settings, { tier }, change)).toEqual({ action: 'delete' });
  });

  test.each([
    [
      'somebody has created it anew',
      (live) => withMetadata({ ...live, data: { key: 'theirs' } }, { uid: 'another' }),
      /anew/,
    ],
    ["the bundle's label is gone", labelling({ [LABEL]: undefined }), /label/],
    ['the switch is false', annotating({ [SWITCH]: 'false' }), /opted out/],
    ['the switch is invalid', annotating({ [SWITCH]: 'yes' }), /switch/],
    ['the switch is gone', annotating({ [SWITCH]: undefined }), /switch/],
    ['it has ignored fields', annotating({ [IGNORE]: '/data/key' }), /ignore/],
    ['it has prune: "false"', annotating({ [PRUNE]: 'false' }), /prune/],
    ['another tool is told to keep it', annotating({ 'helm.sh/resource-policy': 'keep' }), /helm/],
    ['another bundle owns it too', labelling({ 'bundle.kube-ensure.io/other': 'suggested' }), /another bundle/],
  ])('is orphaned, and loses only the label, if %s', (_, change, reason) => {
    expect(dropped(settings, { tier, prune: 'true' }, change)).toEqual({
      action: 'orphan',
      reason: expect.stringMatching(reason),
      marks: { labels: { [LABEL]: null }, annotations: {} },
    });
  });

  test('is orphaned if its manifest had prune: "false", whatever the object says', () => {
    expect(dropped(settings, { tier, prune: 'false' }, annotating({ [PRUNE]: 'true' })).action).toBe('orphan');
  });

  test('is orphaned for a reason that the object does not show', () => {
    expect(dropped(settings, { tier }, undefined, 'in use')).toMatchObject({ action: 'orphan', reason: 'in use' });
  });
});

test.each([
  namespace('shop'),
  widgetCrd('kube.test'),
  claim('data'),
  object('v1', 'PersistentVolume', 'disk'),
  object('snapshot.storage.k8s.io/v1', 'VolumeSnapshot', 'nightly'),
  object('snapshot.storage.k8s.io/v1', 'VolumeSnapshotContent', 'nightly'),
  statefulSet('db', { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } }),
])('a $kind that holds data is deleted only if its manifest had prune: "true"', (shipped) => {
  expect({
    unmarked: dropped(shipped).action,
    markedLive: dropped(shipped, {}, annotating({ [PRUNE]: 'true' })).action,
    markedManifest: dropped(shipped, { prune: 'true' }).action,
  }).toEqual({ unmarked: 'orphan', markedLive: 'orphan', markedManifest: 'delete' });
});

test.each([
  ['has its fields removed', settings, {}, {}, 'unpatch'],
  ['never deletes its object', namespace('shop'), { prune: 'true' }, { [SWITCH]: 'true' }, 'unpatch'],
  ['stays if its manifest had prune: "false"', settings, { prune: 'false' }, {}, 'orphan'],
  ['stays after an opt-out', settings, {}, { [SWITCH]: 'false' }, 'orphan'],
])('a patch %s', (_, shipped, directions, annotations, action) => {
  expect(dropped(shipped, { mode: 'patch', ...directions }, annotating(annotations)).action).toBe(action);
});

test.each([
  [
    'a built-in is handed back to the server',
    'workload-low',
    { [APF_SWITCH]: 'false' },
    'orphan',
    { [APF_SWITCH]: 'true', [SWITCH]: null },
  ],
  [
    "a built-in on the server's switch stays so",
    'workload-low',
    { [APF_SWITCH]: 'true', [SWITCH]: undefined },
    'orphan',
    {},
  ],
  [
    'an opted-out built-in is not handed back',
    'workload-low',
    { [APF_SWITCH]: 'false', [SWITCH]: 'false' },
    'orphan',
    {},
  ],
  ['any other name is deleted', 'batch', {}, 'delete', undefined],
  ["the server's switch is an opt-out on any other name", 'batch', { [APF_SWITCH]: 'false' }, 'orphan', {}],
])('API Priority and Fairness: %s', (_, name, annotations, action, switches) => {
  const decision = dropped(priorityLevel(name), { prune: 'true' }, annotating(annotations));
  expect({ action: decision.action, switches: decision.marks?.annotations }).toEqual({ action, switches });
});

test('an opted-out object is never deleted or unpatched, and keeps its switches', () => {
  const property = fc.property(
    fc.constantFrom(settings, claim('data'), namespace('shop'), priorityLevel('batch'), priorityLevel('workload-low')),
    fc.record(
      {
        tier: fc.constantFrom('suggested', 'mandatory'),
        mode: fc.constantFrom('default', 'exact', 'patch'),
        prune: fc.constantFrom('true', 'false'),
      },
      { requiredKeys: [] },
    ),
    fc.record({
      [SWITCH]: fc.constantFrom('0', 'f', 'F', 'false', 'False', 'FALSE'),
      [APF_SWITCH]: fc.constantFrom(undefined, 'true', 'false'),
      [PRUNE]: fc.constantFrom(undefined, 'true'),
    }),
    (shipped, directions, annotations) => {
      const { action, marks } = dropped(shipped, directions, annotating(annotations));
      expect({ action, switches: marks?.annotations }).toEqual({ action: 'orphan', switches: {} });
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

describe('the order of pruning', () => {
  const API_VERSIONS = {
    ValidatingWebhookConfiguration: 'admissionregistration.k8s.io/v1',
    MutatingWebhookConfiguration: 'admissionregistration.k8s.io/v1',
    Widget: 'kube.test/v1',
    CustomResourceDefinition: 'apiextensions.k8s.io/v1',
    APIService: 'apiregistration.k8s.io/v1',
    Deployment: 'apps/v1',
    RoleBinding: 'rbac.authorization.k8s.io/v1',
  };
  const stageOf = (kind) => pruneStageOf({ apiVersion: API_VERSIONS[kind] ?? 'v1', kind });

  test.each([
    ['ValidatingWebhookConfiguration', 'Widget'],
    ['MutatingWebhookConfiguration', 'Widget'],
    ['Widget', 'CustomResourceDefinition'],
    ['Widget', 'APIService'],
    ['CustomResourceDefinition', 'Deployment'],
    ['CustomResourceDefinition', 'RoleBinding'],
    ['APIService', 'Deployment'],
    ['Deployment', 'ServiceAccount'],
    ['Deployment', 'ConfigMap'],
    ['ConfigMap', 'Namespace'],
  ])('%s goes before %s', (first, second) => expect(stageOf(first)).toBeLessThan(stageOf(second)));
});
