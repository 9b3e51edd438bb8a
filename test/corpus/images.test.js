import fs from 'node:fs';
import path from 'node:path';
import { loadBundle } from '../../src/bundle/load.ts';
import { differences } from '../../src/util/json.ts';
import { overlay } from '../support/overlays.js';
import { writeFiles } from '../support/product.js';

const CORPUS = path.resolve(process.env.KUBE_ENSURE_CORPUS);
const REGISTRIES = ['registry.k8s.io', 'quay.io', 'ghcr.io', 'public.ecr.aws', 'docker.io'];
const site = writeFiles({
  'site.yaml': [overlay([], Object.fromEntries(REGISTRIES.map((it) => [it, `m.test/${it}`])))],
});
const sets = fs.readdirSync(CORPUS).filter((name) => fs.statSync(path.join(CORPUS, name)).isDirectory());

test.each(sets)('with a mirror for each registry, %s has no public image, and no other change', async (set) => {
  const bodiesOf = async (...paths) => (await loadBundle(paths, { name: 'x' })).manifests.map(({ body }) => body);
  const [plain, mirrored] = [await bodiesOf(path.join(CORPUS, set)), await bodiesOf(path.join(CORPUS, set), site)];
  const text = JSON.stringify(mirrored);
  expect(text.match(new RegExp(`(?<!m\\.test/|//)(${REGISTRIES.join('|')})/|"image":"(?!m\\.test/)`, 'g'))).toBeNull();
  for (const { before, after } of differences(plain, mirrored)) {
    expect(before).toMatch(/^(--[-a-z]+=)?[-\w./]+:[-\w.]+(@sha256:\w+)?$/);
    expect(after.replace(/m\.test\/(docker\.io\/(library\/)?)?/, '')).toBe(before);
  }
});
