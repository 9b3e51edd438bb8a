import { mispredicted, outcomesOf } from '../support/outcomes.js';

const role = (namespace, outcome) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'Role',
  namespace,
  name: 'r',
  outcome,
});

test('objects that share a kind and a name are told apart', () => {
  expect(outcomesOf([role('a', 'failed')])).toEqual({ 'Role/r': 'failed' });
  const outcomes = outcomesOf([role('a', 'failed'), role('b', 'created')]);
  expect(outcomes).toEqual({
    'Role.rbac.authorization.k8s.io/a/r': 'failed',
    'Role.rbac.authorization.k8s.io/b/r': 'created',
  });
  expect(() => outcomes['Role/r']).toThrow('ambiguous');
});

test('a report that lists an object twice is refused', () => {
  expect(() => outcomesOf([role('a', 'created'), role('a', 'created')])).toThrow('twice');
});

test('a plan is compared object by object, in any order', () => {
  const [a, b] = [role('a', 'created'), role('b', 'created')];
  expect(mispredicted([a, b], [b, a])).toEqual([]);
  expect(mispredicted([a, b], [role('a', 'failed'), b])).toMatchObject([{ plan: a, once: { outcome: 'failed' } }]);
  expect(mispredicted([b], [a, b])).toMatchObject([{ plan: undefined, once: a }]);
});
