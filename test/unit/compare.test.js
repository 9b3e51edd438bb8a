// The expected values are those of docs/reference/merge.md.
import { baseIdFor, findBase } from '../../src/policy/compare/base.ts';
import { compare, lacksChanges } from '../../src/policy/compare/compare.ts';
import { observedOf } from '../../src/policy/compare/observed.ts';
import { digestsOf } from '../../src/policy/compare/secret.ts';
import { serverValuesOf } from '../../src/policy/compare/server-values.ts';
import { parseManagedFields } from '../../src/policy/fields/ownership.ts';
import { BASE, CONFLICTS, IGNORE, objectsIn, SWITCH } from '../support/objects.js';
import { annotated, BUNDLE, containers, createdBy, entryOf, labelled, liveOf } from '../support/policy.js';
import { MANAGER, manifestOf, merged, writtenBy } from '../support/policy.js';

const { configMap, deployment, secret } = objectsIn('shop');
const MAIN = '/spec/template/spec/containers/0';
const main = (fields) => containers({ name: 'main', ...fields });
const pod = (spec) => ({ spec: { template: { spec } } });
const by = (manager, patch, options) => (live) => writtenBy(manager, live, patch, options);
const edit = (patch) => by('kubectl-edit', patch);
/** As the server and admission write: no manager changes. */
const silently = (patch) => (live) => merged(live, patch);

/** `first` is installed, and the server adds `stored`. Then come the changes, and `next` is compared. */
async function compared(
  first,
  next,
  { stored = {}, changes = [], entry: recorded, others = [], isStored = true } = {},
) {
  const [base, release] = [first, next].map((object) => manifestOf(object));
  const digests = first.kind === 'Secret' && { [`${BASE}-digests`]: digestsOf(base.body, 'key', []) };
  const installed = merged(liveOf(base, { [SWITCH]: 'merge', [BASE]: base.fingerprint, ...digests }), stored);
  const serverValues = serverValuesOf(base.body, installed, parseManagedFields(installed, BUNDLE, base));
  const entry = { ...entryOf(base, installed), serverValues, ...recorded };
  const live = changes.reduce((object, change) => change(object), installed);
  const observed = observedOf(live, release, { bundleName: BUNDLE, entry, digestKey: 'key' });
  const find = async (id) => [base, ...others].find(({ fingerprint }) => isStored && fingerprint === id);
  const comparison = compare({ ...observed, base: await findBase(observed, release, find) }, release);
  return { ...comparison, conflicts: Object.keys(comparison.conflicts), baseId: base.fingerprint };
}

describe('what is an edit', () => {
  const web = merged(
    deployment('web', { revisionHistoryLimit: 0 }),
    main({ stdin: false, resources: { limits: { cpu: 0.5 } } }),
  );
  const admitted = { key: 'admitted' };
  const stored = merged(
    merged({ spec: { replicas: 1, progressDeadlineSeconds: 600 } }, pod({ tolerations: [admitted] })),
    main({ image: 'app@sha256:1', resources: { limits: { cpu: '500m' } }, imagePullPolicy: 'Always' }),
  );
  const copiedBy = (manager) => (live) => {
    const copy = createdBy(manager, { ...live, metadata: { ...live.metadata, managedFields: undefined } });
    return { ...copy, metadata: { ...copy.metadata, uid: 'another' } };
  };

  test.each([
    ['defaults, spellings and admission', [], []],
    ['a changed value', [edit(main({ image: 'mine' }))], [`${MAIN}/image`]],
    [
      'a declared 0 that is set to the default',
      [edit({ spec: { revisionHistoryLimit: 10 } })],
      ['/spec/revisionHistoryLimit'],
    ],
    ['a changed default', [edit({ spec: { progressDeadlineSeconds: 5 } })], ['/spec/progressDeadlineSeconds']],
    ['a removed false', [edit(main({ stdin: null }))], [`${MAIN}/stdin`]],
    ['a false that the server leaves out', [silently(main({ stdin: null }))], []],
    ['a tag that admission pins anew', [silently(main({ image: 'app@sha256:2' }))], []],
    ["a controller's addition", [by('sidecars', { spec: { minReadySeconds: 3 } })], []],
    ["a controller's change", [by('sidecars', main({ image: 'theirs' }))], [`${MAIN}/image`]],
    ['scaling with no replicas declared', [silently({ spec: { replicas: 7 } })], []],
    ['a copy from a backup', [copiedBy('velero')], []],
    ['an addition in such a copy', [edit({ spec: { paused: true } }), copiedBy('velero')], ['/spec/paused']],
    ['lost managers', [silently({ metadata: { managedFields: null } })], []],
  ])('%s', async (_, changes, edits) => {
    expect((await compared(web, web, { stored, changes })).edits).toEqual(edits);
  });

  test("admission's item is not merged along with the operator's", async () => {
    const changes = [edit(pod({ tolerations: [admitted, { key: 'mine' }] }))];
    const { merged: content } = await compared(web, merged(web, main({ image: 'app:2' })), { stored, changes });
    expect(content.spec.template.spec).toMatchObject({
      tolerations: [{ key: 'mine' }],
      containers: [{ image: 'app:2' }],
    });
  });

  test.each([
    [
      'replicas that somebody has scaled',
      { spec: { replicas: 2 } },
      [silently({ spec: { replicas: 7 } })],
      ['/spec/replicas'],
    ],
    ['replicas that nobody has', { spec: { replicas: 2 } }, [], []],
    ['a default', { spec: { progressDeadlineSeconds: 5 } }, [], []],
    [
      "a controller's addition",
      { spec: { minReadySeconds: 5 } },
      [by('x', { spec: { minReadySeconds: 3 } })],
      ['/spec/minReadySeconds'],
    ],
    ['a pinned image', main({ image: 'app:2' }), [silently(main({ image: 'app@sha256:2' }))], []],
    [
      'a quantity in other words',
      main({ resources: { limits: { cpu: '500m' } } }),
      [edit(main({ resources: { limits: { cpu: '2' } } }))],
      [],
    ],
  ])('a release sets %s', async (_, change, changes, conflicts) => {
    expect((await compared(web, merged(web, change), { stored, changes })).conflicts).toEqual(conflicts);
  });

  test.each([
    ['the inventory names it', { edits: ['/data/text'] }, ['/data/text']],
    ['the inventory is behind', { manifest: 'earlier' }, ['/data/text']],
    ['the inventory knows of no edit', {}, []],
  ])('a text that we alone manage, if %s', async (_, entry, edits) => {
    const settings = configMap('a', { text: 'one\n' });
    const changes = [silently({ data: { text: 'one\nmine\n' } })];
    expect((await compared(settings, settings, { changes, entry })).edits).toEqual(edits);
  });
});

describe('the base of a value', () => {
  const text = (first, last) => configMap('a', { text: `${first}\nbetween\n${last}\n` });
  const mine = edit({ data: { text: text('mine', 'z').data.text } });
  const v1 = manifestOf(text('a', 'z'));
  const withheld = [{ field: '/data/text', base: v1.fingerprint, conflict: '/data/text' }];
  const inConflict = (live) => annotated(live, { [CONFLICTS]: '/data/text' });

  test('stays behind in a conflict', async () => {
    const comparison = await compared(text('a', 'z'), text('theirs', 'y'), { changes: [mine] });
    expect(comparison).toMatchObject({ conflicts: ['/data/text'], newConflicts: ['/data/text'], withheld });
    expect(lacksChanges(comparison)).toBe(true);
  });

  test.each([
    ['a release takes the line back', [inConflict], text('a', 'y'), 'mine\nbetween\ny\n', []],
    ['a release keeps it', [inConflict], text('theirs', 'x'), 'mine\nbetween\nz\n', withheld],
    ['the operator has declined it', [], text('theirs', 'y'), 'mine\nbetween\nz\n', []],
  ])('when %s', async (_, more, next, result, after) => {
    const known = { changes: [mine, ...more], entry: { withheld }, others: [v1] };
    const comparison = await compared(text('theirs', 'y'), next, known);
    expect(comparison).toMatchObject({ merged: { data: { text: result } }, withheld: after, newConflicts: [] });
  });

  test.each([
    ['unedited', []],
    ['edited', [edit({ data: { key: 'mine' } })]],
  ])('stays behind in an ignored field that is %s', async (_, edits) => {
    const changes = [...edits, (live) => annotated(live, { [IGNORE]: '/data/key' })];
    const comparison = await compared(configMap('a', { key: '1' }), configMap('a', { key: '2' }), { changes });
    expect(comparison).toMatchObject({
      edits: [],
      conflicts: [],
      withheld: [{ field: '/data/key', base: comparison.baseId }],
    });
  });

  test('is unknown, so each difference is a conflict and stays', async () => {
    const changes = [edit({ data: { b: 'mine' } })];
    const [first, next] = [
      { a: '1', b: '1', c: '1' },
      { a: '2', b: '1', c: '1' },
    ].map((data) => configMap('a', data));
    const comparison = await compared(first, next, { changes, isStored: false });
    expect(comparison).toMatchObject({ isBaseKnown: false, conflicts: ['/data/a', '/data/b'] });
    expect(comparison.merged.data).toEqual({ a: '1', b: 'mine', c: '1' });
  });
});

test.each([
  ['the operator', '1', 'mine', 'mine', []],
  ['the release', '2', undefined, '2', []],
  ['both', '2', 'mine', 'mine', ['/data/key']],
  ['both alike', '2', '2', '2', []],
])("a Secret's key that %s changed", async (_, shipped, edited, value, conflicts) => {
  const changes = edited ? [edit({ data: { key: btoa(edited) } })] : [];
  const comparison = await compared(secret('a', { key: '1' }), secret('a', { key: shipped }), { changes });
  expect(comparison).toMatchObject({ merged: { data: { key: btoa(value) } }, conflicts });
});

describe('which manifest is the base', () => {
  const release = manifestOf(configMap('a'));
  const strangers = createdBy('helm', configMap('a'));
  const rivals = labelled(strangers, { 'bundle.kube-ensure.io/old': 'suggested' });
  const ours = writtenBy(MANAGER, liveOf(release), { metadata: { annotations: { [BASE]: 'annotated' } } });
  const entry = { uid: ours.metadata.uid, manifest: 'recorded' };

  test.each([
    ['the first that meets an object', strangers, {}, release.fingerprint],
    ['the one that our annotation names', ours, { entry }, 'annotated'],
    [
      "the entry's, if a rollback has put an old annotation back",
      annotated(ours, { [BASE]: 'old' }),
      { entry },
      'recorded',
    ],
    ["the annotation's, with no inventory", annotated(ours, { [BASE]: 'old' }), {}, 'old'],
    ["the other bundle's, on adoption", rivals, { otherBundles: [{ name: 'old', base: 'theirs' }] }, 'theirs'],
    ['none, if that cannot be read', rivals, {}, undefined],
    ['none, if we have had it and nothing says', liveOf(release), {}, undefined],
  ])('%s', (_, live, known, id) => expect(baseIdFor({ live, bundleName: BUNDLE, ...known }, release)).toBe(id));
});
