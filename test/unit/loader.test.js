import fs from 'node:fs';
import path from 'node:path';
import { loadBundle } from '../../src/bundle/load.ts';
import { InputError } from '../../src/model/errors.ts';
import { directed, objectsIn, widgetCrd } from '../support/objects.js';
import { mountConfigMap, settings, writeFiles } from '../support/product.js';

const map = (name, rest = 'data:\n  key: |\n    é\n    two\n') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const load = (files, options = { name: 'test' }) => loadBundle(writeFiles(files), options);
const names = ({ manifests }) => manifests.map(({ name }) => name);
const { configMap, make, secret } = objectsIn('default');

async function problemsOf(files, options = { name: 'test' }) {
  const folder = writeFiles(files);
  const error = await loadBundle(folder, options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  return error.problems.map((problem) => problem.replaceAll(`${folder}/`, ''));
}

describe('what pasting leaves in a file', () => {
  const good = map('a', '');
  test.each([
    ['a no-break space after a key', good.replace('kind: ', 'kind:\u00a0'), /:2: .*no-break space \(U\+00A0\)/],
    ['the same where it parses', good.replace('name: ', 'name:\u00a0'), /:4: .*no-break space/],
    ['no-break spaces as indentation', good.replace('  ', '\u00a0\u00a0'), /:4: .*no-break space/],
    ['a no-break space after a value', good.replace('v1', 'v1\u00a0'), /:1: .*apiVersion .*no-break space/],
    ['a zero-width space', good.replace('kind', '\u200bkind'), /:2: .*invisible character \(U\+200B\)/],
    ['a full-width colon', good.replace('kind: ', 'kind\uff1a'), /:2: .*full-width colon/],
    ['typographic quotes', good.replace('v1', '“v1”'), /:1: .*apiVersion .*typographic quote/],
    ['typographic quotes in JSON', '{“apiVersion”: “v1”}', /:1: .*typographic quote/],
    ['a typographic dash', `${good}  finalizers:\n  – a\n`, /:6: .*typographic dash/],
    ['Markdown fences', `Try this:\n\n\`\`\`yaml\n${good}\`\`\`\n`, /:3: .*Markdown code fence/],
    ['a last fence after a block', `${map('a')}\`\`\`\n`, /:9: .*Markdown code fence/],
    ['a prompt', `$ kubectl get cm a -o yaml\n${good}`, /:1: .*from a shell/],
    ['a prompt with a host', `me@box:~/x$ cat a.yaml\n${good}`, /:1: .*from a shell/],
    ['a here-document', `cat <<EOF | kubectl apply -f -\n${good}EOF\n`, /:1: .*from a shell/],
    ['an HTML page', '\n<!DOCTYPE html>\n<html lang="en">\n</html>\n', /:2: .*HTML/],
    ['a diff', 'diff --git a/a.yaml b/a.yaml\n@@ -1 +1 @@\n-a: 1\n+a: 2\n', /:1: .*a diff/],
    ['a Git LFS pointer', 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n', /:1: .*Git LFS/],
    ['rich text', '{\\rtf1\\ansi\n\\f0 kind: ConfigMap\\\n}\n', /:1: .*rich text/],
    ['a merge conflict', `${good}<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> b\n`, /:5: .*merge conflict/],
  ])('%s is named first', async (_name, text, message) =>
    expect((await problemsOf({ 'a.yaml': text }))[0]).toMatch(message),
  );

  const values = 'data:\n  a: “b”\u00a0c\n    it’s\n  readme: |\n    ```\n    key:\u00a0value\n';
  test('values may hold all of it', async () =>
    expect((await load({ 'a.yaml': map('a', values) })).manifests[0].body.data).toEqual({
      a: '“b”\u00a0c it’s',
      readme: '```\nkey:\u00a0value\n',
    }));

  test('values are not blamed for another fault', async () =>
    expect(await problemsOf({ 'a.yaml': map('a/b', values) })).toEqual([expect.stringMatching(/not safe in a URL/)]));
});

describe('files as people have them', () => {
  const two = `${map('a')}---\n${map('b')}`;
  const objects = ['a', 'b'].map((name) => configMap(name, { key: 'é\ntwo\n' }));
  const utf16 = Buffer.from(`\ufeff${two}`, 'utf16le');
  const dump = (item) => ({
    ...item,
    status: { phase: 'x' },
    metadata: {
      ...item.metadata,
      ...{ uid: 'u', resourceVersion: '7', generation: 2, creationTimestamp: null, managedFields: [{}] },
      labels: { 'bundle.kube-ensure.io/other': 'suggested' },
      annotations: {
        'kubectl.kubernetes.io/last-applied-configuration': '{}',
        'kube-ensure.io/autoupdate-spec': 'true',
      },
    },
  });

  test.each(
    Object.entries({
      'a byte order mark': { 'a.yaml': `\ufeff${two}` },
      'UTF-16LE': { 'a.yaml': utf16 },
      'UTF-16BE': { 'a.yaml': Buffer.from(utf16).swap16() },
      CRLF: { 'a.yaml': two.replaceAll('\n', '\r\n') },
      'no last line break': { 'a.yaml': two.trimEnd() },
      'commented, empty and ended documents': {
        'a.yaml': `# top\n--- # one\n${map('a')}...\n---\n---\n# none\n---  \n${map('b')}---`,
        'empty.yaml': '',
      },
      'a directive': { 'a.yaml': `%YAML 1.1\n---\n${two}` },
      'upper-case extensions, and other files': {
        'A.YML': map('a'),
        'b.Yaml': map('b'),
        'README.md': '# x: [',
        '.hidden.yaml': '[',
        '.git/x.yaml': '[',
        'a.yaml~': '[',
      },
      'a JSON stream': { 'a.JSON': objects.map((item) => JSON.stringify(item, undefined, '\t')).join('') },
      'JSON documents in YAML': { 'a.yaml': objects.map((item) => JSON.stringify(item)).join('\n---\n') },
      'a dump as a List': {
        'a.yaml': [{ apiVersion: 'v1', kind: 'List', items: objects.map(dump), metadata: { resourceVersion: '' } }],
      },
      'a typed list': {
        'a.json': JSON.stringify({
          apiVersion: 'v1',
          kind: 'ConfigMapList',
          items: objects.map(({ metadata, data }) => ({ metadata, data })),
        }),
      },
    }),
  )('%s', async (_form, files) => {
    const [bundle, plain] = [await load(files), await load({ 'a.yaml': two })];
    expect(bundle.manifests.map(({ body }) => body)).toEqual(objects);
    expect(bundle.revision).toBe(plain.revision);
  });

  test('links are followed, each file is read once, and loops end', async () => {
    const folder = writeFiles({ 'sub/a.yaml': map('a') });
    fs.symlinkSync('..', path.join(folder, 'sub/up'));
    fs.symlinkSync('loop', path.join(folder, 'loop'));
    fs.symlinkSync('sub/a.yaml', path.join(folder, 'twin.yaml'));
    fs.symlinkSync(writeFiles({ 'b.yaml': map('b') }), path.join(folder, 'outside'));
    expect(names(await loadBundle([folder, path.join(folder, 'sub')], { name: 'test' })).sort()).toEqual(['a', 'b']);
  });

  test.each(['gone.yaml', 'gone-folder'])(
    'the dangling link %s is an error, since its objects would be pruned',
    async (name) => {
      const folder = writeFiles({ 'a.yaml': map('a') });
      fs.symlinkSync('nowhere', path.join(folder, name));
      await expect(loadBundle(folder, { name: 'test' })).rejects.toThrow(`${name}: cannot be read`);
    },
  );

  test('a mounted ConfigMap reads as its snapshot, with the names and tiers of the mount', async () => {
    const folder = mountConfigMap({ 'mandatory/a.yaml': map('a'), 'b.yaml': map('b') });
    const { manifests } = await loadBundle(folder, { name: 'test' });
    expect(manifests.map(({ source, tier }) => [path.relative(folder, source), tier])).toEqual([
      ['b.yaml:1', 'suggested'],
      ['mandatory/a.yaml:1', 'mandatory'],
    ]);
  });
});

test('the tier is the annotation, else the nearest folder, else the default', async () => {
  const { manifests } = await load({
    'a.yaml': map('default'),
    'mandatory/suggested/x/b.yaml': map('nearest'),
    'suggested/c.yaml': [directed(configMap('annotated'), { tier: 'mandatory' })],
    'z.yaml': [settings('test', { defaultTier: 'mandatory' })],
  });
  expect(Object.fromEntries(manifests.map(({ name, tier }) => [name, tier]))).toEqual({
    default: 'mandatory',
    nearest: 'suggested',
    annotated: 'mandatory',
  });
  expect(manifests.every(({ body }) => !body.metadata.annotations)).toBe(true);
});

test('namespaces are filled in, and dropped from what is cluster-scoped', async () => {
  const crd = widgetCrd('kube.test', undefined, undefined, { scope: 'Cluster' });
  const files = {
    'a.yaml': map('a'),
    'b.yaml': [
      make('rbac.authorization.k8s.io/v1', 'ClusterRole', 'r'),
      make('kube.test/v1', 'Widget', 'w'),
      crd,
      settings('x', { namespace: 'mine' }),
    ],
  };
  const namespaces = async (options) =>
    (await load(files, options)).manifests.map(({ body }) => body.metadata.namespace);
  expect(await namespaces({})).toEqual([undefined, 'mine', undefined, undefined]);
  expect(await namespaces({ namespace: 'flag' })).toContain('flag');
});

test('the revision follows content, directions, settings and secret values', async () => {
  const variants = [
    [configMap('a')],
    [configMap('a', { key: 'x' })],
    [directed(configMap('a'), { tier: 'mandatory' })],
    [directed(configMap('a'), { prune: 'false' })],
    [configMap('a'), settings('test', { version: '1.0.0' })],
    [secret('a', { key: '1' })],
    [secret('a', { key: '2' })],
  ];
  const revisions = await Promise.all(variants.map(async (objects) => (await load({ 'a.yaml': objects })).revision));
  expect(new Set(revisions).size).toBe(variants.length);
});

test('every problem is reported at once, each with its file and line', async () => {
  const annotated = (name, line) => map(name, `  annotations:\n    ${line}\n`);
  expect(
    await problemsOf({
      'a-syntax.yaml': `${map('ok', '')}---\n${map('x', 'data:\n\tkey: 1\n')}`,
      'b-kind.yaml': 'apiVersion: v1\nmetadata: {name: x}\n---\napiVersion: v1\nkind: Pod\n',
      'c-name.yaml': `${map('../etc', '')}---\napiVersion: v1\nkind: Pod\nmetadata:\n  generateName: p-\n`,
      'd-label.yaml': map('l', '  labels:\n    enabled: yes\n    version: 1.10\n'),
      'e-template.yaml': map('{{ .Release.Name }}'),
      'f-directions.yaml': [
        annotated('f1', 'kube-ensure.io/teir: mandatory'),
        annotated('f2', 'kube-ensure.io/mode: exakt'),
        annotated('f3', 'kube-ensure.io/ignore: spec.replicas'),
        annotated('f4', 'kubeensure.io/prune: "false"'),
      ].join('---\n'),
      'g-bundle.yaml': 'apiVersion: kube-ensure.io/v1\nkind: Bundle\nname: test\nstatenamespace: x\nversion: 1.4\n',
      'h-twice.yaml': `\n${map('ok')}`,
      'i-list.yaml':
        'apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: p}}\n- {apiVersion: v1, kind: Pod}\n',
      'j-latin1.yaml': Buffer.from(map('j'), 'latin1'),
      'kustomization.yaml': 'resources: [a.yaml]\n',
    }),
  ).toEqual(
    [
      /^a-syntax.yaml:11: invalid YAML: a tab/,
      /^b-kind.yaml:1: kind is missing/,
      /^b-kind.yaml:4: metadata.name is missing/,
      /^c-name.yaml:4: .*not safe in a URL/,
      /^c-name.yaml:9: generateName/,
      /^d-label.yaml:6: ConfigMap l: .*"enabled" is not a string: quote it/,
      /^d-label.yaml:7: .*"version"/,
      /^e-template.yaml:4: .*unrendered template/,
      /^f-directions.yaml:6: .*did you mean kube-ensure.io\/tier\?/,
      /^f-directions.yaml:13: .*did you mean exact\?/,
      /^f-directions.yaml:20: .*not a JSON Pointer/,
      /^f-directions.yaml:27: .*did you mean kube-ensure.io\/prune\?/,
      /^g-bundle.yaml:4: .*did you mean stateNamespace\?/,
      /^g-bundle.yaml:5: Bundle: version is not a string/,
      /^i-list.yaml:5: metadata.name is missing/,
      /^j-latin1.yaml:7: this is not UTF-8/,
      /^kustomization.yaml:1: .*kustomize build/,
      /^h-twice.yaml:2: ConfigMap default\/ok: it is defined twice; the first is at a-syntax.yaml:1/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test.each([
  ['content after the separator', `${map('a')}--- ${JSON.stringify(configMap('b'))}\n`, /only a comment may follow/],
  ['a document after an end marker', `${map('a')}...\n${map('b')}`, /kubectl would drop/],
  ['two objects with no separator', map('a') + map('b'), /"---"/],
  [
    'an opt-out on a mandatory object',
    [directed(configMap('a'), { tier: 'mandatory', 'autoupdate-spec': 'false' })],
    /cannot be created as the operator's/,
  ],
  ['a file with lone carriage returns', `# top\n---\n${map('a')}`.replaceAll('\n', '\r'), /lone CR/],
  ['two Bundle documents', [settings('a'), settings('b'), configMap('a')], /a second Bundle document/],
])('%s is refused', async (_what, content, message) =>
  expect(await problemsOf({ 'a.yaml': content })).toEqual([expect.stringMatching(message)]),
);

test.each([
  'password: "hunter2',
  'password: hunter2: x',
  'password: *hunter2',
  'password: !hunter2 x',
  'password: "\\hunter2"',
  'password: [hunter2]',
  'password: @hunter2',
  'password: |hunter2',
])('an error in a Secret quotes none of %s', async (line) => {
  for (const field of ['stringData', 'data']) {
    const problems = await problemsOf({
      'a.yaml': `apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n${field}:\n  ${line}\n`,
    });
    expect(problems.join()).toMatch(/^a.yaml:5: /);
    expect(problems.join()).not.toContain('unter2');
  }
});
