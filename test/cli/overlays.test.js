import fs from 'node:fs';
import path from 'node:path';
import { parseAllDocuments } from 'yaml';
import { loadBundle } from '../../src/bundle/load.ts';
import { containerOf, podSpecOf } from '../support/kubelet.js';
import { objectsIn } from '../support/objects.js';
import { load, overlay } from '../support/overlays.js';
import { kubeEnsure, ROOT, writeFiles } from '../support/product.js';
import { expectRefusal } from '../support/refusal.js';

const cwd = path.join(ROOT, 'examples/sites');
const textOf = (...files) => files.map((file) => fs.readFileSync(path.join(cwd, file), 'utf8')).join('---\n');
const documentsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());

test('a site has the same objects and revision from folders, a pipe, the library and the pod', async () => {
  const text = textOf('vendor/bundle.yaml', 'vendor/agent.yaml', 'edge/overlay.yaml');
  const [folders, piped, printed] = await Promise.all([
    kubeEnsure(['validate', 'vendor', 'edge', '--print', '--name', 'x'], { cwd }),
    kubeEnsure(['validate', '-', '--print', '--name', 'x'], { input: text }),
    kubeEnsure(['manifests', 'vendor', 'edge', '--name', 'x', '-o', 'json'], { cwd }),
  ]);
  expect([folders.code, piped.stdout]).toEqual([0, folders.stdout]);
  const objects = Object.fromEntries(documentsIn(folders.stdout).map((object) => [object.kind, object]));
  expect(objects).not.toHaveProperty('PriorityClass');
  expect(objects.ClusterRole.metadata.annotations).toEqual({ 'kube-ensure.io/tier': 'mandatory' });
  expect(folders.stdout).toContain('  network.json: |\n    {\n      "range": "10.50.0.0/16",\n');

  const { items } = printed.report;
  const { data } = items.find(({ kind }) => kind === 'Secret');
  const mounted = writeFiles(
    Object.fromEntries(Object.entries(data).map(([key, it]) => [key, Buffer.from(it, 'base64')])),
  );
  const inPod = await loadBundle(mounted);
  expect(folders.stdout).toContain(`Revision ${inPod.revision} `);
  expect(load(...documentsIn(text)).revision).toBe(inPod.revision);
  expect(inPod.objects.find(({ kind }) => kind === 'ConfigMap').source).toBe('agent.yaml:23, overlay.yaml:8');
  expect(containerOf(podSpecOf(items.at(-1))).image).toBe('mirror.edge.example/hub/library/node:26-alpine');
});

test('a conflict names both files, with their lines, and the three values', async () => {
  const input = textOf('vendor/agent.yaml').replace('128Mi', '256Mi');
  expectRefusal(
    await kubeEnsure(['validate', '-', 'lab', '-n', 'kube-system'], { cwd, input }),
    /lab\/edits.yaml:21: DaemonSet kube-system\/agent \(<stdin>:34\): .*limits\/memory: .*"128Mi".*"512Mi".*"256Mi"/,
  );
});

test('two Overlays in conflict name each other', async () => {
  const other = writeFiles({ 'other.yaml': textOf('lab/edits.yaml').replace('512Mi', '1Gi') });
  expectRefusal(
    await kubeEnsure(['validate', 'vendor', 'lab', other], { cwd }),
    /other.yaml:21: .*"1Gi", and the entry at lab\/edits.yaml:5 leaves "512Mi"/,
  );
});

test("--print masks a Secret's values, and keeps any text", async () => {
  const { configMap, secret } = objectsIn('default');
  const data = { ...['a\n', ' a\nb', 'a\n\n', 'a\r\nb', 'a\n\tb \n---\n# c\n  \nd', '\u001b[2J\n'] };
  const entry = { target: 'Secret', set: { stringData: { q: 'hunter3' } } };
  const folder = writeFiles({ 'a.yaml': [secret('s', { p: 'hunter2' }), configMap('c', data), overlay([entry])] });
  const [config, masked] = documentsIn((await kubeEnsure(['validate', folder, '--print'])).stdout).reverse();
  expect([config.data, masked.kind, masked.data]).toEqual([data, 'Secret', { p: '***', q: '***' }]);
});
