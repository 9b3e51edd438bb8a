import fs from 'node:fs';
import path from 'node:path';
import { NEWEST, OLDEST } from '../support/binaries.js';
import { APF_SWITCH, directed, flowSchema, priorityLevel, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { kubeEnsure, ROOT, writeFiles } from '../support/product.js';
import { createScenario, useCluster } from '../support/scenario.js';

const WITH_BASE = { 'kube-ensure.io/base': expect.any(String) };
const SERVER = 'api-priority-and-fairness-config-producer-v1';
const shares = (count) => ({ spec: { limited: { nominalConcurrencyShares: count } } });
const sharesOf = (live) => live.spec.limited.nominalConcurrencyShares;
const low = priorityLevel('workload-low');

/** A copy of bootstrap/ that a test can edit. */
function bootstrapOn(cluster) {
  const s = createScenario(cluster, 'apf');
  const reset = () => fs.cpSync(path.join(ROOT, 'bootstrap'), s.folder, { recursive: true });
  const edit = (name, from, to) => {
    const text = fs.readFileSync(path.join(s.folder, name), 'utf8');
    expect(text).toMatch(from);
    writeFiles({ [name]: text.replace(from, to) }, s.folder);
  };
  reset();
  return { ...s, reset, edit, editLow: () => edit('suggested/priority-levels.yaml', /Shares: 100/, 'Shares: 150') };
}

const listAll = async ({ api }) =>
  (
    await Promise.all(
      [low, flowSchema('')].map(async (kind) => (await api.list(kind)).map((item) => ({ ...kind, ...item }))),
    )
  ).flat();

/** The server's pass ends with deleting what has its switch on and is not built in. */
async function awaitServersPass(cluster) {
  const canary = withMetadata(flowSchema('canary'), { annotations: { [APF_SWITCH]: 'true' } });
  await cluster.api.create(canary);
  await eventually(async () => expect(await cluster.api.get(canary)).toBeUndefined(), 100_000);
}

describe("beside the server's own ensurer", () => {
  const [newest, oldest, oracle] = [NEWEST, OLDEST, NEWEST].map((version) => useCluster({ version, concurrent: true }));

  test.concurrent.each([
    [NEWEST, newest],
    [OLDEST, oldest],
  ])('on %s, bootstrap/ changes no spec, and edits to it outlast the pass', async (_version, cluster) => {
    const specs = async () =>
      (await listAll(cluster)).map(({ spec, metadata }) => [metadata.name, metadata.generation, spec]);
    const stock = await specs();
    const shipped = await kubeEnsure(['once', '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
    expect(shipped.report.objects.map(({ outcome }) => outcome)).toEqual(Array(19).fill('unchanged'));
    expect(await specs()).toEqual(stock);

    const s = bootstrapOn(cluster);
    await s.expectAtRest();
    s.editLow();
    writeFiles(
      { 'suggested/mine.yaml': [withMetadata(flowSchema('mine'), { annotations: { [APF_SWITCH]: 'true' } })] },
      s.folder,
    );
    expect((await s.once()).outcomes).toMatchObject({
      'PriorityLevelConfiguration/workload-low': 'updated',
      'FlowSchema/mine': 'created',
    });

    await awaitServersPass(cluster);
    expect(sharesOf(await cluster.api.get(low))).toBe(150);
    expect((await cluster.api.get(flowSchema('mine'))).metadata.annotations).toEqual({
      [SWITCH]: 'true',
      ...WITH_BASE,
    });
    await s.expectAtRest();
  });

  test.concurrent('kube-apiserver decides each row as kube-ensure does', async () => {
    const { api } = oracle;
    const stock = await listAll(oracle);
    const isFixed = ({ metadata }) => ['exempt', 'catch-all'].includes(metadata.name);
    const rows = ['true', 'false', undefined, 'junk'].flatMap((text) =>
      [1, 2].flatMap((generation) => [true, false].map((drift) => ({ text, generation, drift }))),
    );
    // Fifteen objects for sixteen rows: a true switch on an untouched object is how every cluster starts.
    const cases = [
      ...stock
        .filter((item) => !isFixed(item))
        .map((item, index) => [item, rows.filter((_row, at) => at !== 1)[index]]),
      ...stock
        .filter(isFixed)
        .map((item, index) => [item, { text: ['false', undefined, 'junk', 'T'][index], generation: 1 }]),
    ];

    async function arrange() {
      for (const [{ apiVersion, kind, metadata, spec }, { text, generation, drift }] of cases) {
        const shifted = (by) =>
          kind === 'FlowSchema'
            ? { ...spec, matchingPrecedence: spec.matchingPrecedence + by }
            : { ...spec, limited: { ...spec.limited, lendablePercent: spec.limited.lendablePercent + by } };
        const target = { apiVersion, kind, metadata: { name: metadata.name, annotations: { [APF_SWITCH]: text } } };
        const final = drift ? shifted(1) : spec;
        await api.delete(target);
        await api.create({ ...target, spec: generation === 1 ? final : shifted(2) });
        if (generation === 2) await api.patch(target, { spec: final });
      }
    }
    // The server respells a valid switch when it writes for another reason; only the meaning is compared.
    const meaning = (text) => (text === 'T' ? 'true' : text);
    const observe = async () =>
      (await listAll(oracle)).map((live) => [
        live.kind,
        live.metadata.name,
        meaning(switchOf(live, APF_SWITCH)),
        live.spec,
      ]);

    // The server has only just started, so its next pass is most of a minute away.
    await arrange();
    const arranged = await observe();
    expect((await kubeEnsure(['once', '--kubeconfig', oracle.kubeconfig], { cwd: scratchFolder() })).code).toBe(0);
    const ours = await observe();
    expect(ours).not.toEqual(arranged);

    await arrange();
    await awaitServersPass(oracle);
    await eventually(async () => expect(await observe()).toEqual(ours), 70_000);
  });
});

describe('the three rows', () => {
  const cluster = useCluster();
  const levelOf = (result, name) => result.outcomes[`PriorityLevelConfiguration/${name}`];

  test('a built-in is handed back in one write, when back at stock and when dropped', async () => {
    const s = bootstrapOn(cluster);
    const writesToLow = async (requests) =>
      (await requests()).filter(({ name, isRead, dryRun }) => name === 'workload-low' && !isRead && !dryRun);
    s.editLow();
    await s.once();
    expect((await cluster.api.get(low)).metadata.annotations).toEqual({
      [SWITCH]: 'true',
      [APF_SWITCH]: 'false',
      ...WITH_BASE,
    });

    s.reset();
    let requests = await cluster.recordRequests();
    expect(levelOf(await s.once(), 'workload-low')).toBe('updated');
    expect(await writesToLow(requests)).toHaveLength(1);
    expect((await cluster.api.get(low)).metadata.annotations).toEqual({ [APF_SWITCH]: 'true', ...WITH_BASE });

    s.editLow();
    await s.once();
    s.edit(
      'suggested/priority-levels.yaml',
      /---\n[^\n]*\n[^\n]*\n[^\n]*\nmetadata:\n {2}name: workload-low[^]*?(?=---)/,
      '',
    );
    requests = await cluster.recordRequests();
    expect(levelOf(await s.once(), 'workload-low')).toBe('orphaned');
    expect(await writesToLow(requests)).toHaveLength(1);
    expect((await cluster.api.get(low)).metadata.annotations).toEqual({ [APF_SWITCH]: 'true', ...WITH_BASE });
  });

  test("an opt-out on the server's switch carries over into a spec of our own", async () => {
    const s = bootstrapOn(cluster);
    await cluster.api.patch(low, { ...shares(33), metadata: { annotations: { [APF_SWITCH]: 'false' } } });
    s.editLow();
    expect(levelOf(await s.once(), 'workload-low')).toBe('operator-owned');
    expect(switchOf(await cluster.api.get(low))).toBe('false');

    s.reset();
    expect(levelOf(await s.once(), 'workload-low')).toBe('operator-owned');
    await cluster.api.annotate(low, { [SWITCH]: 'true' });
    await s.once();
    const live = await cluster.api.get(low);
    expect([sharesOf(live), live.metadata.annotations]).toEqual([100, { [APF_SWITCH]: 'true', ...WITH_BASE }]);
  });

  test("an opt-out on our switch also stops the server's ensurer, and one on the server's stops us", async () => {
    const s = bootstrapOn(cluster);
    writeFiles({ 'mine.yaml': [priorityLevel('mine')] }, s.folder);
    await s.once();
    await cluster.api.patch(priorityLevel('system'), {
      ...shares(3),
      metadata: { annotations: { [SWITCH]: 'false' } },
    });
    await cluster.api.patch(priorityLevel('mine'), {
      ...shares(3),
      metadata: { annotations: { [APF_SWITCH]: 'false' } },
    });

    const result = await s.once();
    expect([levelOf(result, 'system'), levelOf(result, 'mine')]).toEqual(['operator-owned', 'operator-owned']);
    expect(switchOf(await cluster.api.get(priorityLevel('system')), APF_SWITCH)).toBe('false');
  });

  test("a patch of a built-in's spec is refused, as the server would fight it", async () => {
    const s = await cluster.scenario();
    s.ship([directed({ ...priorityLevel('leader-election'), ...shares(1) }, { mode: 'patch' })]);
    expect((await s.once()).of('leader-election').reason).toContain('ship the whole object');
  });

  test("a newer server's defaults are deferred to", async () => {
    const s = bootstrapOn(cluster);
    const high = priorityLevel('node-high');
    await cluster.api.patch(high, shares(41), { manager: SERVER });
    expect(levelOf(await s.onceAlone(), 'node-high')).toMatch(/deferred/);
    await cluster.api.patch(high, { spec: { limited: { lendablePercent: 1 } } });
    expect(levelOf(await s.onceAlone(), 'node-high')).toBe('updated');
  });

  test("spec.exempt is the operator's until the manifest sets it, and catch-all takes no other spec", async () => {
    const s = bootstrapOn(cluster);
    const exempt = priorityLevel('exempt');
    await cluster.api.patch(exempt, { spec: { exempt: { nominalConcurrencyShares: 9 } } });
    expect(levelOf(await s.once(), 'exempt')).toBe('unchanged');

    s.edit('mandatory/priority-levels.yaml', /Shares: 0/, 'Shares: 4');
    s.edit('mandatory/priority-levels.yaml', /Shares: 5/, 'Shares: 6');
    const result = await s.once();
    expect([result.code, levelOf(result, 'exempt'), levelOf(result, 'catch-all')]).toEqual([1, 'updated', 'failed']);
    expect(await cluster.api.get(exempt)).toMatchObject({
      spec: { exempt: { nominalConcurrencyShares: 4 } },
      metadata: { annotations: { [APF_SWITCH]: 'true' } },
    });
    expect(switchOf(await cluster.api.get(priorityLevel('catch-all')), APF_SWITCH)).toBe('true');
  });
});
