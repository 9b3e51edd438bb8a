import { MERGES, releasesOn } from '../support/releases.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { release, plannedRelease, expectAtRest } = releasesOn(cluster);

/** Installs the first version, edits the object to the second, and ships the third. */
async function upgrade(build, [base, ours, theirs]) {
  const s = await cluster.scenario();
  await release(s, [build(s, base)], MERGES);
  const live = await cluster.api.get(build(s, base));
  const { spec, data, rules } = build(s, ours);
  await cluster.api.replace({ ...live, spec, data, rules }, 'kubectl-edit');
  const result = await plannedRelease(s, [build(s, theirs)], MERGES);
  await expectAtRest(s);
  return { s, conflicts: result.of(live.metadata.name).conflicts ?? [], live: await cluster.api.get(live) };
}

function deployment(s, containers) {
  const built = s.deployment('web');
  built.spec.template.spec.containers = containers.map((it) => ({ name: 'app', image: 'r.test/app:1', ...it }));
  return built;
}
const containersOf = (live) => live.spec.template.spec.containers;

const PORT = { ports: [{ containerPort: 80 }] };
const LIMIT = { resources: { limits: { memory: '1Gi' } } };
const PROBE = { readinessProbe: { httpGet: { path: '/ready', port: 80 } } };
const NEW = { image: 'r.test/app:2' };

test.concurrent.each([
  [
    'a flag that both sides add is there once',
    [{ args: ['--a', '--b'] }, { args: ['--type=mine', '--a', '--b'] }, { args: ['--a', '--b', '--type=new'] }],
    { args: ['--a', '--b', '--type=mine'] },
    ['/args/2'],
  ],
  [
    'a flag arrives where both sides drop one',
    [{ args: ['--a', '--old'] }, { args: ['--a'] }, { args: ['--a', '--tls-cert'] }],
    { args: ['--a', '--tls-cert'] },
    [],
  ],
  [
    'a mirror gets the new tag',
    [{}, { image: 'm.test/app:1' }, { ...NEW, ...PROBE }],
    { image: 'm.test/app:2', ...PROBE },
    [],
  ],
  [
    'a renamed container runs once, with its edit',
    [PORT, { ...PORT, ...LIMIT }, { name: 'server', ...PORT, ...NEW }],
    { name: 'server', ...NEW, ...LIMIT },
    [],
  ],
  [
    'value and valueFrom conflict alone',
    [
      {},
      { env: [{ name: 'TOKEN', value: 'mine' }] },
      { ...NEW, env: [{ name: 'TOKEN', valueFrom: { secretKeyRef: { name: 's', key: 'k' } } }] },
    ],
    { ...NEW, env: [{ name: 'TOKEN', value: 'mine' }] },
    ['/env/0'],
  ],
])('%s', async (_title, sides, container, pointers) => {
  const { live, conflicts } = await upgrade(
    deployment,
    sides.map((side) => [side]),
  );
  expect(containersOf(live)).toMatchObject([container]);
  expect(conflicts).toEqual(pointers.map((pointer) => `/spec/template/spec/containers/0${pointer}`));
});

test.concurrent('a new container gets the mirror, keeps it, and goes with the release', async () => {
  const both = (tag) => [{ image: `r.test/app:${tag}` }, { name: 'helper', image: `r.test/helper:${tag}` }];
  const { s, live } = await upgrade(deployment, [[{}], [{ image: 'm.test/app:1' }], both(2)]);
  const imagesAfter = async (containers) => {
    expect((await release(s, [deployment(s, containers)], MERGES)).of('web').conflicts).toBeUndefined();
    return containersOf(await cluster.api.get(live)).map(({ image }) => image);
  };
  expect(await imagesAfter(both(3))).toEqual(['m.test/app:3', 'm.test/helper:3']);
  expect(await imagesAfter(both(4).slice(0, 1))).toEqual(['m.test/app:4']);
});

test.concurrent('a flag in conflict stays so over releases, until one takes its change back', async () => {
  const args = (text) => [{ args: text.split(' ') }];
  const { s, live } = await upgrade(deployment, [args('-a 1 -b 1'), args('-a 2 -b 1'), args('-a 3 -b 2')]);
  for (const [shipped, wanted, isInConflict] of [
    ['-b 3 -a=3', '-b 3 -a 2', true],
    ['-b 4 -a 1', '-b 4 -a 2', false],
  ]) {
    const { conflicts } = (await release(s, [deployment(s, args(shipped))], MERGES)).of('web');
    expect([containersOf(await cluster.api.get(live))[0].args.join(' '), conflicts !== undefined]).toEqual([
      wanted,
      isInConflict,
    ]);
  }
});

const file = (s, text) => s.configMap('files', { file: text.replaceAll('|', '\n') });

test.concurrent.each([
  ['one YAML key', ['a: 1|b: 1|', 'k: mine|a: 1|b: 1|', 'a: 1|b: 1|k: new|'], 'k: mine|a: 1|b: 1|', ['/data/file']],
  ['one TOML key', ['a = 1|b = 1|', 'k = 3|a = 1|b = 1|', 'a = 1|b = 1|k = 2|'], 'k = 3|a = 1|b = 1|', ['/data/file']],
  [
    'neighbouring lines',
    ['. {|  cache 30|}|', '. {|  cache 5|}|', '. {|  ready|  cache 30|}|'],
    '. {|  ready|  cache 5|}|',
    [],
  ],
  ['CRLF and no last line end', ['a|b|c|', 'a\r|b\r|c', 'a|new|c|'], 'a\r|new\r|c', []],
])('a file with %s', async (_title, sides, text, pointers) => {
  const { s, live, conflicts } = await upgrade(file, sides);
  expect([live.data, conflicts]).toEqual([file(s, text).data, pointers]);
});

test.concurrent("a YAML file's other keys follow each release while one is in conflict", async () => {
  const { s, live } = await upgrade(file, ['a: 1|b: 1|', 'a: mine|b: 1|', 'a: 2|b: 2|']);
  const { conflicts } = (await release(s, [file(s, 'a: 1|b: 3|')], MERGES)).of('files');
  expect([(await cluster.api.get(live)).data, conflicts]).toEqual([file(s, 'a: mine|b: 3|').data, undefined]);
});

test.concurrent('a rule grants nothing that neither side granted', async () => {
  const rule = (resources, verbs) => ({ apiGroups: [''], resources, verbs });
  const role = (s, rules) => s.make('rbac.authorization.k8s.io/v1', 'Role', 'reader', { rules });
  const { live, conflicts } = await upgrade(role, [
    [rule(['pods'], ['get'])],
    [rule(['pods', 'secrets'], ['get'])],
    [rule(['pods'], ['get', 'delete'])],
  ]);
  expect([live.rules, conflicts]).toEqual([[rule(['pods'], ['get', 'delete']), rule(['secrets'], ['get'])], []]);
});
