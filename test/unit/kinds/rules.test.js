import fc from 'fast-check';
import { mergeField, testLaws } from '../../support/merging.js';

/** `pods,nodes:get,list` is a rule, and `secrets:get:a` one with a name. */
const rules = (text) =>
  text.split(' ').map((rule) => {
    const [resources, verbs, resourceNames] = rule.split(':').map((list) => list.split(','));
    return { apiGroups: [''], resources, verbs, ...(resourceNames && { resourceNames }) };
  });

test.each([
  ['two additions to a rule', 'a:get', 'a,mine:get', 'a,new:get', 'a,new,mine:get'],
  ['a new resource does not get a new verb', 'a:get', 'a,mine:get', 'a:get,delete', 'a:get,delete mine:get'],
  [
    'a removed verb stays removed when its rule is split',
    'a,b:get,delete',
    'a,b:get',
    'a:get,delete b:get,delete,list',
    'a:get b:get,list',
  ],
  ['an addition outlasts its rule', 'a:get b:get', 'a,mine:get b:get', 'b:get', 'mine:get b:get'],
  ['both add one permission', 'a:get', 'a:get b:get', 'a,b:get', 'a,b:get b:get'],
  ['a narrowed rule stays narrow', 's:get', 's:get:x', 's:get t:get', 's:get:x t:get'],
  ['and goes when the release revokes it', 's:* t:get', 's:get t:get', 't:get', 't:get'],
  ['a wildcard that undoes a removal', 'a:get,delete', 'a:get', 'a:* b:get', 'a:get b:get', ''],
])('%s', (_title, ...rest) => {
  const [base, ours, theirs, value] = rest.slice(0, 4).map(rules);
  expect(mergeField('rules', [base, ours, theirs])).toEqual({ value, conflicts: rest.slice(4) });
});

test('a URL under a prefix that the operator removed is a conflict', () => {
  const urls = (...nonResourceURLs) => [{ nonResourceURLs, verbs: ['get'] }];
  expect(mergeField('rules', [urls('/a', '/logs/x'), urls('/a'), urls('/a', '/logs/*')])).toEqual({
    value: urls('/a'),
    conflicts: [''],
  });
});

test("a large operator's role is merged, and one beyond the limit is a conflict", () => {
  const role = (count) => Array.from({ length: count }, (_, n) => rules(`a${n},b${n},c${n}:a,b,c,d,e,f,g`)[0]);
  const merge = (base) => mergeField('rules', [base, [...base, ...rules('mine:get')], base.slice(1)]);
  expect(merge(role(120))).toEqual({ value: [...role(120).slice(1), ...rules('mine:get')], conflicts: [] });
  expect(merge(role(1000)).conflicts).toEqual(['']);
});

const REQUESTS = ['a', 'b', 'c', 'other'].flatMap((resource) =>
  ['get', 'list', 'other'].flatMap((verb) => ['x', 'y', 'other'].map((name) => ({ resource, verb, name }))),
);
const allows = (list = [], { resource, verb, name }) =>
  list.some(
    ({ resources, verbs, resourceNames = [name] }) =>
      resources.some((it) => [resource, '*'].includes(it)) &&
      verbs.some((it) => [verb, '*'].includes(it)) &&
      resourceNames.includes(name),
  );
const some = (...values) => fc.subarray(values, { minLength: 1, maxLength: 2 });
const rule = fc.record(
  {
    apiGroups: fc.constant(['']),
    resources: some('a', 'b', 'c', '*'),
    verbs: some('get', 'list', '*'),
    resourceNames: some('x', 'y'),
  },
  { requiredKeys: ['apiGroups', 'resources', 'verbs'], noNullPrototype: true },
);
const change = fc.tuple(fc.nat(3), fc.nat(1), fc.array(rule, { maxLength: 1 }));

testLaws(
  'rules',
  fc
    .tuple(fc.array(rule, { minLength: 2, maxLength: 4 }), change, change)
    .map(([base, ...changes]) => [base, ...changes.map(([at, count, added]) => base.toSpliced(at, count, ...added))]),
  ({ base, ours, theirs, value, conflicts, again }) => {
    const wrong = REQUESTS.filter((request) => {
      const [old, mine, wanted, merged, twice] = [base, ours, theirs, value, again].map((list) =>
        allows(list, request),
      );
      const right = old === mine ? wanted : mine;
      // A wildcard cannot leave one request out, so the operator's own may keep what the release revokes.
      if (merged) return !twice || !(right || mine);
      return twice || (right && conflicts.length === 0);
    });
    expect(wrong).toEqual([]);
  },
  { numRuns: 500 },
);
