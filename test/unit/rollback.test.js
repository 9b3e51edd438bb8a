import { lostInRollback, recordOfAnnotations } from '../../src/policy/rollback.ts';
import { IGNORE, objectsIn, SWITCH } from '../support/objects.js';
import { annotated, containers, entryOf, liveOf, manifestOf, writtenBy } from '../support/policy.js';

const manifest = manifestOf(objectsIn('shop').deployment('web'));

function lost(set, manager, cameBack, { isSeen = true, changesPods = true } = {}) {
  const before = annotated(liveOf(manifest), set);
  const entry = entryOf(manifest, liveOf(manifest));
  if (isSeen) Object.assign(entry, recordOfAnnotations(entry, before), { operatorOwned: set[SWITCH] === 'false' });
  const pods = changesPods && containers({ name: 'main', image: 'app:0' });
  const after = writtenBy(manager, before, { ...pods, metadata: { annotations: cameBack } });
  for (const write of after.metadata.managedFields) write.time = '2030-01-01T00:00:00Z';
  return lostInRollback(entry, after);
}

test.each([
  ['false', 'kubectl', 'true', 'false'],
  ['false', 'k3s', 'true', 'false'],
  ['false', 'kubectl.exe', 'merge', 'false'],
  ['false', 'headlamp', 'true', 'false'],
  ['merge', 'kubectl', 'true', 'merge'],
  ['merge', 'kubectl', 'false', undefined],
  ['true', 'kubectl', 'merge', undefined],
  ['false', 'kubectl-edit', 'true', undefined],
  ['false', 'kubectl-annotate', 'true', undefined],
  ['false', 'kube-ensure-undo', 'merge', undefined],
])('after %s, when %s writes an old pod spec and %s, the switch is set to %s', (set, manager, cameBack, expected) => {
  expect(lost({ [SWITCH]: set }, manager, { [SWITCH]: cameBack })?.[SWITCH]).toBe(expected);
});

test('a console that changes only the switch hands the Deployment back', () => {
  expect(lost({ [SWITCH]: 'false' }, 'headlamp', { [SWITCH]: 'true' }, { changesPods: false })).toBeUndefined();
});

test('what no pass has seen becomes false', () => {
  expect(lost({ [SWITCH]: 'merge' }, 'kubectl', { [SWITCH]: 'true' }, { isSeen: false })).toEqual({
    [SWITCH]: 'false',
  });
});

test('an ignore that a rollback has removed comes back', () => {
  expect(lost({ [IGNORE]: '/spec/template' }, 'kubectl', { [IGNORE]: null })).toEqual({ [IGNORE]: '/spec/template' });
});
