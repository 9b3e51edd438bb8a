import fs from 'node:fs';
import path from 'node:path';
import { stringify } from 'yaml';
import { loadBundle } from '../../src/bundle/load.ts';
import { parsePlainYaml } from '../../src/bundle/yaml/plain.ts';
import { parseYaml } from '../../src/bundle/yaml/full.ts';
import { InputError } from '../../src/model/errors.ts';
import { mutate } from '../support/mutate.js';
import { directed, objectsIn, range, widgetCrd } from '../support/objects.js';
import { scratchFolder } from '../support/processes.js';
import { ROOT, settings } from '../support/product.js';
import { seededRandom } from '../support/random.js';
import { DOCUMENTS, SCALARS } from '../support/yaml-cases.js';
import { multiLineEntry } from '../support/yaml-text.js';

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
  const folder = scratchFolder();
  const seen = new Set();
  for (const index of range(600)) {
    const text = mutate(random, random.pick(SAMPLES));
    // A new file each time: some file systems flush one that is overwritten.
    const file = path.join(folder, `${index}-a.yaml`);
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
  const generated = () => `value:\n${multiLineEntry(random, 0)}\n${multiLineEntry(random, 1)}`;
  const next = () =>
    random.chance(0.2) ? generated() : mutate(random, random.chance(0.4) ? generated() : random.pick(samples));
  for (const text of range(25_000).map(() => `${next()}\n`.replace(/[\r\0]/g, ''))) {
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
