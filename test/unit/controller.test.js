import { jest } from '@jest/globals';
import { SupersededError } from '../../src/state/store.ts';
import * as clock from '../../src/util/clock.ts';
import { mandatory, namespace, objectsIn, range, validatingWebhook, widgetCrd } from '../support/objects.js';
import { seededRandom } from '../support/random.js';
import { advance, desiredOf, INTERVAL_MS, never, scriptedController } from '../support/scripted.js';
import { terminal, track, transient, useFakeClock } from '../support/scripted.js';

const { configMap, deployment, make, secret, service } = objectsIn('apps');
const crd = widgetCrd('kube.test');
const CRD = crd.metadata.name;
const widget = make('kube.test/v1', 'Widget', 'widget');
const gadget = make('other.test/v1', 'Gadget', 'gadget');
const GADGETS = ['Gadget.other.test'];
const webhook = validatingWebhook('webhook', { service: { namespace: 'apps', name: 'service' } });
const backends = [service('service', { selector: { app: 'server' } }), deployment('server')];
const changed = (name, key = 'changed') => configMap(name, { key });

const fieldOf = (field) => (rollout) => Object.fromEntries(rollout.value.map((result) => [result.name, result[field]]));
const [outcomes, reasons] = [fieldOf('outcome'), fieldOf('reason')];
// The fake clock lets a turn of the event loop take a millisecond.
const gapsOf = (times) => times.slice(1).map((time, index) => Math.floor((time - times[index]) / 10) * 10);
const fail = (error) => Promise.reject(error);

useFakeClock();

describe('stages', () => {
  test('a stage begins when the one before has been tried', async () => {
    const world = scriptedController({ reconcile: () => world.take(100) });
    const rollout = world.apply([webhook, deployment('app'), configMap('config'), namespace('other')]);
    await advance(1000);
    expect(world.names()).toEqual(['other', 'config', 'app', 'webhook']);
    expect(gapsOf(world.calls.map(({ at }) => at))).toEqual([100, 100, 100]);
    expect(rollout.state).toBe('resolved');
  });

  test('a hung object holds up the next stage for half a second, and the rollout for good', async () => {
    const world = scriptedController({ reconcile: ({ name }) => name === 'hung' && never() });
    const rollout = world.apply([configMap('hung'), deployment('app')]);
    await advance(490);
    expect(world.names()).toEqual(['hung']);
    await advance(20);
    expect({ names: world.names(), rollout: rollout.state }).toEqual({ names: ['hung', 'app'], rollout: 'pending' });
  });

  test('a slow stage that makes progress is waited for', async () => {
    const world = scriptedController({ reconcile: ({ name }) => world.take(name === 'app' ? 0 : 400 * (+name + 1)) });
    world.apply([...range(3).map((index) => configMap(`${index}`)), deployment('app')]);
    await advance(1190);
    expect(world.timesOf('app')).toEqual([]);
    await advance(30);
    expect(world.timesOf('app')).toHaveLength(1);
  });

  test('a repair goes before the rest of a rollout', async () => {
    const world = scriptedController({ concurrency: 1, reconcile: () => world.take(100) });
    world.apply([configMap('a'), configMap('b'), configMap('c')]);
    await advance(150);
    world.notice('a');
    await advance(1000);
    expect(world.names()).toEqual(['a', 'b', 'a', 'c']);
  });

  test('in the periodic pass, mandatory objects go before the suggested ones that wait', async () => {
    const world = scriptedController({ concurrency: 1 });
    world.apply([mandatory(configMap('a')), configMap('b'), mandatory(configMap('c'))]);
    void world.controller.keepResyncing();
    await advance(INTERVAL_MS + 100);
    expect(world.names().slice(3)).toEqual(['a', 'c', 'b']);
  });
});

describe('needs', () => {
  test('an object waits for its Namespace, past a stalled stage', async () => {
    const world = scriptedController({ reconcile: ({ name }) => world.take(name === 'apps' ? 3000 : 0) });
    world.apply([namespace('apps'), configMap('inside'), objectsIn('other').configMap('outside')]);
    await advance(2900);
    expect(world.names()).toEqual(['apps', 'outside']);
    await advance(200);
    expect(world.calls[2]).toMatchObject({ name: 'inside', needs: [{ type: 'namespace', state: 'ready' }] });
  });

  test('a custom resource waits until its CRD is served, which is written only once', async () => {
    const world = scriptedController({ checkReady: () => clock.now() < 2000 && fail(transient('not served')) });
    const rollout = world.apply([crd, widget]);
    await advance(2000);
    expect(world.names()).toEqual([CRD]);
    await advance(3000);
    expect(world.names()).toEqual([CRD, 'widget']);
    expect(outcomes(rollout)).toEqual({ [CRD]: 'created', widget: 'created' });
  });

  test('after startup, a CRD that is never served fails, and the rollout ends', async () => {
    const world = scriptedController({ checkReady: () => fail(transient('not served')) });
    const rollout = world.apply([crd, widget]);
    await advance(15_000);
    expect(reasons(rollout)[CRD]).toBe('not served');
    expect(world.calls.find(({ name }) => name === 'widget').needs).toMatchObject([{ type: 'crd', state: 'failed' }]);
    expect(world.controller.isSettled).toBe(true);
  });

  test('the echo of its own write does not make a new CRD unchanged', async () => {
    const world = scriptedController({
      reconcile: ({ tries }) => tries > 1 && { outcome: 'unchanged' },
      checkReady: () => clock.now() < 200 && fail(transient('not served')),
    });
    const rollout = world.apply([crd]);
    await advance(20);
    world.notice(CRD);
    await advance(1000);
    expect({ tries: world.calls.length, ...outcomes(rollout) }).toEqual({ tries: 2, [CRD]: 'created' });
  });

  test('a webhook waits for a first try of its backends', async () => {
    const world = scriptedController({ reconcile: ({ name }) => world.take(name === 'server' ? 3000 : 0) });
    world.apply([webhook, ...backends]);
    await advance(2900);
    expect(world.timesOf('webhook')).toEqual([]);
    await advance(200);
    expect(world.calls.at(-1).needs.map(({ state }) => state)).toEqual(['ready', 'ready']);
  });

  test('what failed for want of a need is tried as soon as that is there', async () => {
    const world = scriptedController({
      reconcile: ({ name, tries, needs }) =>
        (name === 'apps' ? tries === 1 : needs[0].state === 'failed') && fail(terminal('no')),
    });
    world.apply([namespace('apps'), configMap('a')]);
    await advance(1000);
    world.notice('apps');
    await advance(10);
    expect(world.statusOf('a').result.outcome).toBe('created');
  });

  test('an object that succeeds while its need recovers is not then reported as unchanged', async () => {
    const world = scriptedController({
      deadlineMs: 10_000,
      async reconcile({ name, tries }) {
        if (name === 'apps') return tries === 1 && fail(transient('busy'));
        await world.take(200);
        return tries > 1 && { outcome: 'unchanged' };
      },
    });
    world.apply([namespace('apps'), configMap('a')]);
    await advance(1000);
    expect({ names: world.names(), reported: world.reported }).toEqual({ names: ['apps', 'a', 'apps'], reported: [] });
  });

  test.each([
    ['leaves the bundle', []],
    ['no longer has the labels of the Service', [deployment('server', deployment('other').spec)]],
  ])('a webhook stops waiting for a backend that %s', async (_, servers) => {
    const world = scriptedController({ reconcile: ({ name }) => world.take(name === 'server' ? 2000 : 0) });
    world.apply([webhook, ...backends]);
    await advance(1500);
    const rollout = world.apply([webhook, backends[0], ...servers]);
    await advance(5000);
    expect(rollout.state).toBe('resolved');
    expect(world.timesOf('webhook')).toHaveLength(1);
  });
});

describe('during startup', () => {
  const starting = (script) => scriptedController({ deadlineMs: 20_000, ...script });

  test('a failure is retried, soon at first and then every 3 s, and is not reported if it passes', async () => {
    const world = starting({ reconcile: ({ tries }) => tries < 9 && fail(transient('busy')) });
    const rollout = world.apply([configMap('a')]);
    await advance(15_000);
    expect(gapsOf(world.timesOf('a'))).toEqual([50, 100, 200, 400, 800, 1600, 3000, 3000]);
    expect({ ...outcomes(rollout), reported: world.reported }).toEqual({ a: 'created', reported: [] });
  });

  test('a terminal error is final at once, and the rest goes on', async () => {
    const world = starting({ reconcile: ({ name }) => name === 'a' && fail(terminal('invalid')) });
    const rollout = world.apply([configMap('a'), deployment('b')]);
    await advance(100);
    expect(reasons(rollout)).toEqual({ a: 'invalid', b: 'new' });
    await advance(10_000);
    expect(world.names()).toEqual(['a', 'b']);
  });

  test('at the deadline, each object fails with its last cause', async () => {
    const world = starting({
      reconcile({ name, tries }) {
        if (name === 'busy') return tries < 3 ? fail(transient(`fault ${tries}`)) : never();
        return name === 'hung' && never();
      },
      checkReady: () => fail(transient('not served')),
    });
    const rollout = world.apply([crd, widget, configMap('busy'), configMap('hung'), configMap('fine')]);
    await advance(19_990);
    expect(rollout.state).toBe('pending');
    await advance(10);
    expect(reasons(rollout)).toEqual({
      [CRD]: 'not served (tried until the deadline)',
      widget: expect.stringMatching(/^it needs .*widgets.kube.test, which is not ready \(tried until/),
      busy: 'fault 2 (tried until the deadline)',
      hung: 'the deadline of 20s passed while waiting for the server',
      fine: 'new',
    });
  });

  test('with wait, a workload is written once and checked until it is ready', async () => {
    const world = starting({ wait: true, checkReady: () => clock.now() < 12_000 && fail(transient('0 of 1')) });
    const rollout = world.apply([deployment('app')]);
    await advance(12_000);
    expect(rollout.state).toBe('pending');
    await advance(3100);
    expect({ names: world.names(), ...outcomes(rollout) }).toEqual({ names: ['app'], app: 'created' });
  });

  test.each([
    [terminal('forbidden'), 'forbidden'],
    [transient('busy'), 'busy (tried until the deadline)'],
  ])('nothing is written while the inventory fails with %s', async (error, message) => {
    const world = starting({ expect: () => fail(error) });
    const rollout = world.apply([configMap('a')]);
    await advance(20_000);
    expect({ names: world.names(), message: rollout.error.message }).toEqual({ names: [], message });
  });
});

test.each([
  ['during startup', 20_000],
  ['after startup', undefined],
])('Retry-After is honoured %s, also when another object leaves the bundle', async (_, deadlineMs) => {
  const world = scriptedController({
    deadlineMs,
    reconcile: ({ name, tries }) => name === 'a' && tries === 1 && fail(transient('busy', { retryAfterMs: 7000 })),
  });
  const desired = desiredOf([configMap('a'), configMap('b')]);
  track(world.controller.apply(desired));
  await advance(1000);
  track(world.controller.apply(desired.only(({ name }) => name === 'a')));
  await advance(9000);
  expect(gapsOf(world.timesOf('a'))).toEqual([7000]);
});

describe('after startup', () => {
  test('a failure ends the rollout, and is retried from 100 ms up to the interval', async () => {
    const world = scriptedController({ intervalMs: 1000, reconcile: () => fail(transient('busy')) });
    const rollout = world.apply([configMap('a')]);
    await advance(50);
    expect(outcomes(rollout)).toEqual({ a: 'failed' });
    await advance(3600);
    expect(gapsOf(world.timesOf('a'))).toEqual([100, 200, 400, 800, 1000, 1000]);
    expect(world.controller.lastSuccessAt).toBeUndefined();
  });

  test('a success resets the backoff', async () => {
    const world = scriptedController({ reconcile: ({ tries }) => tries % 4 !== 0 && fail(transient('busy')) });
    world.apply([configMap('a')]);
    await advance(1000);
    world.notice('a');
    await advance(1000);
    expect(gapsOf(world.timesOf('a').slice(4))).toEqual([100, 200, 400]);
  });

  test('a terminal error waits for the periodic pass', async () => {
    const world = scriptedController({ reconcile: () => fail(terminal('invalid')) });
    world.apply([configMap('a')]);
    void world.controller.keepResyncing();
    await advance(2.5 * INTERVAL_MS);
    expect(world.timesOf('a').map((at) => Math.round(at / 1000))).toEqual([0, 60, 120]);
  });

  test('what failed at the deadline is still retried', async () => {
    const world = scriptedController({
      deadlineMs: 1000,
      reconcile: () => clock.now() < 2000 && fail(transient('no')),
    });
    const rollout = world.apply([configMap('a')]);
    await advance(1000);
    world.endStartup();
    await advance(10_000);
    expect({ then: outcomes(rollout).a, now: world.statusOf('a').result.outcome }).toEqual({
      then: 'failed',
      now: 'created',
    });
  });

  test('the inventory is tried until it can be written', async () => {
    const world = scriptedController({ expect: () => clock.now() < 5000 && fail(terminal('forbidden')) });
    const rollout = world.apply([configMap('a')]);
    await advance(5000);
    expect(world.names()).toEqual([]);
    await advance(3100);
    expect(outcomes(rollout)).toEqual({ a: 'created' });
  });

  test('a write that another revision has overtaken is retried, and is no failure', async () => {
    const world = scriptedController({ reconcile: ({ tries }) => tries === 1 && fail(new SupersededError()) });
    const rollout = world.apply([configMap('a')]);
    await advance(200);
    expect({ ...outcomes(rollout), reported: world.reported }).toEqual({ a: 'created', reported: [] });
  });

  test('events during a reconcile lead to one more', async () => {
    const world = scriptedController({ reconcile: () => world.take(100) });
    world.apply([configMap('a')]);
    await advance(50);
    range(5).forEach(() => world.notice('a'));
    await advance(1000);
    expect(world.names()).toEqual(['a', 'a']);
  });
});

describe('the write limiter', () => {
  function fight() {
    const world = scriptedController({
      reconcile({ manifest }) {
        clock.setTimer(() => world.controller.notice(manifest.key), 10);
        return { outcome: 'updated', hasWritten: true };
      },
    });
    world.apply([configMap('a')]);
    return world;
  }

  test('after ten writes in a minute the delay doubles from 1 s, with one warning', async () => {
    const world = fight();
    await advance(16_000);
    expect(gapsOf(world.timesOf('a'))).toEqual([...range(10).map(() => 10), 1000, 2000, 4000, 8000]);
    expect(world.parts.reporter.throttled).toHaveBeenCalledTimes(1);
  });

  test('a new manifest resets it, and a change to another object does not', async () => {
    const world = fight();
    await advance(8000);
    const before = world.timesOf('a').length;
    world.apply([configMap('a'), configMap('b')]);
    await advance(500);
    expect(world.timesOf('a')).toHaveLength(before);
    world.apply([changed('a'), configMap('b')]);
    await advance(500);
    expect(world.timesOf('a')).toHaveLength(before + 11);
  });
});

describe('a new desired set', () => {
  test('enqueues what is new, changed or failed, and gives a result for every object', async () => {
    const world = scriptedController({
      reconcile: ({ name, tries }) => name === 'bad' && tries === 1 && fail(terminal('no')),
    });
    const both = [configMap('same'), configMap('bad')];
    world.apply([...both, configMap('edited'), configMap('dropped'), secret('secret', { key: 'old' })]);
    await advance(100);
    const rollout = world.apply([...both, changed('edited'), configMap('new'), secret('secret', { key: 'new' })]);
    await advance(100);
    expect(world.names().slice(5).sort()).toEqual(['bad', 'edited', 'new', 'secret']);
    const made = { bad: 'created', edited: 'created', new: 'created', secret: 'created' };
    expect(outcomes(rollout)).toEqual({ same: 'unchanged', ...made });
  });

  test('in the middle of a rollout, nothing runs twice and nothing outdated runs', async () => {
    const world = scriptedController({ concurrency: 1, reconcile: () => world.take(100) });
    const kept = [configMap('done'), configMap('doing'), deployment('later')];
    const first = world.apply([...kept, configMap('edited'), configMap('gone')]);
    await advance(150);
    expect(world.names().sort()).toEqual(['doing', 'done']);
    const second = world.apply([...kept, changed('edited')]);
    await advance(2000);
    expect(world.names().sort()).toEqual(['doing', 'done', 'edited', 'later']);
    expect(world.calls.find(({ name }) => name === 'edited').manifest.body.data).toEqual({ key: 'changed' });
    expect(first).toEqual({ state: 'resolved', value: undefined });
    expect(outcomes(second)).toEqual({ done: 'created', doing: 'created', edited: 'created', later: 'created' });
  });

  test("in the middle of a reconcile, the old manifest's result does not count for the new one", async () => {
    const world = scriptedController({
      reconcile: ({ manifest }) => world.take(1000).then(() => ({ reason: manifest.body.data.key })),
    });
    world.apply([configMap('a')]);
    await advance(100);
    const rollout = world.apply([changed('a')]);
    await advance(1500);
    expect(rollout.state).toBe('pending');
    await advance(1000);
    expect({ gaps: gapsOf(world.timesOf('a')), ...reasons(rollout) }).toEqual({ gaps: [1000], a: 'changed' });
  });

  test('a dropped object is no longer retried or waited for', async () => {
    const world = scriptedController({ deadlineMs: 20_000, reconcile: () => fail(transient('busy')) });
    world.apply([configMap('a')]);
    await advance(20);
    const rollout = track(world.controller.apply(world.controller.desired.only(() => false)));
    await advance(5000);
    expect({ names: world.names(), results: rollout.value }).toEqual({ names: ['a'], results: [] });
  });

  test('outdated manifests are not kept while the inventory cannot be written', async () => {
    const world = scriptedController({ expect: () => fail(transient('busy')) });
    for (const index of range(10)) {
      world.apply([changed('a', `${index}`)]);
      await advance(100);
    }
    expect(world.controller.unprepared.size).toBe(1);
  });
});

describe('a kind that is served late', () => {
  const servedAt = (time, namespaced) => () => ({
    isNamespaced: async () => (clock.now() < time ? fail(transient('not served')) : namespaced),
  });

  test.each([
    { namespaced: true, deadlineMs: 20_000, key: 'Gadget.other.test/apps/gadget' },
    { namespaced: false, deadlineMs: 20_000, key: 'Gadget.other.test//gadget' },
    { namespaced: false, deadlineMs: undefined, key: 'Gadget.other.test//gadget' },
  ])('is reconciled only under its final key, and entered before that: %j', async ({ namespaced, deadlineMs, key }) => {
    const world = scriptedController({ deadlineMs, cluster: servedAt(2000, namespaced) });
    const rollout = world.apply([gadget], GADGETS);
    await advance(2000);
    expect({ entries: world.entries.size, calls: world.calls }).toEqual({ entries: 1, calls: [] });
    await advance(4000);
    expect([...world.entries.keys()]).toContain(key);
    expect(world.calls.map(({ manifest }) => manifest.key)).toEqual([key]);
    expect(outcomes(rollout)).toEqual({ gadget: deadlineMs ? 'created' : 'failed' });
    expect(world.controller.isSettled).toBe(true);
  });

  test('two manifests that turn out to be one object both fail', async () => {
    const world = scriptedController({ cluster: servedAt(0, false) });
    const rollout = world.apply([gadget, objectsIn('other').make('other.test/v1', 'Gadget', 'gadget')], GADGETS);
    await advance(100);
    expect(rollout.value.map(({ reason }) => /defined twice/.test(reason))).toEqual([true, true]);
  });
});

describe('reconciling again with a memo', () => {
  test('waits for a try that has the memo, not for one that was under way', async () => {
    const world = scriptedController({
      reconcile: ({ memo: { migrated = 'none' } }) => world.take(100).then(() => ({ reason: migrated })),
    });
    world.apply([crd]);
    await advance(50);
    const status = world.statusOf(CRD);
    const again = track(world.controller.reconcileWith(status, { migrated: 'one' }).then(() => status.result.reason));
    await advance(1000);
    expect(again.value).toBe('one');
  });

  test('ends for an object that has left the bundle', async () => {
    const world = scriptedController();
    world.apply([crd]);
    await advance(100);
    const status = world.statusOf(CRD);
    world.apply([configMap('a')]);
    const again = track(world.controller.reconcileWith(status, { migrated: 'one' }));
    await advance(100);
    expect({ again: again.state, isSettled: world.controller.isSettled }).toEqual({
      again: 'resolved',
      isSettled: true,
    });
  });
});

test('a stop while the inventory is written ends the rollout, starts nothing and leaves no timer', async () => {
  const world = scriptedController({ expect: () => world.take(100) });
  const rollout = world.apply([configMap('a')]);
  await advance(50);
  world.stop();
  await advance(1);
  expect({ error: rollout.error.message, calls: world.calls, timers: jest.getTimerCount() }).toEqual({
    error: 'stopped',
    calls: [],
    timers: 0,
  });
});

describe('with random events, failures and desired sets', () => {
  const marked = (object, mark) => ({ ...object, metadata: { ...object.metadata, labels: { mark } } });
  const pool = [namespace('apps'), crd, widget, gadget, webhook, ...backends, configMap('b'), configMap('c')];

  function randomDesired({ chance, pick }) {
    const objects = pool
      .filter(() => chance(0.8))
      .map((object) => (object === backends[1] && chance(0.3) ? deployment('server', deployment('x').spec) : object))
      .map((object) => marked(object, pick(['1', '1', '1', '2'])));
    return desiredOf([configMap('a'), ...objects], GADGETS);
  }

  async function play(seed) {
    const random = seededRandom(seed);
    const { below, chance, pick } = random;
    const broken = [];
    const running = new Set();
    const noticed = new Set();
    const reconciled = new Map();
    let isCalm = false;
    async function act(errors) {
      const error = !isCalm && chance(0.3) && pick(errors);
      await world.take(pick([0, 0, 5, 80, 900]));
      if (error) throw error;
    }
    const passing = [transient('busy'), transient('later', { retryAfterMs: 2000 }), new SupersededError()];
    const world = scriptedController({
      ...{ concurrency: 1 + below(4), deadlineMs: pick([undefined, 3000, 300_000]), wait: chance(0.5) },
      expect: () => act(passing),
      checkReady: () => act([transient('not ready')]),
      cluster: () => ({ isNamespaced: () => act(passing).then(() => seed % 2 === 0) }),
      async reconcile({ manifest: { key, fingerprint } }) {
        if (running.has(key)) broken.push(`${key} runs twice at once`);
        if (!world.entries.has(key)) broken.push(`${key} runs before it is in the inventory`);
        running.add(key);
        noticed.delete(key);
        reconciled.set(key, fingerprint);
        await act([...passing, terminal('invalid')]).finally(() => running.delete(key));
        return { outcome: pick(['created', 'updated', 'unchanged']), hasWritten: chance(0.5) };
      },
    });
    const { controller } = world;
    const rollouts = [];
    const apply = () => rollouts.push(track(controller.apply(randomDesired(random)).finally(world.endStartup)));

    apply();
    for (let steps = 5 + below(25); steps > 0; steps -= 1) {
      await advance(pick([0, 1, 20, 300, 1500]));
      const { key } = pick(controller.desired.manifests);
      if (chance(0.25)) apply();
      else (noticed.add(key), controller.notice(key));
    }
    // There is no periodic pass, as it would hide a lost wake-up.
    if (chance(0.75)) {
      isCalm = true;
      await advance(10 * INTERVAL_MS);
      if (!controller.isSettled) broken.push('it does not settle');
      if (jest.getTimerCount() > 0) broken.push('it does not come to rest');
      for (const { key, fingerprint } of controller.desired.manifests) {
        if (reconciled.get(key) !== fingerprint) broken.push(`${key} has not had its latest manifest`);
        if (noticed.has(key)) broken.push(`an event for ${key} is lost`);
      }
      if (rollouts.some(({ state }) => state === 'pending')) broken.push('a rollout does not end');
    }
    world.stop();
    await advance(2);
    if (rollouts.some(({ state }) => state === 'pending')) broken.push('a rollout outlasts the stop');
    if (jest.getTimerCount() > 0) broken.push('a timer is left');
    return [...broken, ...world.errors];
  }

  test('keys run alone and after their entry, every rollout ends, nothing is lost, and no timer is left', async () => {
    for (const seed of range(25)) expect({ seed, broken: await play(seed) }).toEqual({ seed, broken: [] });
  });
});
