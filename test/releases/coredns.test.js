import fs from 'node:fs';
import path from 'node:path';
import { parseAllDocuments } from 'yaml';
import { collectionPath } from '../support/api.js';
import { CONFLICTS, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { kubeEnsure, settings, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectQuiet } from '../support/sidecar.js';

const FOLDER = path.resolve(process.env.KUBE_ENSURE_RELEASES, 'coredns');
const RELEASES = fs
  .readdirSync(FOLDER)
  .filter((file) => file.endsWith('.yaml'))
  .sort()
  .map((file) => {
    const text = fs.readFileSync(path.join(FOLDER, file), 'utf8');
    const objects = parseAllDocuments(text).map((document) => document.toJS());
    return { version: /-(.*)\.yaml$/.exec(file)[1], text, objects };
  });
const [FIRST, ...LATER] = RELEASES;
const LAST = LATER.at(-1);

/** Each changes an object of its kind in place, be it a manifest or the live one. */
const SIX_EDITS = {
  ConfigMap: ({ data }) => (data.Corefile += 'corp.example:53 {\n    errors\n    forward . 10.150.0.1\n}\n'),
  ClusterRole: ({ rules }) => rules.push({ apiGroups: [''], resources: ['configmaps'], verbs: ['get'] }),
  Deployment({ spec }) {
    const { containers, tolerations } = spec.template.spec;
    containers[0].resources.limits.memory = '512Mi';
    containers[0].env = [{ name: 'GOMAXPROCS', value: '2' }];
    tolerations.push({ key: 'dedicated', operator: 'Equal', value: 'dns', effect: 'NoSchedule' });
    delete containers[0].livenessProbe;
  },
};
const UPSTREAM = { ConfigMap: ({ data }) => (data.Corefile = data.Corefile.replace('/etc/resolv.conf', '10.0.0.2')) };

const cluster = useCluster();
// Every test installs the files as they are, under the same names.
beforeEach(() => Promise.all(FIRST.objects.map((target) => cluster.api.delete(target))));

const ofKind = ({ objects }, wanted) => objects.find(({ kind }) => kind === wanted);
const isObjectWrite = ({ isRead, dryRun, resource, uri }) =>
  !isRead && !dryRun && resource !== 'events' && !uri.includes('/namespaces/kube-ensure');
const resourceOf = (target) => path.basename(collectionPath(target));
const updatedIn = ({ report }) => report.objects.filter(({ outcome }) => outcome !== 'unchanged');
// The early releases have a node selector that the server warns about.
const complaints = (logs) =>
  logs.filter(({ level, msg }) => level !== 'info' && !msg.includes('beta.kubernetes.io/os'));
const listed = ({ report }, field) =>
  Object.fromEntries(report.objects.filter((item) => item[field]?.length).map((item) => [item.kind, item[field]]));

async function coredns(rest = { autoupdate: 'merge' }) {
  const s = await cluster.scenario();
  const ship = ({ version, text }, into = s.folder) =>
    writeFiles({ 'all.yaml': `${JSON.stringify(settings(s.name, { ...rest, version }))}\n---\n${text}` }, into);

  /** All but the server's bookkeeping, the Service's address, and our marks. */
  function contentOf({ metadata, ...content }) {
    const unmarked = (map = {}) => Object.entries(map).filter(([key]) => !key.includes('kube-ensure.io/'));
    if (content.kind === 'Service') content.spec = { ...content.spec, clusterIP: undefined, clusterIPs: undefined };
    return { ...content, labels: unmarked(metadata.labels), annotations: unmarked(metadata.annotations) };
  }

  /** The server says what the edited manifest comes to, in a dry run under another name. */
  async function expectHolds(release, edits, kinds = release.objects.map(({ kind }) => kind)) {
    for (const kind of kinds) {
      const manifest = ofKind(release, kind);
      const twin = structuredClone(withMetadata(manifest, { name: 'twin' }));
      edits[kind]?.(twin);
      const wanted = await cluster.api.send('POST', `${collectionPath(twin)}?dryRun=All`, twin);
      const live = await cluster.api.get(manifest);
      const { version } = release;
      expect({ version, conflicts: switchOf(live, CONFLICTS), ...contentOf(live) }).toEqual({
        version,
        ...contentOf(wanted),
      });
    }
  }

  async function edit(edits) {
    for (const [kind, change] of Object.entries(edits)) {
      const live = await cluster.api.get(ofKind(FIRST, kind));
      change(live);
      await cluster.api.replace(live);
    }
  }

  ship(FIRST);
  expect((await s.onceAlone()).code).toBe(0);
  return { ...s, ship, expectHolds, edit };
}

/** The plan has the six edits, the new image, and exactly the objects that were then written, once each. */
function expectPredicted(plan, { version }, requests) {
  const written = requests.filter(isObjectWrite).map(({ resource }) => resource);
  expect({
    version,
    written: written.sort(),
    outcomes: new Set(updatedIn(plan).map(({ outcome }) => outcome)),
    edits: Object.values(listed(plan, 'edits')).flat().length,
    conflicts: listed(plan, 'conflicts'),
    diff: ofKind(plan.report, 'Deployment').diff,
  }).toEqual({
    version,
    written: updatedIn(plan).map(resourceOf).sort(),
    outcomes: new Set(['updated']),
    edits: 6,
    conflicts: {},
    diff: expect.stringMatching(new RegExp(`^\\+[ -]+image: coredns/coredns:${version}$`, 'm')),
  });
}

test('under once, six edits come through every release', async () => {
  expect(LATER).toHaveLength(10);
  const s = await coredns();
  await s.edit(SIX_EDITS);
  for (const release of LATER) {
    s.ship(release);
    const requests = await cluster.recordRequests();
    const result = await s.once();
    expect({ code: result.code, edits: listed(result, 'edits'), conflicts: listed(result, 'conflicts') }).toEqual({
      code: 0,
      edits: listed(result.plan, 'edits'),
      conflicts: {},
    });
    expectPredicted(result.plan, release, await requests());
    await s.expectHolds(release, SIX_EDITS);
    await s.expectAtRest();
  }
});

test('under run, six edits come through every release', async () => {
  const s = await coredns();
  const run = await (await s.run(['--interval', '1s'])).ready();
  await s.edit(SIX_EDITS);
  for (const release of LATER) {
    // Each step's requests begin where the last one's ended, so a late write would show.
    const requests = await cluster.recordRequests();
    const next = s.ship(release, scratchFolder());
    const plan = await kubeEnsure(['plan', next, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
    s.ship(release);
    await eventually(() => s.expectHolds(release, SIX_EDITS));
    await eventually(async () => expectPredicted(plan, release, await requests()), 5000);
  }
  await expectQuiet(cluster);
  await s.expectHolds(LAST, SIX_EDITS);
  expect(await run.metric('kube_ensure_conflicts')).toBe(0);
  expect(complaints(run.logs())).toEqual([]);
  expect(await run.stop('SIGTERM')).toBe(0);
  await s.expectAtRest();
});

test('another upstream address conflicts once, at 1.7.0, and is in sight until it is resolved', async () => {
  const s = await coredns();
  const corefile = ofKind(FIRST, 'ConfigMap');
  const textNow = async () => (await cluster.api.get(corefile)).data.Corefile;
  const at = LATER.findIndex(({ version }) => version === '1.7.0');
  const IN_CONFLICT = { ConfigMap: ['/data/Corefile'] };
  await s.edit(UPSTREAM);

  async function upgrade(release, conflicts) {
    s.ship(release);
    const result = await s.onceAlone();
    expect([release.version, result.code, listed(result, 'conflicts')]).toEqual([release.version, 0, conflicts]);
    return complaints(result.logs);
  }

  /** What an operator without the files sees. */
  async function inSight() {
    const [status, diff] = await Promise.all([
      s.status(),
      kubeEnsure(['diff', '--name', s.name, '--kubeconfig', cluster.kubeconfig, '-o', 'json']),
    ]);
    expect([status.code, diff.code]).toEqual([0, 0]);
    return { status: listed(status, 'conflicts'), diff: diff.report.objects };
  }
  const edited = { kind: 'ConfigMap', edits: expect.stringMatching(/^\+ +forward \. 10\.0\.0\.2/m) };
  const lacking = { conflicts: IN_CONFLICT.ConfigMap, missing: expect.stringMatching(/^\+ +max_concurrent 1000$/m) };

  for (const release of LATER.slice(0, at)) {
    expect(await upgrade(release, {})).toEqual([]);
    await s.expectHolds(release, UPSTREAM);
  }
  const mine = await textNow();
  for (const release of LATER.slice(at)) {
    await upgrade(release, IN_CONFLICT);
    expect(await textNow()).toBe(mine);
    await s.expectHolds(release, {}, ['ClusterRole']);
    await s.expectHolds(LATER[at - 1], {}, ['Deployment']);
    const waiting = { kind: 'Deployment', reason: expect.stringContaining('in conflict: /data/Corefile') };
    expect(await inSight()).toMatchObject({ status: IN_CONFLICT, diff: [{ ...edited, ...lacking }, waiting] });
  }
  expect(await s.events('kube-system')).toEqual(['Conflict coredns']);

  // The operator takes the release's change in by hand, and says so.
  const resolved = structuredClone(ofKind(LAST, 'ConfigMap'));
  UPSTREAM.ConfigMap(resolved);
  await cluster.api.patch(corefile, { metadata: { annotations: { [CONFLICTS]: null } }, data: resolved.data });
  expect(await upgrade(LAST, {})).toEqual([]);
  await s.expectHolds(LAST, UPSTREAM);
  const { status, diff } = await inSight();
  expect(diff).toMatchObject([{ ...edited, missing: '' }]);
  expect([status, diff[0].conflicts]).toEqual([{}, undefined]);
  await s.expectAtRest();
});

test('under run, a mirrored CoreDNS waits at its one true conflict, and one resolve lets it go on', async () => {
  const s = await coredns();
  const run = await (await s.run(['--interval', '1h'])).ready();
  const deployment = ofKind(FIRST, 'Deployment');
  const at = LATER.findIndex(({ version }) => version === '1.7.0');
  const edits = {
    ConfigMap: (target) => [UPSTREAM, SIX_EDITS].forEach(({ ConfigMap }) => ConfigMap(target)),
    Deployment({ spec }) {
      const [container] = spec.template.spec.containers;
      container.image = `mirror.example/${container.image}`;
    },
  };
  async function expectRuns(release, kinds) {
    await eventually(() => s.expectHolds(release, edits, kinds));
    const { containers } = (await cluster.api.get(deployment)).spec.template.spec;
    expect(containers[0].image).toBe(`mirror.example/coredns/coredns:${release.version}`);
  }
  await s.edit(edits);
  for (const release of LATER.slice(0, at)) {
    s.ship(release);
    await expectRuns(release);
  }

  s.ship(LATER[at]);
  await eventually(async () => {
    const status = await s.status();
    expect(listed(status, 'conflicts')).toEqual({ ConfigMap: ['/data/Corefile'] });
    const reason = expect.stringMatching(/coredns, which is in conflict: \/data\/Corefile/);
    expect(ofKind(status.report, 'Deployment')).toMatchObject({ outcome: 'deferred', behind: true, reason });
  });
  await expectRuns(LATER[at - 1], ['Deployment']);
  await cluster.api.delete(deployment);
  await eventually(() => s.expectHolds(LATER[at - 1], {}, ['Deployment']));
  await s.edit({ Deployment: edits.Deployment });

  const resolve = ['resolve', 'cm/coredns', '--take', 'mine', '--name', s.name, '--kubeconfig', cluster.kubeconfig];
  expect(await kubeEnsure(resolve)).toMatchObject({ code: 0, stdout: expect.stringContaining('/data/Corefile') });
  for (const release of LATER.slice(at)) {
    s.ship(release);
    await expectRuns(release, ['Deployment', 'ClusterRole']);
  }
  const { data } = await cluster.api.get(ofKind(FIRST, 'ConfigMap'));
  expect(data.Corefile).toMatch(/forward \. 10\.0\.0\.2\b.*corp\.example:53/s);
  await eventually(async () => expect((await s.status('--exit-code')).code).toBe(0));
  expect(await run.stop('SIGTERM')).toBe(0);
  await s.expectAtRest();
});

test('objects that were opted out at the first release catch up at the last, in one write each', async () => {
  const s = await coredns({});
  const targets = Object.keys(SIX_EDITS).map((kind) => ofKind(FIRST, kind));
  for (const target of targets) await cluster.api.annotate(target, { [SWITCH]: 'false' });
  await s.edit(SIX_EDITS);
  for (const release of LATER) {
    s.ship(release);
    expect((await s.onceAlone()).code).toBe(0);
  }
  await s.expectHolds(FIRST, SIX_EDITS);

  for (const target of targets) await cluster.api.annotate(target, { [SWITCH]: 'merge' });
  const requests = await cluster.recordRequests();
  const { plan } = await s.once();
  expect(updatedIn(plan)).toHaveLength(targets.length);
  expectPredicted(plan, LAST, await requests());
  await s.expectHolds(LAST, SIX_EDITS);
  await s.expectAtRest();
});
