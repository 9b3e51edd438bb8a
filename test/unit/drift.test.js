// `none` costs no request, `unlikely` a dry run, and `likely` a write. Only a wrong `none` would miss a repair.
import { driftOf } from '../../src/policy/fields/drift.ts';
import { IGNORE, objectsIn, priorityLevel, withMetadata } from '../support/objects.js';
import {
  annotated,
  appliedBy,
  containers,
  createdBy,
  decided as decidedOn,
  entryOf,
  labelled,
  liveOf,
  MANAGER,
  manifestOf,
  merged,
  writtenBy,
} from '../support/policy.js';

const { deployment, secret } = objectsIn('shop');
const web = withMetadata(deployment('web', { replicas: 2 }), { labels: { team: 'a' } });
const image = (image) => containers({ name: 'main', image });
const paused = { spec: { paused: true } };
const by = (manager, patch, options) => (live) => writtenBy(manager, live, patch, options);
const decided = (manifest, live, entry) => decidedOn(manifest, live, { entry });

describe('since the inventory recorded an object', () => {
  test.each([
    ['nothing has happened', 'default', 'none', (live) => live],
    [
      'its status has changed',
      'exact',
      'none',
      by('controller', { status: { replicas: 1 } }, { subresource: 'status' }),
    ],
    ['somebody has added a label', 'exact', 'none', (live) => labelled(live, { added: '1' })],
    ['a controller has added a field', 'default', 'none', by('controller', paused)],
    ['a controller has added a field', 'exact', 'likely', by('controller', paused)],
    ['a person has added a field', 'default', 'likely', by('kubectl-edit', paused)],
    ['a person has changed a declared field', 'default', 'likely', by('kubectl-edit', image('app:2'))],
    ['a controller has changed a declared field', 'default', 'likely', by('controller', image('app:2'))],
    ['a declared field is gone', 'default', 'likely', by('kubectl-edit', image(null))],
    ['a declared label has changed', 'default', 'likely', (live) => labelled(live, { team: 'b' })],
    ['it was created anew with the same content', 'default', 'unlikely', (live) => withMetadata(live, { uid: 'new' })],
  ])('%s, in %s mode: %s', (_, mode, drift, change) => {
    const manifest = manifestOf(web, { mode });
    const live = liveOf(manifest);
    expect(decided(manifest, change(live), entryOf(manifest, live)).drift).toBe(drift);
  });

  test.each([
    ['an autoscaler', (live) => live, by('keda', { spec: { replicas: 7 } }), by('keda', { spec: { replicas: 8 } })],
    [
      'an ignored field',
      (live) => annotated(live, { [IGNORE]: '/spec/replicas' }),
      by('kubectl-edit', { spec: { replicas: 7 } }),
      by('kubectl-edit', { spec: { replicas: 8 } }),
    ],
  ])('%s has moved on: none', (_, prepare, first, second) => {
    const manifest = manifestOf(web);
    const live = first(prepare(liveOf(manifest)));
    expect(decided(manifest, second(live), entryOf(manifest, live)).drift).toBe('none');
  });

  test.each([
    ['a value', web, merged(web, image('app:2'))],
    ['a field less', merged(web, paused), web],
    ["a Secret's value", secret('login', { password: 'old' }), secret('login', { password: 'new' })],
  ])('the manifest has changed by %s: likely', (_, before, after) => {
    const live = liveOf(manifestOf(before));
    expect(decided(manifestOf(after), live, entryOf(manifestOf(before), live)).drift).toBe('likely');
  });
});

describe('driftOf', () => {
  const manifest = manifestOf(web);
  const ours = liveOf(manifest);
  const admitted = appliedBy(MANAGER, ours, image('mirror/app:1'));
  const UNKNOWN = { isConfirmed: false, isSameManifest: false, isStock: false };

  test.each([
    ['a match that nothing confirms', 'unlikely', ours, {}],
    ['a confirmed match', 'none', ours, { isConfirmed: true }],
    ['a match that we never applied', 'likely', withMetadata(createdBy('helm', web), { generation: 1 }), {}],
    ['a confirmed value from admission', 'none', admitted, { isConfirmed: true, isSameManifest: true }],
    ['a value that we wrote from this manifest', 'unlikely', admitted, { isSameManifest: true }],
    ['a value that we wrote from another manifest', 'likely', admitted, {}],
    ["somebody's value in a declared field", 'likely', writtenBy('helm', ours, image('app:2')), { isConfirmed: true }],
    ["somebody's value in a declared label", 'likely', labelled(ours, { team: 'b' }), { isConfirmed: true }],
  ])('%s: %s', (_, drift, live, known) => {
    expect(driftOf(decided(manifest, live), { ...UNKNOWN, ...known })).toBe(drift);
  });

  test.each([
    ["only the server's defaults", 'none', { lendablePercent: 0 }],
    ['another value', 'likely', { nominalConcurrencyShares: 1 }],
  ])('a stock APF object with %s needs no record: %s', (_, drift, limited) => {
    const live = createdBy('server', priorityLevel('batch', limited));
    const target = decided(manifestOf(priorityLevel('batch'), { tier: 'mandatory' }), live);
    expect(driftOf(target, { ...UNKNOWN, isStock: true })).toBe(drift);
  });
});
