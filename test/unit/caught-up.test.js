import { caughtUp } from '../../src/policy/merge/caught-up.ts';

describe('caughtUp', () => {
  test('takes the fields and items that the object has, and no others', () =>
    expect(
      caughtUp({ a: 1, b: 1, c: 1, list: [1] }, { a: 2, b: 3, list: [1, 2] }, { a: 2, b: 2, list: [0, 1, 2] }, []),
    ).toEqual({ a: 2, b: 1, list: [1, 2] }));

  test('takes the shared hunks of a text in conflict', () =>
    expect(caughtUp('a\nb\nc\n', 'new\nb\nmine\n', 'new\nb\ntheirs\n', [])).toBe('new\nb\nc\n'));
});
