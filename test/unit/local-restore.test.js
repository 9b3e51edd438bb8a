import { caughtUp } from '../../src/policy/merge/caught-up.ts';
import { restoreLocally } from '../../src/policy/predict/local-restore.ts';
import { surveyOwnership } from '../../src/policy/fields/ownership.ts';
import { object } from '../support/objects.js';

describe('restoreLocally', () => {
  const pod = (spec, managedFields) => object('v1', 'Pod', 'a', { spec, metadata: { managedFields } });
  const holding = (manager, operation, ...fields) => ({
    ...{ manager, operation },
    fieldsV1: { 'f:spec': Object.fromEntries(fields.map((field) => [`f:${field}`, {}])) },
  });
  const ours = (...fields) => holding('kube-ensure/b', 'Apply', ...fields);
  const edited = (...fields) => holding('kubectl-edit', 'Update', ...fields);
  const restored = (live, followed, declared = followed) =>
    restoreLocally({
      ...{ live, followed: pod(followed), declared: pod(declared) },
      ownership: surveyOwnership(live, 'b', { tier: 'suggested', mode: 'default' }),
    }).spec;

  test("admission's value stays until a release changes the field", () => {
    const live = pod({ hostname: 'admitted', subdomain: 'added' }, [ours('hostname')]);
    expect(restored(live, { hostname: 'a' })).toEqual(live.spec);
    expect(restored(live, { hostname: 'a' }, { hostname: 'b' })).toEqual({ hostname: 'b', subdomain: 'added' });
  });

  test("a person's additions go, and a controller's stay", () => {
    const live = pod({ hostname: 'a', subdomain: 'b' }, [edited('hostname'), holding('other', 'Update', 'subdomain')]);
    expect(restored(live, {})).toEqual({ subdomain: 'b' });
  });

  test('a field that the release drops goes', () =>
    expect(restored(pod({ hostname: 'a' }, [ours('hostname')]), { hostname: 'a' }, {})).toEqual({}));

  test('a false comes back only where the server stores it', () =>
    expect(restored(pod({}, [ours('hostname')]), { hostPID: false, automountServiceAccountToken: false })).toEqual({
      automountServiceAccountToken: false,
    }));

  test('text in a list is neither a quantity nor left out', () =>
    expect(restored(pod({ words: ['x', '1'] }, [edited('words')]), { words: ['', '1.0'] })).toEqual({
      words: ['', '1.0'],
    }));
});

describe('caughtUp', () => {
  test('takes the fields and items that the object has, and no others', () =>
    expect(
      caughtUp({ a: 1, b: 1, c: 1, list: [1] }, { a: 2, b: 3, list: [1, 2] }, { a: 2, b: 2, list: [0, 1, 2] }, []),
    ).toEqual({ a: 2, b: 1, list: [1, 2] }));

  test('takes the shared hunks of a text in conflict', () =>
    expect(caughtUp('a\nb\nc\n', 'new\nb\nmine\n', 'new\nb\ntheirs\n', [])).toBe('new\nb\nc\n'));
});
