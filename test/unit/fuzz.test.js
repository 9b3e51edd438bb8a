import fc from 'fast-check';
import { parseDuration } from '../../src/model/duration.ts';
import { InputError } from '../../src/model/errors.ts';
import { parseJson, stringifyJson } from '../../src/util/json.ts';
import { formatPointer, parsePointer } from '../../src/util/pointer.ts';
import { mutate } from '../support/mutate.js';
import { range } from '../support/objects.js';
import { seededRandom } from '../support/random.js';

test.each([
  ['90s', 90_000],
  ['1m30s', 90_000],
  ['500ms', 500],
  ['1.5h', 5_400_000],
  ['.5s', 500],
  ['0', 0],
  ['2000us', 2],
])('%s is %i ms', (text, ms) => expect(parseDuration(text)).toBe(ms));

test.each([
  ['30', '30s?'],
  ['5min', '5m?'],
  ['2 hours', '2h?'],
  ['1d', '24h?'],
  ['10S', '10s?'],
  ['-1s', 'like 90s'],
  ['', 'like 90s'],
  ['9999h', 'too long'],
])('%j is refused with %s', (text, hint) => expect(() => parseDuration(text)).toThrow(hint));

test('a mutated duration is read as Go reads it, or cleanly refused', () => {
  const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
  function expected(text) {
    if (text === '0') return 0;
    if (!/^((\d+\.?\d*|\.\d+)(ms|s|m|h))+$/.test(text)) return 'refused';
    const total = text
      .match(/[\d.]+[a-z]+/g)
      .reduce((sum, term) => sum + parseFloat(term) * UNITS[/[a-z]+/.exec(term)], 0);
    return total < 2 ** 31 ? total : 'refused';
  }
  const random = seededRandom(1);
  const values = new Set();
  for (const text of range(5000).map(() => mutate(random, random.pick(['1m30s', '500ms', '1.5h'])))) {
    let value;
    try {
      value = parseDuration(text);
    } catch (error) {
      value = error instanceof InputError ? 'refused' : error;
    }
    expect({ text, value }).toEqual({ text, value: expected(text) });
    values.add(value);
  }
  expect(values).toContain('refused');
  expect(values.size).toBeGreaterThan(20);
});

test('a mutated pointer is refused, or is written back as it was', () => {
  const random = seededRandom(1);
  for (const text of range(5000).map(() => mutate(random, random.pick(['/spec/replicas', '/a~1b/*/~0c'])))) {
    const tokens = parsePointer(text);
    expect(tokens ? formatPointer(tokens) : /^[^/]|^$|~([^01]|$)/.test(text)).toBe(tokens ? text : true);
  }
});

test('JSON keeps every 64-bit integer, and leaves digits in strings alone', () => {
  const property = fc.property(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.string(), (integer, text) => {
    const json = `{"n":[${integer}],"s":${JSON.stringify(`${text}":${integer}`)}}`;
    expect(stringifyJson(parseJson(json))).toBe(json);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
