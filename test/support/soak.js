import assert from 'node:assert/strict';
import { CONFLICTS, directed, namespace, objectsIn, range, SWITCH, switchOf, withMetadata } from './objects.js';
import { eventually, scratchFolder, sleep } from './processes.js';
import { launchRun, settings, writeFiles } from './product.js';
import { startProxy } from './proxy.js';
import { seededRandom } from './random.js';

const NAME = 'soak';
const { configMap } = objectsIn(NAME);
const STATE = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'kube-ensure' } };

/**
 * A `merge` object's data. Releases change `key`, `contested` and the last line of `text`. The operator changes
 * `contested`, the first line, and the rest, so only `contested` can conflict.
 */
function mergedData({ value }, { line = 'shipped', ...fields } = {}) {
  const text = `${line}\nbetween\n${value}\n`;
  const data = { key: value, contested: value, tuned: 'shipped', optional: 'shipped', text, ...fields };
  return Object.fromEntries(Object.entries(data).filter(([, item]) => item !== null));
}

/**
 * Three instances keep `count` objects, a quarter of them under `merge`, while an operator, releases, crashes and faults
 * interfere. The invariants are asserted after every round. The first instance is never killed, so that a leak would
 * show in its samples.
 */
export async function soak(cluster, { seed, count, durationMs, roundMs, onRound = () => {} }) {
  const random = seededRandom(seed);
  const { api } = cluster;
  const tally = {};
  let serial = 0;
  const newSlot = () => ({ name: `m${serial}`, tier: serial++ % 2 === 0 ? 'mandatory' : 'suggested', value: 'first' });
  const slots = range(count - Math.floor(count / 4)).map(newSlot);
  const newMergeSlot = () => ({ name: `merged${serial++}`, value: 'first' });
  const mergeSlots = range(count - slots.length).map(newMergeSlot);
  /** The operator's edits to each `merge` object: they must stay, in the bundle or out of it. */
  const edits = new Map();
  /** The `merge` objects that are opted out for now. */
  const paused = new Set();
  /** What the operator owns: it must keep its UID and value, in the bundle or out of it. */
  const owned = new Map();
  /** The UID of each object in the bundle, until the operator deletes it. */
  const uids = new Map();

  await api.create(namespace(NAME));
  const stranger = await api.create(
    withMetadata(configMap('stranger'), {
      labels: { [`bundle.kube-ensure.io/${NAME}`]: 'suggested' },
      annotations: { [SWITCH]: 'true' },
    }),
  );
  owned.set('stranger', stranger);

  const ship = ({ folder }) =>
    writeFiles(
      {
        'bundle.yaml': [
          settings(NAME),
          ...slots.map(({ name, tier, value }) => directed(configMap(name, { key: value }), { tier })),
          ...mergeSlots.map((slot) => directed(configMap(slot.name, mergedData(slot)), { 'autoupdate-spec': 'merge' })),
        ],
      },
      folder,
    );
  const launch = async (instance) =>
    (instance.run = await launchRun([
      instance.folder,
      '--kubeconfig',
      instance.proxy.kubeconfig,
      '--interval',
      '10s',
      '--request-timeout',
      '5s',
    ]));
  const instances = await Promise.all(
    range(3).map(async () => ({ folder: scratchFolder(), proxy: await startProxy(cluster) })),
  );
  const free = () => random.pick(slots.filter(({ name }) => !owned.has(name)));
  const unlessMissing = (error) => assert.equal(error.status, 404, error.message);

  const EDITS = {
    edit: () => api.patch(configMap(free().name), { data: { key: 'edited' } }).catch(unlessMissing),
    add: () => api.patch(configMap(free().name), { data: { added: 'x' } }).catch(unlessMissing),
    delete() {
      const { name } = free();
      uids.delete(name);
      return api.delete(configMap(name));
    },
    async optOut() {
      const { name, tier } = free();
      const live = await api
        .patch(configMap(name), { metadata: { annotations: { [SWITCH]: 'false' } }, data: { key: `mine-${serial++}` } })
        .catch(unlessMissing);
      if (live && tier === 'suggested') owned.set(name, live);
    },
    async optIn() {
      const slot = random.pick(slots.filter(({ name }) => owned.has(name)));
      if (slot && owned.delete(slot.name)) await api.annotate(configMap(slot.name), { [SWITCH]: 'true' });
    },
    async mergeEdit() {
      const { name } = random.pick(mergeSlots);
      const field = random.pick(['contested', 'tuned', 'added', 'optional']);
      const data = { [field]: field === 'optional' ? null : `mine-${serial++}` };
      if (await api.patch(configMap(name), { data }).catch(unlessMissing))
        edits.set(name, { ...edits.get(name), ...data });
    },
    async mergeEditLine() {
      const { name } = random.pick(mergeSlots);
      const line = `mine-${serial++}`;
      const live = await api.get(configMap(name));
      if (!live) return;
      // As with `kubectl edit`, the write fails if a release has come in since the read.
      const written = await api
        .replace({ ...live, data: { ...live.data, text: live.data.text.replace(/.*/, line) } })
        .catch((error) => assert.equal(error.status, 409, error.message));
      if (written) edits.set(name, { ...edits.get(name), line });
    },
    async mergeSwitchOrDelete() {
      const { name } = random.pick(mergeSlots);
      if (random.chance(0.3)) {
        for (const record of [uids, edits, paused]) record.delete(name);
        return api.delete(configMap(name));
      }
      const value = paused.delete(name) ? 'merge' : 'false';
      const live = await api.annotate(configMap(name), { [SWITCH]: value }).catch(unlessMissing);
      if (live && value === 'false') paused.add(name);
    },
  };
  const UPHEAVALS = {
    async release() {
      for (const slot of range(10).map(() => random.pick(slots))) slot.value = `v${serial++}`;
      for (const index of range(2).map(() => random.below(slots.length))) {
        uids.delete(slots[index].name);
        slots[index] = newSlot();
      }
      for (const slot of mergeSlots) if (random.chance(0.5)) slot.value = `v${serial++}`;
      const dropped = random.below(mergeSlots.length);
      uids.delete(mergeSlots[dropped].name);
      mergeSlots[dropped] = newMergeSlot();
      for (const instance of instances) await sleep(random.below(1000), ship(instance));
    },
    async kill() {
      const instance = instances[1 + random.below(2)];
      await instance.run.stop();
      await launch(instance);
    },
    async faults() {
      const { proxy } = random.pick(instances);
      const odds = seededRandom(random.below(1e9));
      proxy.intercept = () => odds.chance(0.3) && odds.pick([{ status: 500 }, { status: 429 }, 'reset', 'lose-reply']);
      if (random.chance(0.5)) proxy.blackHole();
      else proxy.cut();
    },
    async restart() {
      await cluster.kill();
      await cluster.start();
    },
  };
  const play = (moves, name) => ((tally[name] = (tally[name] ?? 0) + 1), moves[name]());
  const listAll = async () => new Map((await api.list(configMap(''))).map((live) => [live.metadata.name, live]));

  /** These hold at every moment. */
  function checkSafety(all) {
    for (const [name, { metadata, data }] of owned)
      assert.deepEqual([name, all.get(name)?.metadata.uid, all.get(name)?.data], [name, metadata.uid, data]);
    for (const [name, uid] of uids) assert.equal(all.get(name)?.metadata.uid, uid, `${name} was deleted`);
    for (const name of new Set([...edits.keys(), ...mergeSlots.map((slot) => slot.name)])) {
      const live = all.get(name);
      assert.ok(live || !edits.has(name), `${name} was deleted with its edits`);
      if (!live) continue;
      // Whichever release it has by now, it has the whole of that one.
      assert.deepEqual([name, live.data], [name, mergedData({ value: live.data.key }, edits.get(name))]);
      const possible = [undefined, edits.get(name)?.contested && '/data/contested'];
      assert.ok(possible.includes(switchOf(live, CONFLICTS)), `${name} has conflicts: ${switchOf(live, CONFLICTS)}`);
    }
    for (const { run } of instances) assert.equal(run.exitCode, null, run.output.stderr.slice(-2000));
  }

  /** This holds once things have calmed down. */
  async function awaitConvergence() {
    for (const { proxy } of instances) proxy.intercept = () => undefined;
    const all = await eventually(async () => {
      const found = await listAll();
      for (const { name, value } of slots)
        if (!owned.has(name)) assert.deepEqual([name, found.get(name)?.data], [name, { key: value }]);
      for (const { name, value } of mergeSlots)
        if (!paused.has(name)) assert.deepEqual([name, found.get(name)?.data.key], [name, value]);
      return found;
    }, 120_000);
    checkSafety(all);
    for (const { name } of [...slots, ...mergeSlots]) uids.set(name, all.get(name).metadata.uid);
  }

  async function sample() {
    const [{ run }] = instances;
    // Only what is needed is kept, or the test's own memory would grow.
    for (const instance of instances) instance.run.output.stderr = instance.run.output.stderr.slice(-10_000);
    for (const instance of instances) instance.proxy.requests.length = 0;
    return {
      mib: (await run.metric('process_resident_memory_bytes')) / 2 ** 20,
      sockets: await run.metric('nodejs_active_resources', '"TCPSocketWrap"'),
      files: await run.metric('process_open_fds'),
      timers: await run.metric('nodejs_active_resources', '"Timeout"'),
    };
  }

  try {
    for (const instance of instances) await (ship(instance), await launch(instance)).ready(120_000);
    await awaitConvergence();
    const upheavals = Object.keys(UPHEAVALS);
    const startedAt = performance.now();
    for (let round = 0; round < upheavals.length || performance.now() - startedAt < durationMs; round += 1) {
      // The first rounds take each upheaval in turn, so that even a short run has them all.
      await play(UPHEAVALS, upheavals[round] ?? random.pick(upheavals));
      if (random.chance(0.5)) await play(UPHEAVALS, random.pick(upheavals.slice(0, -1)));
      for (const end = performance.now() + roundMs; performance.now() < end; await sleep(50)) {
        await play(EDITS, random.pick(Object.keys(EDITS)));
        if (random.chance(0.05)) checkSafety(await listAll());
      }
      await awaitConvergence();
      onRound({ seconds: (performance.now() - startedAt) / 1000, ...(await sample()) });
    }

    // Each object catches up with what it has missed. A release in calm collects what faults kept others from deleting.
    for (const { name } of mergeSlots) {
      if (paused.delete(name)) await api.annotate(configMap(name), { [SWITCH]: 'merge' });
    }
    for (const slot of mergeSlots) slot.value = 'last';
    instances.forEach(ship);
    await awaitConvergence();
    const all = await listAll();
    for (const { name } of mergeSlots)
      if (edits.get(name)?.contested) assert.equal(switchOf(all.get(name), CONFLICTS), '/data/contested', name);
    await eventually(async () => {
      const stored = (await api.list(STATE)).flatMap(
        ({ metadata }) => /\.manifests-(\w+)/.exec(metadata.name)?.[1] ?? [],
      );
      const revisions = new Set(stored).size;
      assert.ok(revisions > 0 && revisions <= 10, `${revisions} revisions are stored`);
      assert.ok(stored.length <= revisions * instances.length, `${stored.length} ConfigMaps hold them`);
    });

    // What left the bundle is pruned, or else let go.
    const isKept = ({ metadata }) => metadata.name !== 'stranger' && metadata.labels?.[`bundle.kube-ensure.io/${NAME}`];
    await eventually(async () => assert.equal([...(await listAll()).values()].filter(isKept).length, count), 120_000);
    checkSafety(await listAll());
    for (const { run } of instances) await run.ready();
    return tally;
  } finally {
    await Promise.all(instances.map(({ run, proxy }) => (proxy.stop(), run?.stop())));
  }
}
