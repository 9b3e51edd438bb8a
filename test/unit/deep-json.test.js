import { membersOf } from '../../src/policy/fields/field-set.ts';
import { isEqual, parseJson, stringifyJson, TOO_DEEP } from '../../src/util/json.ts';

const MANIFEST_LIMIT = 500;
const SERVER_LIMIT = 10_000;
const nested = (open, close, depth, leaf) => open.repeat(depth) + leaf + close.repeat(depth);

describe.each([
  ['objects', '{"a":', '}'],
  ['lists', '[', ']'],
])('nested %s', (_, open, close) => {
  test.each(['1', '9007199254740993'])(
    'as deep as a manifest may be are read exactly in a list response, down to %s',
    (leaf) => {
      const text = `{"items":[${nested(open, close, MANIFEST_LIMIT, leaf)}]}`;
      expect(stringifyJson(parseJson(text))).toBe(text);
    },
  );

  test('as deep as the server allows are cut off with a mark, and what is beside them is read', () => {
    const text = `{"deep":${nested(open, close, SERVER_LIMIT, '1')},"size":9007199254740993}`;
    const value = parseJson(text);
    expect(value.size).toBe(9007199254740993n);
    expect(stringifyJson(value)).toContain(TOO_DEEP);
    expect(isEqual(value, parseJson(text))).toBe(true);
  });
});

test('managedFields that are too deep stay a valid field set, which can be written back', () => {
  const fields = parseJson(nested('{"f:a":', '}', SERVER_LIMIT, '{}'));
  expect(stringifyJson(fields)).not.toContain(TOO_DEEP);
  expect(membersOf(fields)).toHaveLength(1);
  expect(membersOf(fields)[0].length).toBeGreaterThan(MANIFEST_LIMIT);
});
