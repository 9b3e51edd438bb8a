import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { loadBundle } from '../../src/bundle/load.ts';
import { Problem } from '../../src/bundle/problem.ts';
import { parseYaml } from '../../src/bundle/yaml/full.ts';
import { parsePlainYaml } from '../../src/bundle/yaml/plain.ts';
import { InputError } from '../../src/model/errors.ts';
import { parseJson, sortKeys, stringifyJson } from '../../src/util/json.ts';
import { findBinaries, NEWEST } from '../support/binaries.js';
import { range } from '../support/objects.js';
import { ROOT, writeFiles } from '../support/product.js';
import { seededRandom } from '../support/random.js';
import { DOCUMENTS, INVALID, REFUSED, SCALARS } from '../support/yaml-cases.js';
import { multiLineEntry } from '../support/yaml-text.js';

const kubectl = path.join(await findBinaries(NEWEST), 'kubectl');
const fileOf = (text) =>
  path.join(
    writeFiles({ 'a.yaml': `apiVersion: kube.test/v1\nkind: Sample\nmetadata: {name: a}\n${text}\n` }),
    'a.yaml',
  );
const canonical = (value) => stringifyJson(sortKeys(value ?? null));

function byKubectl(file) {
  const flags = ['--local', '--kubeconfig=/dev/null', '-o', 'json'];
  const { status, stdout } = spawnSync(kubectl, ['label', '-f', file, 'a=b', ...flags], {
    encoding: 'utf8',
    maxBuffer: 1e8,
  });
  return status === 0 ? stdout.split(/^(?=\{)/m).map(parseJson) : 'refused';
}

const byUs = (file) =>
  loadBundle(file, { name: 'test' }).then(
    ({ manifests }) => manifests.map(({ body }) => body),
    (error) => (error instanceof InputError ? 'refused' : Promise.reject(error)),
  );

/** An anchor takes a document off the shortcut, so both of our parsers are compared. */
async function expectAgreement(text, labels) {
  const theirs = byKubectl(fileOf(text));
  expect(theirs).not.toBe('refused');
  for (const variant of [text, `anchor: &unused 1\n${text}`]) {
    const ours = await byUs(fileOf(variant));
    expect(ours).not.toBe('refused');
    const spread = ([{ value }]) =>
      labels ? labels.map((label, index) => `${label} is ${canonical(value[`k${index}`])}`) : canonical(value);
    expect(spread(ours)).toEqual(spread(theirs));
  }
}

const expectScalarsAgree = (scalars) =>
  expectAgreement(`value:\n${scalars.map((text, index) => `  k${index}: ${text}`).join('\n')}`, scalars);

test('the table of scalars', async () => {
  await expectScalarsAgree(SCALARS);
  await expectScalarsAgree(SCALARS.filter((text) => parsePlainYaml(`a: ${text}\n`)));
});

test.each([1, 2, 3])('generated scalars (seed %i)', async (seed) => {
  const random = seededRandom(seed);
  const pieces = [
    ...'0000111789__..+-eExXoObBaf:',
    '0x',
    '0b',
    '0o',
    'e+',
    'e-',
    '92233720368547758',
    '00000000',
    'FFFFFFFF',
    'y',
    'no',
  ];
  const scalars = range(6000).map(() =>
    range(1 + random.below(5))
      .map(() => random.pick(pieces))
      .join(''),
  );
  const valid = scalars.filter((text) => text !== '-' && !text.endsWith(':'));
  await expectScalarsAgree(valid);
  await expectScalarsAgree(valid.filter((text) => parsePlainYaml(`a: ${text}\n`)));
});

// kubectl refuses some valid YAML: a tab at the start of a value or a comment, and some keys written with `?`.
const KUBECTL_MAY_REFUSE = /[|>#].*\n\s*\t|\t[#?]|:\n\s*\t|^[- ]*\?\s/m;
const PARSERS = {
  'the shortcut': (text) => parsePlainYaml(text)?.value,
  'the full parser'(text) {
    try {
      return parseYaml(text).value;
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
    }
  },
};

describe.each(Object.entries(PARSERS))('%s', (_name, parse) => {
  test.each([1, 2, 3])('reads generated text over several lines as kubectl does (seed %i)', (seed) => {
    const random = seededRandom(seed);
    const entries = range(8000)
      .map((index) => multiLineEntry(random, index))
      .filter((entry) => parse(`value:\n${entry}\n`))
      .filter((entry) => parse === PARSERS['the shortcut'] || !KUBECTL_MAY_REFUSE.test(entry));
    expect(entries.length).toBeGreaterThan(2000);
    const text = `value:\n${entries.join('\n')}`;
    const theirs = byKubectl(fileOf(text));
    expect(theirs).not.toBe('refused');
    const spread = ({ value }) => entries.map((entry) => [entry, value[/k\d+/.exec(entry)]]);
    expect(spread(parse(`${text}\n`))).toEqual(spread(theirs[0]));
  });
});

test.each(DOCUMENTS)('%j', (text) => expectAgreement(text));

test.each(REFUSED)('%j is refused on purpose', async (text) => {
  expect(byKubectl(fileOf(text))).not.toBe('refused');
  expect(await byUs(fileOf(text))).toBe('refused');
});

test.each(INVALID)('%j is refused by both', async (text) =>
  expect([byKubectl(fileOf(text)), await byUs(fileOf(text))]).toEqual(['refused', 'refused']),
);

test.each(['flow-schemas', 'priority-levels'])('bootstrap/suggested/%s.yaml means the same to both', async (name) => {
  const file = path.join(ROOT, 'bootstrap/suggested', `${name}.yaml`);
  expect((await byUs(file)).map(({ spec }) => canonical(spec))).toEqual(
    byKubectl(file).map(({ spec }) => canonical(spec)),
  );
});
