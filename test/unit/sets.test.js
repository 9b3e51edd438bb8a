import fc from 'fast-check';
import { withOthersItems } from '../../src/policy/fields/sets.ts';
import { parseManagedFields } from '../../src/policy/fields/ownership.ts';
import { objectsIn } from '../support/objects.js';
import { appliedBy, BUNDLE, createdBy, MANAGER, writtenBy } from '../support/policy.js';

const { make } = objectsIn('shop');
// These items have no `name`, so the list is one value to the server.
const storageClass = (mountOptions) => make('storage.k8s.io/v1', 'StorageClass', 'fast', { mountOptions });

/** One pass: the object as the apply leaves it, and the entry afterwards. */
function pass({ live, entry }, declared, mode) {
  const ownership = parseManagedFields(live, BUNDLE, { tier: 'suggested', mode });
  const { content, sets } = withOthersItems(storageClass(declared), { live, ownership, entry });
  return { live: appliedBy(MANAGER, live, content), entry: { manifest: String(declared), sets } };
}

const setBy = (manager, state, mountOptions) => ({ ...state, live: writtenBy(manager, state.live, { mountOptions }) });

test.each([
  ['default', 'a controller appends', 'csi-operator', ['a', 'x'], ['x', 'b']],
  ['default', 'a controller replaces ours', 'csi-operator', ['x'], ['b']],
  ['default', 'a person appends', 'kubectl-edit', ['a', 'x'], ['b']],
  ['default', 'an installer appends', 'helm', ['a', 'x'], ['b']],
  ['exact', 'a controller appends', 'csi-operator', ['a', 'x'], ['b']],
  ['patch', 'a person appends', 'kubectl-edit', ['a', 'x'], ['x', 'b']],
  ['patch', 'a person replaces ours', 'kubectl-edit', ['x'], ['x', 'b']],
])('in %s mode, when %s, and the next release has another item', (mode, _, manager, edited, expected) => {
  const installed = pass({ live: createdBy('kubectl-create', storageClass()) }, ['a'], mode);
  expect(pass(setBy(manager, installed, edited), ['b'], mode).live.mountOptions).toEqual(expected);
});

test('through any releases and edits, a patch has its items in the list, and takes out nobody else’s', () => {
  const some = (prefix) =>
    fc.subarray(
      ['1', '2', '3'].map((suffix) => prefix + suffix),
      { minLength: 1 },
    );
  const steps = fc.array(fc.record({ ours: some('ours'), theirs: some('theirs'), isEdited: fc.boolean() }), {
    minLength: 1,
  });
  const holds = (plays) => {
    let theirs = ['first'];
    let state = { live: createdBy('kubectl-create', storageClass(theirs)) };
    for (const play of plays) {
      const kept = state.live.mountOptions.filter((item) => !theirs.includes(item));
      if (play.isEdited) state = setBy('kubectl-edit', state, [...kept, ...(theirs = play.theirs)]);
      state = pass(state, play.ours, 'patch');
      expect(state.live.mountOptions.toSorted()).toEqual([...theirs, ...play.ours].sort());
      expect(pass(state, play.ours, 'patch')).toEqual(state);
    }
  };
  fc.assert(fc.property(steps, holds), { seed: 23, numRuns: 200 });
});
