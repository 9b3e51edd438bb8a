import { jest } from '@jest/globals';
import { GUARDS } from '../../src/controller/prune/guards.ts';
import { Pruner } from '../../src/controller/prune/pruner.ts';
import { labelOf } from '../../src/model/names.ts';
import * as clock from '../../src/util/clock.ts';
import { objectsIn, range, SWITCH } from '../support/objects.js';
import { advance, INTERVAL_MS, scriptedController, terminal, track, transient } from '../support/scripted.js';
import { useFakeClock } from '../support/scripted.js';

const { configMap } = objectsIn('apps');
const [kept, old] = [configMap('kept'), configMap('old')];
const fail = (error) => Promise.reject(error);

useFakeClock();

/** `kept` and `old` are rolled out, and then `old` leaves the bundle. */
async function dropped({ get, remove, reconcile, ...options } = {}) {
  const deleted = [];
  const attempts = [];
  const clientOf = ({ apiVersion, kind, namespace, name }, signal) => ({
    async get() {
      await get?.();
      signal.throwIfAborted();
      const marks = { labels: { [labelOf('test')]: 'suggested' }, annotations: { [SWITCH]: 'true' } };
      return { apiVersion, kind, metadata: { namespace, name, uid: name, ...marks } };
    },
    async delete() {
      signal.throwIfAborted();
      attempts.push(clock.now());
      await remove?.(attempts.length);
      deleted.push(name);
    },
  });
  const world = scriptedController({
    reconcile,
    cluster: (signal) => ({
      rediscover() {},
      peek() {},
      list: async () => [],
      openInAnyVersion: async (entry) => clientOf(entry, signal),
    }),
  });
  const pruner = new Pruner(world.controller, {
    ...{ ...world.parts, reason: 'it has left the bundle', whileInUse: 'deferred', finalizersMs: 5000 },
    ...{ without: ['no-prune', 'keep-objects'], ...options },
  });
  world.apply([kept, old]);
  await advance(10);
  world.apply([kept]);
  await advance(10);
  const hasEntry = () => [...world.entries.values()].some(({ name }) => name === 'old');
  const keepPruning = () => track(pruner.keepPruning(world.controller));
  return { ...world, pruner, deleted, attempts, hasEntry, keepPruning };
}

describe('the grace period', () => {
  test('an object is pruned once it has been gone for 10 s', async () => {
    const world = await dropped();
    world.keepPruning();
    await advance(9900);
    expect(world.deleted).toEqual([]);
    await advance(500);
    expect({ deleted: world.deleted, hasEntry: world.hasEntry() }).toEqual({ deleted: ['old'], hasEntry: false });
  });

  test('it begins anew for an object that was back for a moment', async () => {
    const world = await dropped();
    world.keepPruning();
    await advance(8000);
    world.apply([kept, old]);
    world.apply([kept]);
    await advance(9900);
    expect(world.deleted).toEqual([]);
    await advance(1000);
    expect(world.deleted).toEqual(['old']);
  });

  test.each([
    { everyMs: 1000, rolloutMs: 10 },
    { everyMs: 1000, rolloutMs: 800 },
    { everyMs: 200, rolloutMs: 170 },
  ])('it ends under a stream of updates: %j', async ({ everyMs, rolloutMs }) => {
    const world = await dropped({ reconcile: () => clock.now() > 15 && world.take(rolloutMs) });
    for (const index of range(13_000 / everyMs)) {
      world.apply([configMap('kept', { key: `${index}` })]);
      if (index === 0) world.keepPruning();
      await advance(everyMs);
    }
    expect(world.deleted).toEqual(['old']);
    expect(world.attempts[0]).toBeGreaterThan(10_000);
  });

  test('it lasts while the source is changing or broken', async () => {
    const world = await dropped({ mayComeBack: () => clock.now() <= 30_000 });
    world.keepPruning();
    await advance(29_900);
    expect(world.deleted).toEqual([]);
    await advance(1500);
    expect(world.deleted).toEqual(['old']);
  });

  test('nothing is pruned in the middle of a rollout', async () => {
    const world = await dropped({ reconcile: ({ name }) => name === 'slow' && world.take(20_000) });
    world.keepPruning();
    world.apply([kept, configMap('slow')]);
    await advance(19_900);
    expect(world.deleted).toEqual([]);
    await advance(500);
    expect(world.deleted).toEqual(['old']);
  });
});

describe('in the middle of a prune', () => {
  test('an object that comes back is not deleted, keeps its entry, and is no failure', async () => {
    const world = await dropped({ get: () => world.take(2000) });
    world.keepPruning();
    await advance(11_000);
    world.apply([kept, old]);
    await advance(INTERVAL_MS);
    expect({ deleted: world.deleted, hasEntry: world.hasEntry() }).toEqual({ deleted: [], hasEntry: true });
    expect(world.reported.filter(({ outcome }) => outcome !== 'deferred')).toEqual([]);
  });

  test('an object that comes back while its deletion is on the way keeps its entry', async () => {
    const world = await dropped({ remove: () => world.take(2000) });
    world.keepPruning();
    await advance(11_000);
    world.apply([kept, old]);
    await advance(5000);
    expect({ deleted: world.deleted, hasEntry: world.hasEntry() }).toEqual({ deleted: ['old'], hasEntry: true });
  });

  test('a change to another object does not stop it', async () => {
    const world = await dropped({ get: () => world.take(2000) });
    world.keepPruning();
    await advance(11_000);
    world.apply([kept, configMap('new')]);
    await advance(1500);
    expect(world.deleted).toEqual(['old']);
  });
});

describe('without a grace period', () => {
  const without = ['no-prune', 'keep-objects', 'grace-period'];

  test.each(GUARDS.flatMap((guard) => ['throws', 'rejects'].map((how) => [guard.name, how, guard])))(
    'the guard %s holds the deletion when it %s',
    async (name, how, guard) => {
      jest.spyOn(guard, 'check').mockImplementation(() => {
        if (how === 'throws') throw new Error('cannot tell');
        return fail(new Error('cannot tell'));
      });
      const world = await dropped({ without: without.filter((lifted) => lifted !== name) });
      await world.pruner.prune();
      expect({ deleted: world.deleted, hasEntry: world.hasEntry() }).toEqual({ deleted: [], hasEntry: true });
      expect(world.reported).toMatchObject([{ outcome: 'held', reason: 'nothing is deleted: cannot tell' }]);
    },
  );

  test('a desired object that has failed holds the deletion', async () => {
    const world = await dropped({ without, reconcile: ({ name }) => name === 'kept' && fail(terminal('invalid')) });
    await world.pruner.prune();
    expect(world.deleted).toEqual([]);
    expect(world.reported.at(-1)).toMatchObject({ name: 'old', outcome: 'held' });
  });

  test('a passing fault is retried, and only the last result is reported', async () => {
    const world = await dropped({ without, remove: (tries) => tries < 3 && fail(transient('busy')) });
    const pruning = track(world.pruner.prune());
    await advance(1000);
    expect(pruning.state).toBe('resolved');
    expect(world.reported).toMatchObject([{ name: 'old', outcome: 'pruned' }]);
  });

  test.each(['prune', 'keepPruning'])('%s honours Retry-After', async (method) => {
    const error = transient('busy', { retryAfterMs: 7000 });
    const world = await dropped({ without, remove: (tries) => tries === 1 && fail(error) });
    void world.pruner[method](world.controller);
    await advance(6900);
    expect(world.attempts).toHaveLength(1);
    await advance(500);
    expect(world.deleted).toEqual(['old']);
  });

  test('a terminal fault is tried once an interval', async () => {
    const world = await dropped({ without, remove: () => fail(terminal('refused')) });
    world.keepPruning();
    await advance(2.5 * INTERVAL_MS);
    expect(world.attempts).toHaveLength(3);
  });

  test('passes keep apart however often it is woken', async () => {
    const world = await dropped({ without, remove: () => fail(terminal('refused')) });
    world.keepPruning();
    for (let wakeUps = 0; wakeUps < 90; wakeUps += 1) {
      world.pruner.wakeUp();
      await advance(10);
    }
    expect(world.attempts).toHaveLength(4);
  });
});

test.each([
  ['at rest', []],
  ['during a rollout', [configMap('slow')]],
])('a stop %s ends the loop, deletes nothing and leaves no timer', async (_, added) => {
  const world = await dropped({ reconcile: ({ name }) => name === 'slow' && world.take(20_000) });
  const loop = world.keepPruning();
  world.apply([kept, ...added]);
  await advance(5000);
  world.stop();
  await advance(1);
  expect({ loop: loop.state, deleted: world.deleted, timers: jest.getTimerCount() }).toEqual({
    loop: 'resolved',
    deleted: [],
    timers: 0,
  });
});
