import { parse } from 'yaml';
import { mandatory, SWITCH, IGNORE } from '../support/objects.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { releasesOn } from '../support/releases.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { release, diff, expectAtRest } = releasesOn(cluster);

const exported = (s, ...words) =>
  kubeEnsure(['export', '--name', s.name, '--kubeconfig', cluster.kubeconfig, ...words]);
const change = (target, annotations, rest) => cluster.api.patch(target, { metadata: { annotations }, ...rest });
const MERGE = { [SWITCH]: 'merge' };
const contentsOf = (objects) =>
  Promise.all(objects.map(async (it) => cluster.api.get(it).then(({ data, spec }) => ({ data, spec }))));

test.concurrent('exported edits change nothing where they came from, and are the same in a new install', async () => {
  const s = await cluster.scenario();
  const file = (range) => `# why\nrange: ${range}\n`;
  const web = s.deployment('web', {}, { image: 'r.test/app:1', resources: { limits: { cpu: '0.5', memory: '1Gi' } } });
  const objects = [
    web,
    s.configMap('merged', { 'a.yaml': file('10.0.0.0/8'), gone: '1' }),
    ...['opted-out', 'ignored', 'drifted'].map((name) => s.configMap(name, { a: '1', b: '1' })),
  ];
  await release(s, [...objects, s.secret('key', { p: 'old' }), mandatory(s.configMap('fixed'))]);
  const live = await cluster.api.get(web);
  live.metadata.annotations[SWITCH] = 'merge';
  Object.assign(live.spec.template.spec.containers[0], {
    image: 'm.test/app:1',
    env: [{ name: 'MINE', value: 'yes' }],
    resources: { limits: { cpu: '1', memory: '1Gi' } },
  });
  await cluster.api.replace(live);
  await change(objects[1], MERGE, { data: { 'a.yaml': file('10.50.0.0/16'), gone: null } });
  await change(objects[2], { [SWITCH]: 'false' }, { data: { a: 'mine' } });
  await change(objects[3], { [IGNORE]: '/data/a' }, { data: { a: 'mine', b: 'drift' } });
  await change(objects[4], {}, { data: { a: 'drift' } });
  await change(s.secret('key'), MERGE, { data: { p: btoa('hunter2') } });

  const proxy = await cluster.proxy();
  const first = await exported(s, '--kubeconfig', proxy.kubeconfig);
  expect([first.code, proxy.requests.filter(({ method }) => method !== 'GET')]).toEqual([0, []]);
  expect(first.stdout).toContain(`# Secret ${s.name}/key: its edits are left out`);
  expect(first.stdout + first.stderr).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
  const container = (fields) => ({ spec: { template: { spec: { containers: [{ name: 'main', ...fields }] } } } });
  expect(parse(first.stdout).objects).toEqual([
    { target: `ConfigMap/${s.name}/ignored`, was: { data: { a: '1' } }, set: { data: { a: 'mine' } } },
    {
      target: `ConfigMap/${s.name}/merged`,
      was: { data: objects[1].data },
      set: { data: { 'a.yaml': file('10.50.0.0/16'), gone: null } },
    },
    { target: `ConfigMap/${s.name}/opted-out`, was: { data: { a: '1' } }, set: { data: { a: 'mine' } } },
    {
      target: `Deployment/${s.name}/web`,
      was: container({ image: 'r.test/app:1', resources: { limits: { cpu: '0.5' } } }),
      set: container({
        image: 'm.test/app:1',
        env: [{ name: 'MINE', value: 'yes' }],
        resources: { limits: { cpu: '1' } },
      }),
    },
  ]);
  await s.onceAlone();
  expect((await exported(s)).stdout).toBe(first.stdout);

  const before = await contentsOf(objects);
  writeFiles({ 'site.yaml': first.stdout }, s.folder);
  expect((await s.once()).code).toBe(0);
  expect(await contentsOf(objects)).toEqual(before);
  expect((await diff(s)).report.objects.map(({ kind }) => kind)).toEqual(['Secret']);
  expect(parse((await exported(s)).stdout).objects).toEqual([]);
  await expectAtRest(s);

  await Promise.all([s.head, ...objects].map((it) => cluster.api.delete(it)));
  expect((await s.onceAlone()).code).toBe(0);
  expect(await contentsOf(objects)).toEqual(before);
});

test.concurrent('a conflict is exported as the operator has it, which settles it', async () => {
  const s = await cluster.scenario();
  const config = (a, b) => s.configMap('config', { a, b });
  await release(s, [config('1', '1')]);
  await change(config(), MERGE, { data: { a: 'mine' } });
  await release(s, [config('2', '2')]);
  const { stdout } = await exported(s, 'cm/config');
  expect(stdout).toContain('its entry declines them');
  expect(parse(stdout).objects).toMatchObject([{ was: { data: { a: '2' } }, set: { data: { a: 'mine' } } }]);
  writeFiles({ 'site.yaml': stdout }, s.folder);
  expect((await s.once()).of('config')).not.toHaveProperty('conflicts');
  expect((await cluster.api.get(config())).data).toEqual({ a: 'mine', b: '2' });
  expect((await s.status('--exit-code')).code).toBe(0);
});

test.concurrent('labels, annotations and node ports that a person has added are exported', async () => {
  const s = await cluster.scenario();
  const service = s.make('v1', 'Service', 'web', {
    spec: {
      type: 'NodePort',
      ports: [
        { name: 'a', port: 1 },
        { name: 'b', port: 2 },
      ],
    },
  });
  await release(s, [service]);
  await change(service, { ...MERGE, mine: 'yes' });
  await cluster.api.patch(service, [{ op: 'replace', path: '/spec/ports/1/nodePort', value: 30001 }]);
  await cluster.api.patch(service, { metadata: { labels: { theirs: 'x' } } }, { manager: 'some-controller' });
  expect(parse((await exported(s)).stdout).objects[0].set).toEqual({
    metadata: { annotations: { mine: 'yes' } },
    spec: { ports: [{ name: 'b', nodePort: 30001 }] },
  });
});
