// The expected values are those of docs/reference/restores.md.
import fc from 'fast-check';
import stock from '../../src/policy/apf-stock.json' with { type: 'json' };
import {
  APF_SWITCH,
  BASE,
  IGNORE,
  namespace,
  object,
  objectsIn,
  priorityLevel,
  SWITCH,
  withMetadata,
} from '../support/objects.js';
import {
  annotated,
  APF_MANAGER,
  containers,
  createdBy,
  decided,
  entryOf,
  LABEL,
  liveOf,
  manifestOf,
  merged,
  patchedByBundle,
  PRUNE,
  writtenBy,
} from '../support/policy.js';

const { claim, configMap, deployment, job } = objectsIn('shop');
const web = deployment('web', { replicas: 2 });
const settings = configMap('settings');
const TRUE = ['1', 't', 'T', 'true', 'True', 'TRUE'];
const FALSE = ['0', 'f', 'F', 'false', 'False', 'FALSE'];

const summaryOf = ({ action, marks }) => ({ action, switch: marks?.annotations[SWITCH] });
const switched = (live, text, generation) => withMetadata(annotated(live, { [SWITCH]: text }), { generation });

describe('who owns an object', () => {
  test.each(['mandatory', 'suggested'])('a missing %s object is created, with the switch true', (tier) => {
    const manifest = manifestOf(web, { tier });
    const base = tier === 'suggested' && { [BASE]: manifest.fingerprint };
    expect(decided(manifest, undefined)).toEqual({
      action: 'create',
      marks: { labels: { [LABEL]: tier }, annotations: { [SWITCH]: 'true', ...base } },
    });
  });

  test.each([
    ['mandatory', 'true', 2, 'update', 'true'],
    ['mandatory', 'false', 2, 'update', 'true'],
    ['mandatory', 'no', 2, 'update', 'true'],
    ['mandatory', undefined, 2, 'update', 'true'],
    ...TRUE.map((text) => ['suggested', text, 2, 'update', text]),
    ...FALSE.map((text) => ['suggested', text, 1, 'leave', text]),
    ['suggested', undefined, 1, 'update', 'true'],
    ['suggested', 'no', 1, 'update', 'true'],
    ['suggested', undefined, 2, 'leave', 'false'],
    ['suggested', 'yes', 2, 'leave', 'false'],
  ])('%s, switch %j, generation %i: %s, and the switch becomes %j', (tier, text, generation, action, becomes) => {
    const manifest = manifestOf(web, { tier });
    const live = switched(writtenBy('kubectl-edit', liveOf(manifest), { spec: { paused: true } }), text, generation);
    expect(summaryOf(decided(manifest, live, { isCompared: true }))).toEqual({ action, switch: becomes });
  });

  test.each([
    ['an upgraded object', {}, undefined, 2, 'update'],
    ['an upgraded object with a mistyped switch', {}, 'no', 2, 'leave'],
    ['a copy', { 'namespace-selector': 'tenant' }, undefined, 1, 'update'],
  ])('%s that equals its manifest', (_, directions, text, generation, action) => {
    const manifest = manifestOf(web, directions);
    const live = switched(liveOf(manifest), text, generation);
    expect(decided(manifest, live, { isCompared: true }).action).toBe(action);
    const edited = writtenBy('kubectl-edit', live, { spec: { paused: true } });
    expect(decided(manifest, edited, { isCompared: true }).action).toBe('leave');
  });

  describe.each([
    ['a ConfigMap', settings, undefined, { data: { key: 'edited' } }],
    ['a PriorityClass', object('scheduling.k8s.io/v1', 'PriorityClass', 'high', { value: 9 }), 1, { description: 'x' }],
  ])('%s with no switch has no usable generation', (_, shipped, generation, edit) => {
    const manifest = manifestOf(shipped);
    const entry = entryOf(manifest, liveOf(manifest));
    const untouched = switched(liveOf(manifest), undefined, generation);
    const edited = writtenBy('kubectl-edit', untouched, edit);

    test.each([
      ['is as the inventory recorded', untouched, true, { action: 'update', switch: 'true' }],
      ['matches the bundle', untouched, false, { action: 'update', switch: 'true' }],
      ['matches neither', edited, true, { action: 'leave', switch: 'false' }],
    ])('and %s', (_, live, isRecorded, expected) => {
      const known = { entry: isRecorded ? entry : undefined, isCompared: live === edited || !isRecorded };
      expect(summaryOf(decided(manifest, live, known))).toMatchObject(expected);
    });
  });

  const manifest = manifestOf(web);
  const strangers = createdBy('helm', web);
  test.each([
    ['takes an object with no switch', switched(strangers, undefined, 5), undefined, 'update'],
    ['respects an opt-out', switched(strangers, 'false', 5), undefined, 'leave'],
    ['does not take an invalid switch for a missing one', switched(strangers, 'no', 5), undefined, 'leave'],
    ["leaves what has the bundle's label", switched(liveOf(manifest), undefined, 5), undefined, 'leave'],
    ['leaves what is in the inventory', switched(strangers, undefined, 5), entryOf(manifest, strangers), 'leave'],
  ])('--adopt %s', (_, live, entry, action) => {
    const edited = writtenBy('kubectl-edit', live, { spec: { paused: true } });
    expect(decided(manifest, edited, { entry, adopt: true, isCompared: true }).action).toBe(action);
  });

  describe('one bundle owns an object', () => {
    const theirs = switched(
      withMetadata(strangers, { labels: { 'bundle.kube-ensure.io/other': 'suggested' } }),
      'true',
    );
    test.each([
      [
        'a second one fails and names the first',
        {},
        false,
        { action: 'refuse', reason: expect.stringContaining('other') },
      ],
      ['even for a mandatory object', { tier: 'mandatory' }, false, { action: 'refuse' }],
      ['unless it uses patch', { mode: 'patch' }, false, { action: 'update', marks: { labels: { [LABEL]: 'patch' } } }],
      ['or --adopt', {}, true, { action: 'update', marks: { labels: { 'bundle.kube-ensure.io/other': null } } }],
    ])('%s', (_, directions, adopt, expected) => {
      expect(decided(manifestOf(web, directions), theirs, { adopt })).toMatchObject(expected);
    });

    test("another bundle's patch is no claim to it", () => {
      const live = patchedByBundle('other', liveOf(manifest), { spec: { paused: true } });
      expect(decided(manifest, live).action).toBe('update');
    });
  });

  test.each([
    ['mandatory', 'update'],
    ['suggested', 'wait'],
  ])('a terminating %s object: %s', (tier, action) => {
    const live = withMetadata(liveOf(manifest), { deletionTimestamp: '2024-01-01T00:00:00Z' });
    expect(decided(manifestOf(web, { tier }), live).action).toBe(action);
  });
});

describe('taking over single fields', () => {
  const edit = merged(containers({ name: 'main', image: 'app:2' }), { spec: { replicas: 7 } });
  const decidedWith = (tier, pointers) => {
    const manifest = manifestOf(web, { tier });
    return decided(manifest, annotated(writtenBy('kubectl-edit', liveOf(manifest), edit), { [IGNORE]: pointers }));
  };

  test.each([
    ['suggested', undefined, 2, 'app:1'],
    ['suggested', '/spec/replicas', 7, 'app:1'],
    ['suggested', '/spec/template/spec/containers/*/image', 2, 'app:2'],
    ['suggested', '/spec/replicas,/spec/template/spec/containers/0/image', 7, 'app:2'],
    ['mandatory', '/spec/replicas', 2, 'app:1'],
    ['mandatory', 'spec.replicas', 2, 'app:1'],
  ])('%s, ignoring %j: %i replicas of %s', (tier, pointers, replicas, image) => {
    const content = merged(containers({ image }), { spec: { replicas } });
    expect(decidedWith(tier, pointers)).toMatchObject({ action: 'update', desired: { content } });
  });

  test('a pointer that cannot be read leaves the whole object alone, and the reason names it', () => {
    expect(decidedWith('suggested', '/spec/paused,spec.replicas')).toMatchObject({
      action: 'leave',
      outcome: 'operator-owned',
      reason: expect.stringContaining('spec.replicas'),
    });
  });
});

test.each([
  ['an autoscaler', 'kube-controller-manager', undefined],
  ['a person', 'kubectl', 2],
])('after %s (%s) has scaled it, a restore sends replicas: %s', (_, manager, replicas) => {
  const manifest = manifestOf(web, { tier: 'mandatory', mode: 'exact' });
  const live = writtenBy(manager, liveOf(manifest), { spec: { replicas: 7 } }, { subresource: 'scale' });
  expect(decided(manifest, live).desired.content.spec.replicas).toBe(replicas);
});

describe('a patch', () => {
  const patch = (tier, data = { extra: 'ours' }) => manifestOf(configMap('settings', data), { tier, mode: 'patch' });
  const theirs = createdBy('kubeadm', settings);

  test.each(['mandatory', 'suggested'])('that is %s waits for its object', (tier) => {
    expect(decided(patch(tier), undefined).action).toBe('wait');
  });

  test.each([
    ['suggested', undefined, 'update'],
    ['suggested', 'no', 'update'],
    ['suggested', 'false', 'leave'],
    ['mandatory', 'false', 'update'],
  ])('%s, switch %j: %s, and no switch is set', (tier, text, action) => {
    expect(summaryOf(decided(patch(tier), switched(theirs, text, 5)))).toEqual({ action, switch: undefined });
  });

  test.each([
    [
      'fails on a field that',
      { extra: 'ours' },
      { action: 'refuse', reason: expect.stringMatching(/other.*\/data\/extra/) },
    ],
    ['goes beside the fields that', { more: 'ours' }, { action: 'update' }],
  ])('%s another bundle declares', (_, data, expected) => {
    const live = patchedByBundle('other', theirs, { data: { extra: 'theirs' } });
    expect(decided(patch('suggested', data), live)).toMatchObject(expected);
  });
});

describe('a Job that is gone', () => {
  const ttl = { ttlSecondsAfterFinished: 0 };
  test.each([
    ['with a TTL is not created again for the same content', ttl, 'app:1', 'skip'],
    ['with a TTL is created for new content', ttl, 'app:2', 'create'],
    ['without a TTL is created again', {}, 'app:1', 'create'],
  ])('%s', (_, spec, image, action) => {
    const before = manifestOf(job('setup', spec));
    const entry = entryOf(before, liveOf(before));
    expect(decided(manifestOf(job('setup', spec, { image })), undefined, { entry }).action).toBe(action);
  });
});

describe('--owner', () => {
  const reference = { apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: 'uid-of-owner' };
  const owner = { reference, namespace: 'shop' };
  const keep = { 'helm.sh/resource-policy': 'keep' };

  test.each([
    ['an object that could be pruned', true, manifestOf(settings), {}],
    ['a PVC that may be pruned', true, manifestOf(claim('data'), { prune: 'true' }), {}],
    ['any other PVC', false, manifestOf(claim('data')), {}],
    ['an object in another namespace', false, manifestOf(objectsIn('other').configMap('settings')), {}],
    ['the owner itself', false, manifestOf(configMap('owner')), {}],
    ['a patch', false, manifestOf(settings, { mode: 'patch' }), {}],
    ['a manifest with prune: "false"', false, manifestOf(settings, { prune: 'false' }), {}],
    ['an opted-out object', false, manifestOf(settings), { [SWITCH]: 'false' }],
    ['an object with ignored fields', false, manifestOf(settings), { [IGNORE]: '/data/key' }],
    ['an object marked prune: "false"', false, manifestOf(settings), { [PRUNE]: 'false' }],
    ['an object that Helm is to keep', false, manifestOf(settings), keep],
  ])('%s gets the reference: %s', (_, isOwned, manifest, annotations) => {
    const { marks } = decided(manifest, annotated(liveOf(manifest), annotations), { owner });
    expect(marks.owner).toEqual(isOwned ? reference : undefined);
  });

  test.each([
    ['a ConfigMap', true, settings],
    ['a ConfigMap that Helm is to keep', false, withMetadata(settings, { annotations: keep })],
    ['a Namespace', false, namespace('shop')],
  ])('%s is created with a cluster-scoped owner: %s', (_, isOwned, shipped) => {
    const { marks } = decided(manifestOf(shipped, { prune: 'true' }), undefined, {
      owner: { reference, namespace: '' },
    });
    expect(marks.owner).toEqual(isOwned ? reference : undefined);
  });
});

describe('API Priority and Fairness', () => {
  const LEVELS = {
    stock: { ...priorityLevel('workload-low'), spec: stock.current['PriorityLevelConfiguration/workload-low'] },
    'own spec': priorityLevel('workload-low'),
    'other name': priorityLevel('batch'),
  };
  const _ = undefined;
  const switchesAfter = ({ marks }, before = {}) => {
    const after = merged(before, marks.annotations);
    return { ours: after[SWITCH], servers: after[APF_SWITCH] };
  };

  test.each([
    ['stock', _, 'true'],
    ['own spec', 'true', 'false'],
    ['other name', 'true', _],
  ])("%s is created with our switch %s and the server's %s", (row, ours, servers) => {
    expect(switchesAfter(decided(manifestOf(LEVELS[row]), undefined))).toEqual({ ours, servers });
  });

  test.each([
    ['stock', 'suggested', _, 'true', 'update', _, 'true'],
    ['stock', 'suggested', _, 'false', 'leave', _, 'false'],
    ['stock', 'suggested', 'false', 'true', 'leave', 'false', 'false'],
    ['stock', 'suggested', 'true', 'false', 'update', _, 'true'],
    ['stock', 'mandatory', _, 'false', 'update', _, 'true'],
    ['own spec', 'suggested', _, 'true', 'update', 'true', 'false'],
    ['own spec', 'suggested', 'true', 'false', 'update', 'true', 'false'],
    ['own spec', 'suggested', _, 'false', 'leave', 'false', 'false'],
    ['own spec', 'suggested', 'false', 'true', 'leave', 'false', 'false'],
    ['own spec', 'mandatory', 'false', 'true', 'update', 'true', 'false'],
    ['other name', 'suggested', 'true', _, 'update', 'true', _],
    ['other name', 'suggested', 'false', _, 'leave', 'false', _],
    ['other name', 'suggested', 'true', 'false', 'leave', 'true', 'false'],
    ['other name', 'mandatory', 'false', _, 'update', 'true', _],
  ])(
    "%s, %s, ours %s, the server's %s: %s, then %s and %s",
    (row, tier, ourText, serversText, action, ours, servers) => {
      const manifest = manifestOf(LEVELS[row], { tier });
      const before = { [SWITCH]: ourText, [APF_SWITCH]: serversText };
      const decision = decided(manifest, withMetadata(liveOf(manifest, before), { generation: 2 }));
      expect({ action: decision.action, ...switchesAfter(decision, before) }).toEqual({ action, ours, servers });
    },
  );

  test.each([
    [APF_MANAGER, { action: 'leave', outcome: 'deferred' }],
    ['kubectl-edit', { action: 'update' }],
  ])('a stock object that %s has changed: %j', (manager, expected) => {
    const manifest = manifestOf(LEVELS.stock);
    const change = { spec: { limited: { nominalConcurrencyShares: 1 } } };
    const live = writtenBy(manager, liveOf(manifest, { [APF_SWITCH]: 'true' }), change);
    expect(decided(manifest, live)).toMatchObject(expected);
  });
});

describe('whatever else is so', () => {
  const maybe = (...values) => fc.constantFrom(undefined, ...values);
  const situations = (tier, switches) =>
    fc
      .record({
        shipped: fc.constantFrom(web, settings, claim('data'), priorityLevel('batch'), priorityLevel('workload-low')),
        mode: fc.constantFrom('default', 'exact', 'patch'),
        text: switches,
        ignore: maybe('/spec', 'spec'),
        generation: maybe(1, 2),
        editor: fc.constantFrom('kubectl-edit', 'helm', 'kube-ensure/other'),
        isOurs: fc.boolean(),
        isRecorded: fc.boolean(),
        adopt: fc.boolean(),
        isCompared: fc.boolean(),
      })
      .map(({ shipped, mode, text, ignore, generation, editor, isOurs, isRecorded, adopt, isCompared }) => {
        const manifest = manifestOf(shipped, { tier, mode });
        const created = isOurs ? liveOf(manifest) : createdBy('helm', shipped);
        const edited = annotated(writtenBy(editor, created, { spec: { added: 1 } }), { [IGNORE]: ignore });
        const entry = isRecorded ? entryOf(manifest, created) : undefined;
        const owner = { reference: { uid: 'uid-of-owner' }, namespace: '' };
        return {
          manifest,
          live: switched(edited, text, generation),
          entry,
          adopt,
          isCompared,
          owner,
        };
      });
  const always = (arbitrary, check) => fc.assert(fc.property(arbitrary, check), { seed: 1, numRuns: 300 });

  test('an opted-out suggested object is left alone, stays opted out, and gets no owner', () => {
    always(situations('suggested', fc.constantFrom(...FALSE)), (situation) => {
      const { action, marks } = decided(situation.manifest, situation.live, situation);
      const { annotations } = situation.live.metadata;
      const after = { action, owner: marks.owner, switch: merged(annotations, marks.annotations)[SWITCH] };
      expect(after).toEqual({ action: 'leave', owner: undefined, switch: annotations[SWITCH] });
    });
  });

  test('a mandatory object is restored to its manifest', () => {
    always(situations('mandatory', maybe(...TRUE, ...FALSE, 'no', '')), (situation) => {
      const { action, desired } = decided(situation.manifest, situation.live, situation);
      expect({ action, content: desired.content }).toEqual({ action: 'update', content: situation.manifest.body });
    });
  });
});
