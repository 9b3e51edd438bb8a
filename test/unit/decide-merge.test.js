// The expected values are those of docs/reference/merge.md.
import { decidePrune } from '../../src/policy/prune/prune.ts';
import { BASE, CONFLICTS, objectsIn, SWITCH } from '../support/objects.js';
import { annotated, BUNDLE, createdBy, decided, entryOf, liveOf, manifestOf, writtenBy } from '../support/policy.js';

const { configMap } = objectsIn('a');
const MERGE = { 'autoupdate-spec': 'merge' };
const old = manifestOf(configMap('a', { key: '1' }));
const setBy = {
  us: (text) => liveOf(old, { [SWITCH]: text }),
  'the operator': (text) => annotated(liveOf(old, { [SWITCH]: 'other' }), { [SWITCH]: text }),
};

test.each([
  [{}, 'merge', 'the operator', 'merge', 'merge'],
  [{}, 'Merge', 'the operator', 'merge', 'Merge'],
  [{}, 'merge', 'us', 'merge', 'merge'],
  [{ 'autoupdate-spec': 'true' }, 'merge', 'us', 'merge', 'merge'],
  [{ tier: 'mandatory' }, 'merge', 'the operator', 'update', 'true'],
  [MERGE, 'true', 'us', 'merge', 'merge'],
  [MERGE, 'true', 'the operator', 'update', 'true'],
  [MERGE, 'false', 'us', 'leave', 'false'],
  [MERGE, 'false', 'the operator', 'leave', 'false'],
])('shipped with %j, and set to %s by %s: %s, and the switch is %s', (directions, text, setter, action, becomes) => {
  const live = writtenBy('kubectl-edit', setBy[setter](text), { data: { mine: 'x' } });
  const manifest = manifestOf(configMap('a', { key: '2' }), directions);
  const decision = decided(manifest, live, { entry: entryOf(old, liveOf(old)), base: old, isCompared: true });
  const { [SWITCH]: switched, [BASE]: base } = decision.marks.annotations;
  expect({ action: decision.action, switched, base }).toEqual({
    action,
    switched: becomes,
    base: action === 'leave' || directions.tier ? undefined : manifest.fingerprint,
  });
});

test('an adopted object is restored first, and merges from then on', () => {
  const live = createdBy('helm', configMap('a', { key: 'other' }));
  const decision = decided(manifestOf(configMap('a'), MERGE), live, { adopt: true });
  expect(decision).toMatchObject({ action: 'update', marks: { annotations: { [SWITCH]: 'merge' } } });
});

test('an opt-out keeps the base and the conflicts', () => {
  const live = liveOf(old, { [SWITCH]: 'false', [BASE]: 'older', [CONFLICTS]: '/data/key' });
  const decision = decided(old, live);
  expect(decision.marks.annotations).toEqual({ [SWITCH]: 'false' });
});

test('what merges gets no owner, as the garbage collector would take its edits along', () => {
  const owner = { namespace: 'a', reference: { apiVersion: 'v1', kind: 'Pod', name: 'p', uid: 'p' } };
  const ownerOf = (manifest, live) => decided(manifest, live, { owner }).marks.owner;
  expect(ownerOf(old, undefined)).toBe(owner.reference);
  expect(ownerOf(manifestOf(configMap('a'), MERGE), undefined)).toBeUndefined();
  expect(ownerOf(old, setBy['the operator']('merge'))).toBeUndefined();
});

test.each([
  ['no edit', {}, 'delete'],
  ['a changed field', { data: { key: 'mine' } }, 'orphan'],
  ['an added one', { data: { added: 'mine' } }, 'orphan'],
  ['a removed one', { data: { key: null } }, 'orphan'],
])('dropped with %s', (_, edit, action) => {
  const live = setBy['the operator']('merge');
  expect(decidePrune(entryOf(old, live), writtenBy('kubectl-edit', live, edit), BUNDLE).action).toBe(action);
});

test.each([{ tier: 'mandatory' }, { mode: 'patch' }])('a manifest with %j cannot ship merge', (directions) => {
  expect(() => manifestOf(configMap('a'), { ...MERGE, ...directions })).toThrow('cannot be created with merge');
});
