import { parseAllDocuments } from 'yaml';
import { parseJson, stringifyJson } from '../../src/util/json.ts';
import { podSpecOf, startPod } from '../support/kubelet.js';
import { mandatory, namespace, object, objectsIn, range, withMetadata } from '../support/objects.js';
import { applyPrinted } from '../support/printed.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { seededRandom } from '../support/random.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const fileOf = (content) => `${writeFiles({ 'a.yaml': content })}/a.yaml`;
const RESTRICTED = { 'pod-security.kubernetes.io/enforce': 'restricted' };

test.concurrent.each([
  ['manifests', []],
  ['rbac', ['--service-account', 'default/keeper']],
])(
  'the output of %s takes no label from a Namespace when applied, and no Namespace when deleted',
  async (command, flags) => {
    const s = await cluster.scenario();
    const [own, state] = ['own', 'state'].map((word) => namespace(`${s.name}-${word}`));
    const labelled = [own, state].map((it) => withMetadata(it, { labels: RESTRICTED }));
    await cluster.kubectl('apply', '-f', fileOf(labelled));
    s.ship([own, objectsIn(own.metadata.name).configMap('a')], { stateNamespace: state.metadata.name });

    const { file } = await applyPrinted(cluster, [command, s.folder, ...flags]);
    await cluster.kubectl('delete', '--wait=false', '-f', file);
    for (const it of [own, state])
      expect(await cluster.api.get(it)).toMatchObject({
        metadata: { labels: RESTRICTED },
        status: { phase: 'Active' },
      });
  },
);

test.concurrent('deleting the output of --inject spares what holds data in the file', async () => {
  const s = await cluster.scenario();
  const host = fileOf([namespace(s.name), s.claim('data'), s.configMap('settings'), s.deployment('app')]);
  await cluster.kubectl('apply', '--server-side', '-f', host);
  const { file, stderr } = await applyPrinted(cluster, [
    'manifests',
    s.ship([s.configMap('a')], { stateNamespace: s.name }),
    '--inject',
    host,
  ]);
  await cluster.kubectl('delete', '--wait=false', '-f', file);
  for (const it of [namespace(s.name), s.claim('data')])
    expect((await cluster.api.get(it)).metadata).not.toHaveProperty('deletionTimestamp');
  expect(await s.configMapNames()).toEqual([]);
  expect(stderr).toContain(`apply them yourself: Namespace ${s.name}, PersistentVolumeClaim ${s.name}/data`);
});

test.concurrent.each([
  ['the command on standard error', []],
  ['--create-namespace', ['--create-namespace']],
])("the bundle's own Namespace follows the bundle after %s has made it", async (_how, flags) => {
  const s = await cluster.scenario();
  const own = withMetadata(namespace(`${s.name}-own`), { labels: RESTRICTED });
  s.ship([own, mandatory(objectsIn(own.metadata.name).configMap('a'))]);
  const { stdout } = await applyPrinted(cluster, ['manifests', s.folder, '--form', 'job', ...flags]);
  await (await startPod(cluster, 'kube-ensure', podSpecOf(parseAllDocuments(stdout).at(-1).toJS()))).started();
  expect((await cluster.api.get(own)).metadata).toMatchObject({
    labels: RESTRICTED,
    annotations: { 'kube-ensure.io/autoupdate-spec': 'true' },
  });
});

test.concurrent('the RBAC of 7,000 objects with long names can be applied, even on the client side', async () => {
  const s = await cluster.scenario();
  const names = range(7000).map((index) => `${index}-`.padEnd(253, 'x'));
  s.ship(names.map((name) => s.configMap(name)));
  await applyPrinted(cluster, ['rbac', s.folder, '--service-account', `${s.name}/keeper`], []);
  const roles = await cluster.api.list(s.make('rbac.authorization.k8s.io/v1', 'Role', ''));
  const granted = roles.flatMap(({ rules }) => rules.flatMap(({ resourceNames = [] }) => resourceNames));
  expect(granted.sort()).toEqual(names.toSorted());
  const as = ['--as', `system:serviceaccount:${s.name}:keeper`, '-n', s.name];
  expect(await cluster.kubectl('auth', 'can-i', 'patch', `configmaps/${names[999]}`, ...as)).toBe('yes\n');
});

describe('kubectl reads back what --inject was given', () => {
  const PIECES = [
    ...'?:-#&*!|>%@`\'"\\,[]{}=~.+_$ \t\n\r019abeExXyn/',
    ...['\0', '\x1b', '\x7f', '\x85', '\xa0', '\u2028', '\u202e', '\ufeff', '\uffff', 'é', '😀'],
    ...[
      '---',
      '...',
      '<<',
      ': ',
      ' #',
      '\n\n',
      'null',
      'off',
      'True',
      '.inf',
      '0x',
      '0o',
      '2024-01-01',
      'word '.repeat(30),
    ],
  ];
  const KNOWN = ['?ssl=true', ':8080', 'exit $?', '', '<<', '=', 'k'.repeat(1100)];

  test.concurrent.each([
    ['text', 1],
    ['text', 2],
    ['json', 3],
  ])('as %s (seed %i)', async (format, seed) => {
    const random = seededRandom(seed);
    const generate = () => range(1 + random.below(5)).map(() => random.pick(PIECES));
    const texts = [...KNOWN, ...range(1200).map(() => generate().join(''))];
    const spec = {
      flow: texts,
      block: [...texts, {}],
      map: Object.fromEntries(texts.map((text) => [text, text])),
      others: [0, -1, 0.5, 1e-7, 1.5e300, 9007199254740993n, true, null, [], {}],
    };
    const { deployment, configMap } = objectsIn('default');
    const given = [deployment('app', {}, { args: KNOWN }), object('kube.test/v1', 'Sample', 'a', { spec })];
    const ascii = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
    const host = fileOf(
      given.map((it) => `---\n${stringifyJson(it).replace(/[\x7f-\xff\u2028\ufeff\uffff]/g, ascii)}\n`).join(''),
    );
    const words = [
      'manifests',
      fileOf([configMap('a')]),
      '--name',
      'a',
      '--image',
      'a',
      '--inject',
      host,
      '-o',
      format,
    ];
    const { code, stdout, stderr } = await kubeEnsure(words);
    expect({ code, stderr }).toMatchObject({ code: 0 });

    const read = await cluster.kubectl('label', '--local', '-f', fileOf(stdout), 'a=b', '-o', 'json');
    const [sample, workload] = read
      .split(/^(?=\{)/m)
      .slice(-2)
      .map(parseJson);
    expect(sample.spec).toEqual(spec);
    expect(podSpecOf(workload).containers[0].args).toEqual(KNOWN);
  });
});
