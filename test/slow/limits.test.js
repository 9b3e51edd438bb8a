import fs from 'node:fs';
import path from 'node:path';
import { Readable } from 'node:stream';
import { objectsIn, range } from '../support/objects.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { expectRefusal } from '../support/refusal.js';

const { configMap } = objectsIn('default');
const HEAD = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n';

describe('under a 512 MiB heap', () => {
  const validate = (source, input) =>
    kubeEnsure(['validate', source], { input, nodeFlags: ['--max-old-space-size=512'] });
  const bomb = range(30).map((level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}, *a${level}]\n`);

  test.each([
    ['an alias bomb', () => `${HEAD}a0: &a0 []\n${bomb.join('')}`, /aliases expand to more than 3 MiB/],
    ['deep flow nesting', () => `${HEAD}x: ${'['.repeat(1e6)}`, /500 deep/],
    ['deep block nesting', () => `${HEAD}x:\n${'- '.repeat(1e5)}a`, /500 deep/],
    ['deep JSON', () => '{"a":'.repeat(1e6), /500 deep/],
    ['a large value', () => `${HEAD}data: {a: ${'x'.repeat(4e6)}}`, /3 MiB/],
    ['a huge flow list', () => `${HEAD}x: [${'[],'.repeat(2e7)}]`, /3 MiB/],
    ['a huge block list', () => `${HEAD}x:\n${'- a: {}\n'.repeat(1e7)}`, /3 MiB/],
    ['a huge JSON list', () => `{"x":[${'{},'.repeat(3e7)}{}]}`, /3 MiB/],
    [
      'too many objects',
      () =>
        range(50_001)
          .map((index) => JSON.stringify(configMap(`a${index}`)))
          .join('\n'),
      /50,000 objects/,
    ],
  ])('%s is refused', async (_what, text, message) =>
    expectRefusal(await validate(writeFiles({ 'a.yaml': text() })), message),
  );

  test('an oversized file is refused', async () => {
    const folder = writeFiles({ 'a.yaml': '' });
    fs.truncateSync(path.join(folder, 'a.yaml'), 300 * 2 ** 20);
    expectRefusal(await validate(folder), /256 MiB/);
  });

  test('an endless standard input is refused', async () => {
    const chunk = Buffer.alloc(2 ** 20, '# more\n');
    const endless = new Readable({ read: () => endless.push(chunk) });
    expectRefusal(await validate('-', endless), /256 MiB/);
    endless.destroy();
  });
});
