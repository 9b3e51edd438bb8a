import path from 'node:path';
import { directed, mandatory, range } from '../support/objects.js';
import { eventually, scratchFolder, sleep } from '../support/processes.js';
import { ROOT } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectRepaired, outlastGrace } from '../support/sidecar.js';

// Most of the time here goes into waiting for Leases, so the tests run side by side, each with its own bundle.
const cluster = useCluster({ concurrent: true });
let servers;
beforeAll(async () => void (servers = [cluster, await cluster.addServer()]));
const LONG_MS = 100_000;

/** Two releases, `old` and `new`: one object changes, one goes, one comes and one stays. */
async function fleet(name, versions = {}) {
  const s = await cluster.scenario(name);
  const release = (tag) => [
    mandatory(s.configMap('changes', { key: tag })),
    s.configMap(`only-${tag}`),
    s.configMap('stays'),
  ];
  const logs = await Promise.all(servers.map((server) => server.recordRequests()));
  let count = 0;
  const ship = (tag, folder) => s.ship(release(tag), { version: versions[tag] }, folder);
  return {
    ...s,
    ship,
    async start(tag, flags = [], options = {}) {
      const from = ship(tag, scratchFolder());
      const run = await s.run(flags, { from, kubeconfig: servers[count++ % 2].kubeconfig, ...options });
      return Object.assign(await run.ready(LONG_MS), { from });
    },
    state: async () =>
      [
        (await cluster.api.get(s.configMap('changes'))).data.key,
        ...(await s.configMapNames()).filter((item) => item.startsWith('only')),
      ].join(' '),
    reach(state) {
      return eventually(async () => expect(await this.state()).toBe(state), LONG_MS);
    },
    /** For each object, how many writes the two servers accepted. */
    async writes() {
      const all = (await Promise.all(logs.map((requests) => requests()))).flat();
      const accepted = all.filter(
        ({ uri, isRead, dryRun, code }) => uri.includes(`/${name}/configmaps/`) && !isRead && !dryRun && code < 300,
      );
      return accepted.reduce((counts, item) => ({ ...counts, [item.name]: (counts[item.name] ?? 0) + 1 }), {});
    },
  };
}

const THERE = { changes: 2, 'only-old': 2, 'only-new': 1, stays: 1 };
const THERE_AND_BACK = { changes: 3, 'only-old': 3, 'only-new': 2, stays: 1 };
const stopAll = async (runs) =>
  expect(await Promise.all(runs.map((run) => run.stop('SIGTERM')))).toEqual(runs.map(() => 0));

/** As a Deployment does it: start one, then stop one. `whileMixed` runs with the last old instance still there. */
async function roll(f, running, tag, { flags, options = [], stop = (run) => run.stop('SIGTERM'), whileMixed }) {
  const next = [];
  for (const [index, run] of running.entries()) {
    next.push(await f.start(tag, flags, options[index]));
    if (index === running.length - 1) await whileMixed(next);
    await stop(run, index);
  }
  return next;
}

async function startThree(f, tag, flags, options = []) {
  const runs = [];
  for (const index of range(3)) runs.push(await f.start(tag, flags, options[index]));
  return runs;
}

const skewed = (hours) => ({
  nodeFlags: ['--require', path.join(ROOT, 'test/support/skewed-clock.cjs')],
  env: { CLOCK_SKEW_MS: `${hours * 3_600_000}` },
});

test.concurrent.each([
  ['plain', {}],
  ['killed', { stop: (run, index) => run.stop(index === 2 ? 'SIGKILL' : 'SIGTERM') }],
  ['skewed', { options: [skewed(1), undefined, skewed(-1)] }],
])(
  'without versions, the cluster changes once, when the last old instance has gone: %s',
  async (name, how) => {
    const f = await fleet(name);
    const expectStandby = (state) => async (standbys) => {
      expect(await f.state()).toBe(state);
      for (const run of standbys) {
        expect(await run.metric('kube_ensure_standby_info', 'waiting_for=')).toBe(1);
        expect(run.logged(/standing by for \S+, which has revision/)).not.toEqual([]);
      }
    };
    let runs = await startThree(f, 'old', [], how.options);
    runs = await roll(f, runs, 'new', { ...how, whileMixed: expectStandby('old only-old') });
    await f.reach('new only-new');
    runs = await roll(f, runs, 'old', { ...how, whileMixed: expectStandby('new only-new') });
    await f.reach('old only-old');
    expect(await f.writes()).toEqual(THERE_AND_BACK);
    expect(await f.leases()).toHaveLength(3);
    await stopAll(runs);
  },
  300_000,
);

test.concurrent(
  'a higher version is selected at once but prunes last; a rollback waits for the last newer instance',
  async () => {
    const f = await fleet('versions', { old: '1.9.0', new: '1.10.0' });
    const flags = ['--allow-downgrade'];
    let runs = await startThree(f, 'old', flags);
    const expectBothKept = async () => {
      await f.reach('new only-new only-old');
      await outlastGrace(cluster);
      expect(await f.state()).toBe('new only-new only-old');
    };
    runs = await roll(f, runs, 'new', { flags, whileMixed: expectBothKept });
    await f.reach('new only-new');
    runs = await roll(f, runs, 'old', { flags, whileMixed: async () => expect(await f.state()).toBe('new only-new') });
    await f.reach('old only-old');
    expect(await f.writes()).toEqual(THERE_AND_BACK);
    await stopAll(runs);
  },
  300_000,
);

test.concurrent(
  'an instance frozen past its Lease wakes as a standby, undoes nothing, and leads the way back',
  async () => {
    const f = await fleet('frozen');
    const old = await startThree(f, 'old');
    const runs = await roll(f, old, 'new', {
      stop: (run, index) => (index === 2 ? run.kill('SIGSTOP') : run.stop('SIGTERM')),
      whileMixed: () => {},
    });
    await f.reach('new only-new');

    old[2].kill('SIGCONT');
    await eventually(async () => expect(await old[2].metric('kube_ensure_standby')).toBe(1));
    await sleep(2000);
    expect({ writes: await f.writes(), leases: (await f.leases()).length }).toEqual({ writes: THERE, leases: 4 });
    await stopAll(runs);
    await f.reach('old only-old');
    expect(await f.writes()).toEqual(THERE_AND_BACK);
    await stopAll([old[2]]);
  },
  300_000,
);

test.concurrent(
  'files that change at different moments change the cluster once; and the last instance alive repairs',
  async () => {
    const f = await fleet('staggered');
    const runs = await startThree(f, 'old');
    for (const [from, to] of [
      ['old', 'new'],
      ['new', 'old'],
    ]) {
      for (const run of runs.slice(0, 2)) {
        f.ship(to, run.from);
        await eventually(async () => expect(await run.metric('kube_ensure_standby')).toBe(1));
        expect(await f.state()).toBe(`${from} only-${from}`);
      }
      f.ship(to, runs[2].from);
      await f.reach(`${to} only-${to}`);
    }
    expect(await f.writes()).toEqual(THERE_AND_BACK);

    await Promise.all(runs.slice(0, 2).map((run) => run.stop()));
    await cluster.api.delete(f.configMap('stays'));
    await eventually(async () => expect(await cluster.api.get(f.configMap('stays'))).toBeDefined());
    // The dead instances' Leases have not even expired, so there was no failover to wait for.
    expect(await f.leases()).toHaveLength(3);
    await eventually(async () => expect(await f.leases()).toHaveLength(1));
    await stopAll(runs.slice(2));
  },
  300_000,
);

test.concurrent('an old instance that has not heard of the new selection does not undo it', async () => {
  const f = await fleet('deaf', { old: '1.0.0', new: '2.0.0' });
  const proxy = await cluster.proxy();
  proxy.intercept = ({ isWatch, url }) => isWatch && url.includes('/namespaces/kube-ensure/') && 'hang';
  const run = await f.start('old', ['--request-timeout', '0'], { kubeconfig: proxy.kubeconfig });
  f.ship('new');
  expect((await f.onceAlone()).outcomes).toMatchObject({
    'ConfigMap/changes': 'updated',
    'ConfigMap/only-old': 'deferred',
  });
  await eventually(async () => expect(await run.metric('kube_ensure_standby')).toBe(1));
  expect((await f.writes()).changes).toBe(2);
  await stopAll([run]);
});

test.concurrent(
  'once stands by for a live rival and outwaits a dead one; remove is refused while one runs',
  async () => {
    const f = await fleet('rivals');
    const run = await f.start('old');
    f.ship('new');
    for (const { code, report } of await Promise.all([f.onceAlone(), f.plan()])) {
      expect([code, report.standby, report.reason]).toEqual([
        3,
        true,
        expect.stringContaining((await f.leases())[0].spec.holderIdentity),
      ]);
    }
    const [allowed, removal, status] = await Promise.all([f.onceAlone('--allow-standby'), f.remove(), f.status()]);
    expect([allowed.code, removal.code, removal.report.reason]).toEqual([
      0,
      1,
      expect.stringContaining('stop it first'),
    ]);
    expect(status.report.instances).toMatchObject([{ revision: status.report.revision, selected: true }]);
    expect(await f.state()).toBe('old only-old');

    await run.stop();
    expect((await f.onceAlone()).code).toBe(0);
    expect([await f.state(), await f.leases()]).toEqual(['new only-new', []]);
  },
);

test.concurrent('a lower version only creates missing mandatory objects, until it may downgrade', async () => {
  const f = await fleet('lower', { old: '1.0.0', new: '2.0.0' });
  f.ship('new');
  await f.onceAlone();
  const run = await f.start('old');
  expect(run.logged(/--allow-downgrade/)).toHaveLength(1);
  expect(await f.state()).toBe('new only-new');
  await cluster.api.delete(f.configMap('changes'));
  await f.reach('old only-new');
  await stopAll([run]);

  f.ship('old');
  expect((await f.onceAlone()).code).toBe(3);
  expect((await f.onceAlone('--allow-downgrade')).code).toBe(0);
  expect(await f.state()).toBe('old only-old');
});

test.concurrent('a recreation waits until all instances agree', async () => {
  const s = await cluster.scenario('recreation');
  const release = (image) => [directed(s.job('job', {}, { image }), { recreate: 'true' }), s.configMap('a')];
  const old = await (
    await s.run([], { from: s.ship(release('app:1'), { version: '1.0.0' }, scratchFolder()) })
  ).ready();
  s.ship(release('app:2'), { version: '2.0.0' });
  const run = await (await s.run()).ready();
  const image = async () => (await cluster.api.get(s.job('job'))).spec.template.spec.containers[0].image;
  await expectRepaired(cluster, s.configMap('a'));
  expect(await image()).toBe('app:1');
  await stopAll([old]);
  await eventually(async () => expect(await image()).toBe('app:2'));
  await stopAll([run]);
});

test.concurrent('five once runs started together all succeed, and the inventory is whole', async () => {
  const s = await cluster.scenario('five');
  s.ship(range(60).map((index) => s.configMap(`m${index}`)));
  const results = await Promise.all(
    range(5).map((index) => s.onceAlone('--kubeconfig', servers[index % 2].kubeconfig)),
  );
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 0, 0]);
  const live = await cluster.api.list(s.configMap(''));
  expect((await s.inventory()).entries.map(({ uid }) => uid).sort()).toEqual(
    live.map(({ metadata }) => metadata.uid).sort(),
  );
});

test.concurrent("a lower version's self-deleting Job is not run", async () => {
  const s = await cluster.scenario('old-job');
  s.ship([s.configMap('a')], { version: '2.0.0' });
  await s.onceAlone();
  s.ship([mandatory(s.job('job', { ttlSecondsAfterFinished: 0 }))], { version: '1.0.0' });
  expect([(await s.onceAlone()).code, await cluster.api.get(s.job('job'))]).toEqual([3, undefined]);
});
