import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { loadBundle } from '../../src/bundle/load.ts';
import { parsePlainYaml } from '../../src/bundle/plain-yaml.ts';
import { parseYaml } from '../../src/bundle/yaml.ts';
import { parseDuration } from '../../src/model/duration.ts';
import { InputError } from '../../src/model/errors.ts';
import { parseJson, stringifyJson } from '../../src/util/json.ts';
import { formatPointer, parsePointer } from '../../src/util/pointer.ts';
import { mutate } from '../support/mutate.js';
import { directed, objectsIn, range, widgetCrd } from '../support/objects.js';
import { scratchFolder } from '../support/processes.js';
import { ROOT, settings } from '../support/product.js';
import { seededRandom } from '../support/random.js';
import { DOCUMENTS, SCALARS } from '../support/yaml-cases.js';

const { deployment, secret } = objectsIn('default');
const OBJECTS = [
  settings('fuzz', { version: '1.0.0' }),
  secret('s', { a: 'b' }),
  directed(deployment('d'), { ignore: '/spec/replicas', tier: 'mandatory' }),
  widgetCrd('kube.test'),
];
const SAMPLES = [
  fs.readFileSync(path.join(ROOT, 'bootstrap/mandatory/priority-levels.yaml'), 'utf8'),
  OBJECTS.map((item) => stringify(item)).join('---\n'),
  JSON.stringify({ apiVersion: 'v1', kind: 'List', items: OBJECTS }, undefined, 1),
];

test.each([1, 2, 3])('a mutated file gives a bundle or a clean refusal (seed %i)', async (seed) => {
  const random = seededRandom(seed);
  const file = path.join(scratchFolder(), 'a.yaml');
  const seen = new Set();
  for (const text of range(600).map(() => mutate(random, random.pick(SAMPLES)))) {
    fs.writeFileSync(file, text);
    const outcome = await loadBundle(file, { name: 'fuzz' }).then(
      () => 'bundle',
      (error) =>
        error instanceof InputError && error.problems.every((line) => /a\.yaml:\d+: |no objects/.test(line))
          ? 'refusal'
          : `${error.stack}\n${text}`,
    );
    seen.add(outcome);
  }
  expect([...seen].sort()).toEqual(['bundle', 'refusal']);
});

test.each([1, 2, 3])('whatever the shortcut reads, the yaml package reads the same (seed %i)', (seed) => {
  const random = seededRandom(seed);
  const flow =
    'a: [b, 1, "c\\n", {d: \'e\'\'\', f: []}] # note\n"g": {}\nh:\n- i: |\n    j\n\n     k\n  l: |-\n    m\n-\n  - -n\n- o p\n';
  const samples = [
    flow,
    flow,
    stringify(OBJECTS[2]),
    SAMPLES[0].split('---\n')[2],
    ...DOCUMENTS.filter(({ length }) => length < 200),
    ...SCALARS.map((text) => `a: ${text}\n`).slice(-25),
  ];
  let taken = 0;
  for (const text of range(15_000).map(() => `${mutate(random, random.pick(samples))}\n`.replace(/[\r\0]/g, ''))) {
    const plain = parsePlainYaml(text);
    if (!plain) continue;
    taken += 1;
    let full;
    try {
      full = parseYaml(text).value;
    } catch (error) {
      full = error.message;
    }
    expect({ text, value: plain.value }).toEqual({ text, value: full });
  }
  expect(taken).toBeGreaterThan(2000);
});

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
