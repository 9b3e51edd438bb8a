import { directed, IGNORE, SWITCH, withMetadata } from '../support/objects.js';
import { writeFiles } from '../support/product.js';
import { changedLines, MERGES, releasesOn } from '../support/releases.js';
import { createScenario, useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { release, plannedRelease, diff, records, expectAtRest } = releasesOn(cluster);

const dataOf = async (target) => (await cluster.api.get(target)).data;
const verdictOf = ({ behind, edits, conflicts }) => ({ behind, edits, conflicts });

function corefile({ health = 'health', forward = '/etc/resolv.conf', cache = 30, stub = false } = {}) {
  const lines = [health, 'ready', 'prometheus :9153', `forward . ${forward}`, 'loop', 'reload', `cache ${cache}`];
  const zone = stub ? 'corp.test:53 {\n  forward . 10.0.0.1\n}\n' : '';
  return `${zone}.:53 {\n  errors\n${lines.map((line) => `  ${line}\n`).join('')}}\n`;
}
const dns = (s, options) => s.configMap('coredns', { Corefile: corefile(options) });

describe('the base', () => {
  test.concurrent('of an object that was edited before the first run is the first manifest that met it', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(dns(s, { stub: true }));
    expect((await release(s, [dns(s)])).of('coredns').outcome).toBe('operator-owned');
    const second = [dns(s, { cache: 60 })];
    expect((await release(s, second)).of('coredns')).toMatchObject({ outcome: 'operator-owned', behind: true });
    const { edits, missing } = (await diff(s)).of('coredns');
    expect([changedLines(edits), changedLines(missing)]).toEqual([
      ['+corp.test:53 {', '+forward . 10.0.0.1', '+}'],
      ['-cache 30', '+cache 60'],
    ]);

    await cluster.api.annotate(dns(s), { [SWITCH]: 'merge' });
    expect(verdictOf((await plannedRelease(s, second)).of('coredns'))).toEqual({ edits: ['/data/Corefile'] });
    expect(await dataOf(dns(s))).toEqual({ Corefile: corefile({ cache: 60, stub: true }) });
    await expectAtRest(s);
  });

  test.concurrent('goes with an object into a renamed bundle', async () => {
    const s = await cluster.scenario();
    const renamed = createScenario(cluster, `${s.name}-renamed`);
    const objects = (theirs) => ['plain', 'edited'].map((name) => s.configMap(name, { mine: '1', theirs }));
    const [plain, edited] = objects('1');
    await release(s, objects('1'), MERGES);
    await cluster.api.patch(edited, { data: { mine: 'edited' } });

    for (const [theirs, ...flags] of [['2', '--adopt'], ['3']]) {
      const result = await plannedRelease(renamed, objects(theirs), MERGES, ...flags);
      expect(result.outcomes).toEqual({ 'ConfigMap/plain': 'updated', 'ConfigMap/edited': 'updated' });
      expect([verdictOf(result.of('plain')), verdictOf(result.of('edited'))]).toEqual([{}, { edits: ['/data/mine'] }]);
      expect([await dataOf(plain), await dataOf(edited)]).toEqual([
        { mine: '1', theirs },
        { mine: 'edited', theirs },
      ]);
    }
  });

  test.concurrent('of a value in conflict goes with it into a renamed bundle', async () => {
    const s = await cluster.scenario();
    const settings = (key) => s.configMap('a', { key });
    await release(s, [settings('1')], MERGES);
    await cluster.api.patch(settings('1'), { data: { key: 'mine' } });
    await release(s, [settings('2')], MERGES);

    const renamed = createScenario(cluster, `${s.name}-renamed`);
    const result = await plannedRelease(renamed, [settings('2')], MERGES, '--adopt');
    for (const { of } of [result, await renamed.status()])
      expect(of('a')).toMatchObject({ behind: true, conflicts: ['/data/key'] });
  });

  describe.each([
    [
      'leaves the bundle and comes back',
      async (s) => {
        const { outcomes } = await release(s, [s.configMap('other')], MERGES);
        expect(outcomes).toMatchObject({ 'ConfigMap/merged': 'orphaned', 'ConfigMap/owned': 'orphaned' });
      },
    ],
    ['loses its inventory', (s) => cluster.api.delete(s.head)],
  ])('stays with an object that %s', (_, interrupt) => {
    test.concurrent('under merge, and while it is opted out', async () => {
      const s = await cluster.scenario();
      const objects = (first, second) => [
        ...['merged', 'owned'].map((name) => s.configMap(name, { mine: '1', first, second })),
        s.configMap('other'),
      ];
      const [merged, owned] = objects('1', '1');
      await release(s, objects('1', '1'), MERGES);
      await cluster.api.annotate(owned, { [SWITCH]: 'false' });
      for (const target of [merged, owned]) await cluster.api.patch(target, { data: { mine: 'edited' } });
      await release(s, objects('2', '1'), MERGES);
      await interrupt(s);

      const back = await plannedRelease(s, objects('2', '2'), MERGES);
      expect(verdictOf(back.of('merged'))).toEqual({ edits: ['/data/mine'] });
      expect(back.of('owned')).toMatchObject({ outcome: 'operator-owned', behind: true });
      await cluster.api.annotate(owned, { [SWITCH]: 'merge' });
      expect(verdictOf((await release(s, objects('2', '2'), MERGES)).of('owned'))).toEqual({ edits: ['/data/mine'] });
      for (const target of [merged, owned])
        expect(await dataOf(target)).toEqual({ mine: 'edited', first: '2', second: '2' });
    });
  });

  test.concurrent('of a text in conflict stays, so taking the line back lets the other lines in', async () => {
    const s = await cluster.scenario();
    await release(s, [dns(s)], MERGES);
    await cluster.api.patch(dns(s), { data: dns(s, { forward: '10.0.0.2' }).data });
    const second = await release(s, [dns(s, { forward: '8.8.8.8', health: 'health :8081' })], MERGES);
    expect(second.of('coredns').conflicts).toEqual(['/data/Corefile']);

    const third = await plannedRelease(s, [dns(s, { health: 'health :8081', cache: 60 })], MERGES);
    expect(await dataOf(dns(s))).toEqual(dns(s, { forward: '10.0.0.2', health: 'health :8081', cache: 60 }).data);
    expect(verdictOf(third.of('coredns'))).toEqual({ edits: ['/data/Corefile'] });
    expect((await s.status('--exit-code')).code).toBe(0);
  });

  test.concurrent('is missing: each difference is a conflict, and nothing is overwritten', async () => {
    const s = await cluster.scenario();
    const settings = (theirs) => s.configMap('a', { mine: '1', same: '1', theirs });
    await release(s, [settings('1')], MERGES);
    await cluster.api.patch(settings('1'), { data: { mine: 'edited' } });
    for (const stored of await s.storedManifests())
      await cluster.api.delete({ ...stored, apiVersion: 'v1', kind: 'ConfigMap' });

    const result = await plannedRelease(s, [settings('2')], MERGES);
    expect(await dataOf(settings('2'))).toEqual({ mine: 'edited', same: '1', theirs: '1' });
    const status = await s.status('--exit-code');
    for (const { behind, conflicts } of [result.of('a'), status.of('a'), (await expectAtRest(s)).of('a')])
      expect([behind, conflicts?.toSorted()]).toEqual([true, ['/data/mine', '/data/theirs']]);
    expect([result.plan.code, status.code]).toEqual([3, 3]);
  });
});

describe('behind', () => {
  const IMAGE = '/spec/template/spec/containers/0/image';
  const web = (s, image) => s.deployment('web', {}, { image });
  const setImage = (s) => cluster.api.patch(web(s), [{ op: 'replace', path: IMAGE, value: 'app:mine' }]);

  test.concurrent.each([
    ['an opt-out', { [SWITCH]: 'false' }, 0],
    ['ignore', { [IGNORE]: IMAGE }, 0],
    ['a conflict', { [SWITCH]: 'merge' }, 3],
  ])('is said by once, plan and status when %s keeps a change out', async (_, annotations, planCode) => {
    const s = await cluster.scenario();
    await release(s, [web(s, 'app:1')]);
    await cluster.api.annotate(web(s), annotations);
    await setImage(s);
    expect((await release(s, [web(s, 'app:1')])).of('web').behind).toBeUndefined();

    const first = await plannedRelease(s, [web(s, 'app:2')]);
    const [plan, status, atRest] = [await s.plan('--exit-code'), await s.status(), await expectAtRest(s)];
    expect([first.plan.code, plan.code]).toEqual([planCode, planCode]);
    for (const result of [first.plan, first, plan, status, atRest]) {
      expect(result.of('web')).toMatchObject({ behind: true });
      expect(result.of('web').reason ?? '').not.toMatch(/matches/);
    }
    expect((await cluster.api.get(web(s))).spec.template.spec.containers[0].image).toBe('app:mine');

    await cluster.api.patch(web(s), [{ op: 'replace', path: IMAGE, value: 'app:2' }]);
    const caughtUp = await release(s, [web(s, 'app:2')]);
    expect([caughtUp.of('web').behind, (await s.status()).of('web').behind]).not.toContain(true);
  });

  test.concurrent('is not said of an object whose manifest ignores a field that no release changed', async () => {
    const s = await cluster.scenario();
    const settings = (theirs) => directed(s.configMap('a', { mine: '1', theirs }), { ignore: '/data/mine' });
    await release(s, [settings('1')]);
    await cluster.api.patch(settings('1'), { data: { mine: 'edited' } });
    const result = await plannedRelease(s, [settings('2')]);
    expect([result.of('a').behind, (await s.status()).of('a').behind]).not.toContain(true);
    expect(await dataOf(settings('2'))).toEqual({ mine: 'edited', theirs: '2' });
  });
});

describe('every command agrees', () => {
  const version = (s, x) => [s.configMap('a', { x, w: x })];
  const edit = (s, x) => cluster.kubectl('-n', s.name, 'patch', 'configmap/a', '-p', JSON.stringify({ data: { x } }));

  async function inConflict() {
    const s = await cluster.scenario();
    await release(s, version(s, '1'), MERGES);
    await edit(s, 'mine');
    expect((await release(s, version(s, '2'), MERGES)).of('a').conflicts).toEqual(['/data/x']);
    return s;
  }

  test.concurrent('that a pin which a rollback had made too is overwritten, and can be had back', async () => {
    const s = await cluster.scenario();
    await release(s, version(s, '2'), MERGES);
    await edit(s, '1');
    await release(s, version(s, '1'), MERGES);
    expect((await plannedRelease(s, version(s, '2'), MERGES)).of('a').overwritten).toEqual(['kubectl-patch']);
    expect((await records(s, 'overwritten')).map(({ fields }) => fields)).toEqual([['/data/x']]);
  });

  test.concurrent('that the end of an ignore reverts no edit', async () => {
    const s = await cluster.scenario();
    await release(s, version(s, '1'));
    await cluster.api.annotate(version(s)[0], { [IGNORE]: '/data/x' });
    await release(s, version(s, '2'));
    await cluster.api.annotate(version(s)[0], { [IGNORE]: null });
    const result = (await plannedRelease(s, version(s, '2'))).of('a');
    expect([result.reason, result.overwritten]).toEqual(['the bundle changed', undefined]);
    expect(await records(s, 'overwritten')).toEqual([]);
  });

  test.concurrent('that an opt-out is no conflict', async () => {
    const s = await inConflict();
    await cluster.api.annotate(version(s)[0], { [SWITCH]: 'false' });
    const { plan } = await plannedRelease(s, version(s, '2'), MERGES);
    expect([plan.code, (await s.status('--exit-code')).code, plan.of('a').behindBecause]).toEqual([0, 0, 'opt-out']);
  });

  test.concurrent('that kubectl replace declines nothing', async () => {
    const s = await inConflict();
    const mine = withMetadata(s.configMap('a', { x: 'mine', w: '2' }), { annotations: { [SWITCH]: 'merge' } });
    await cluster.kubectl('replace', '-f', `${writeFiles({ 'a.yaml': [mine] })}/a.yaml`);
    expect((await plannedRelease(s, version(s, '2'), MERGES)).of('a').conflicts).toEqual(['/data/x']);
    await expectAtRest(s);
  });

  test.concurrent('on a conflict that has come or gone since the last pass', async () => {
    const s = await inConflict();
    const seen = async () => [await s.status(), await diff(s), await s.plan()].map((it) => it.of('a').conflicts);
    await edit(s, '1');
    expect(await seen()).toEqual([undefined, undefined, undefined]);
    await cluster.api.annotate(version(s)[0], { [SWITCH]: 'false' });
    await release(s, version(s, '3'), MERGES);
    await cluster.api.patch(version(s)[0], { metadata: { annotations: { [SWITCH]: 'merge' } }, data: { w: 'mine' } });
    expect(await seen()).toEqual([['/data/w'], ['/data/w'], ['/data/w']]);
  });
});
