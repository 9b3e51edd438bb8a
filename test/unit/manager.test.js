import { EventEmitter, on } from 'node:events';
import { jest } from '@jest/globals';
import { Manager } from '../../src/controller/manager.ts';
import { DesiredSet } from '../../src/desired/desired-set.ts';
import { InputError } from '../../src/model/errors.ts';
import { scopeOf } from '../../src/util/async.ts';
import * as clock from '../../src/util/clock.ts';
import { objectsIn, range } from '../support/objects.js';
import { advance, bundleOf, terminal, track, transient, useFakeClock } from '../support/scripted.js';

const release = (version, settings) => bundleOf([objectsIn('apps').configMap('a')], { version, ...settings });
const desiredFrom = (bundle) => new DesiredSet(bundle, bundle.manifests);
const ENFORCE = { role: 'enforce' };
const STANDBY = { role: 'standby', waitingFor: { id: 'peer', revision: 'theirs' } };
const createOnly = (version) => ({ role: 'create-only', selected: { revision: `of ${version}`, version } });
const STARTED = ['start', 'apply 1.0.0'];

useFakeClock();

/** `did` gives what the manager has done since it was last asked. The test may change `script` as it goes. */
async function managed(first, script = {}) {
  const life = scopeOf(undefined);
  const { signal } = life;
  const [actions, logs] = [[], []];
  const feed = new EventEmitter();
  const [onApplied, onError, reconsider] = range(3).map(() => jest.fn());
  Object.assign(script, { verdict: first, members: [] });
  const election = {
    vote: ({ version }) => actions.push(`vote ${version}`),
    step: jest.fn(async () => (script.step ? script.step() : script.verdict)),
    obstacles: {},
    members: { live: () => script.members },
  };
  const inventory = { losses: 0, discardUnsaved: () => actions.push('discard') };
  const source = {
    isChanging: false,
    async *updates() {
      for await (const [update] of on(feed, 'update', { close: ['close'] })) yield update;
    },
  };
  signal.addEventListener('abort', () => feed.emit('close'));
  const log = (level) => (_, message) => logs.push({ level, message });
  const bundle = release('1.0.0');
  const manager = new Manager(bundle, desiredFrom(bundle), {
    ...{ state: { election, inventory }, source, signal, onApplied, onError },
    logger: { info: log('info'), warn: log('warn'), error: log('error') },
    resolve: async (update) => (await script.resolve?.(signal), desiredFrom(update)),
    start(higher) {
      actions.push(higher ? `start below ${higher.version}` : 'start');
      return {
        reconsider,
        stop: () => actions.push('stop'),
        async apply({ release: { version } }) {
          actions.push(`apply ${version}`);
          return script.apply ? script.apply() : [version];
        },
      };
    },
  });
  const loops = { voting: track(manager.keepVoting(first)), loading: track(manager.keepLoading()) };
  await advance(0);
  return {
    ...{ manager, script, election, inventory, source, feed, loops, onApplied, onError, reconsider, stop: life.end },
    did: () => actions.splice(0),
    logged: (wanted) => logs.filter(({ level }) => level === wanted).map(({ message }) => message),
    update: (update) => (feed.emit('update', update), advance(0)),
  };
}

describe('verdicts', () => {
  test.each([
    ['enforce', ENFORCE, STARTED, ['1.0.0']],
    ['standby', STANDBY, [], []],
    ['create-only', createOnly('2.0.0'), ['start below 2.0.0', 'apply 1.0.0'], ['1.0.0']],
  ])('%s is acted on at once, and only once', async (_, verdict, actions, results) => {
    const world = await managed(verdict);
    expect(world.did()).toEqual(actions);
    expect(world.onApplied.mock.calls).toEqual([[results]]);
    await advance(5000);
    expect(world.did()).toEqual([]);
  });

  test.each([
    ['enforce to standby', ENFORCE, STANDBY, ['stop', 'discard']],
    ['enforce to create-only', ENFORCE, createOnly('2.0.0'), ['stop', 'discard', 'start below 2.0.0', 'apply 1.0.0']],
    ['standby to enforce', STANDBY, ENFORCE, STARTED],
    ['standby to create-only', STANDBY, createOnly('2.0.0'), ['start below 2.0.0', 'apply 1.0.0']],
    ['create-only to enforce', createOnly('2.0.0'), ENFORCE, ['stop', 'discard', ...STARTED]],
    ['create-only to standby', createOnly('2.0.0'), STANDBY, ['stop', 'discard']],
    [
      'one higher version to another',
      createOnly('2.0.0'),
      createOnly('3.0.0'),
      ['stop', 'discard', 'start below 3.0.0', 'apply 1.0.0'],
    ],
  ])('from %s', async (_, before, after, actions) => {
    const world = await managed(before);
    world.did();
    world.script.verdict = after;
    await advance(3000);
    expect({ actions: world.did(), verdict: world.manager.verdict }).toEqual({ actions, verdict: after });
  });

  test('the controller reconsiders when an instance joins or the inventory is lost, and not otherwise', async () => {
    const world = await managed(ENFORCE);
    world.reconsider.mockClear();
    await advance(3000);
    expect(world.reconsider).toHaveBeenCalledTimes(0);
    world.script.members = [{ id: 'peer', revision: 'theirs' }];
    await advance(3000);
    world.inventory.losses += 1;
    await advance(3000);
    expect(world.reconsider).toHaveBeenCalledTimes(2);
  });

  test('while the vote fails, the controller goes on and a new bundle waits, with one warning', async () => {
    const world = await managed(ENFORCE, { step: () => Promise.reject(transient('busy')) });
    await world.update(release('1.1.0'));
    await advance(30_000);
    expect(world.did()).toEqual([...STARTED, 'vote 1.1.0']);
    expect(world.logged('warn')).toEqual(['cannot take part in the vote: busy']);
    expect(world.election.step.mock.calls.length).toBeLessThan(12);
    expect(world.manager.desired.release.version).toBe('1.1.0');
    world.script.step = undefined;
    await advance(5000);
    expect(world.did()).toEqual(['apply 1.1.0']);
  });

  test('the vote honours Retry-After', async () => {
    const world = await managed(ENFORCE, { step: () => Promise.reject(transient('busy', { retryAfterMs: 20_000 })) });
    await advance(20_000);
    expect(world.election.step).toHaveBeenCalledTimes(1);
  });

  test.each([
    ['is passed on', ENFORCE, 1],
    ['is not passed on once its controller has been stopped', STANDBY, 0],
  ])('the error of a rollout %s', async (_, verdict, errors) => {
    const apply = () => new Promise((_, reject) => clock.setTimer(() => reject(terminal('no')), 2000));
    const world = await managed(ENFORCE, { apply });
    world.script.verdict = verdict;
    await advance(3000);
    expect(world.onError).toHaveBeenCalledTimes(errors);
  });

  test('a rollout that a newer one has overtaken is not announced', async () => {
    expect((await managed(ENFORCE, { apply: () => undefined })).onApplied).not.toHaveBeenCalled();
  });
});

describe('updates', () => {
  test('a new bundle is resolved, voted for, and then given to the same controller', async () => {
    const world = await managed(ENFORCE, { resolve: (signal) => clock.pause(100, signal) });
    await world.update(release('1.1.0'));
    expect({ did: world.did(), mayComeBack: world.manager.mayComeBack('any') }).toEqual({
      did: STARTED,
      mayComeBack: true,
    });
    await advance(100);
    expect(world.did()).toEqual(['vote 1.1.0', 'apply 1.1.0']);
    expect(world.manager.mayComeBack('any')).toBe(false);
  });

  test('one that comes during a vote is not applied on the verdict for the one before', async () => {
    const step = () => new Promise((resolve) => clock.setTimer(() => resolve(ENFORCE), 100));
    const world = await managed(ENFORCE, { step });
    await world.update(release('1.1.0'));
    await world.update(release('1.2.0'));
    await advance(300);
    expect(world.did()).toEqual([...STARTED, 'vote 1.1.0', 'apply 1.1.0', 'vote 1.2.0', 'apply 1.2.0']);
  });

  test('a new bundle waits up to a second for the rollout before it, so that pruning gets a turn', async () => {
    const world = await managed(ENFORCE, { apply: () => new Promise(() => {}) });
    await world.update(release('1.1.0'));
    await advance(900);
    expect(world.did()).toEqual(STARTED);
    await advance(200);
    expect(world.did()).toEqual(['vote 1.1.0', 'apply 1.1.0']);
  });

  test('a standby votes for a new bundle, and applies nothing', async () => {
    const world = await managed(STANDBY);
    await world.update(release('1.1.0'));
    expect(world.did()).toEqual(['vote 1.1.0']);
  });

  test.each([
    ['does not load', new InputError('a.yaml:1: broken'), /a.yaml:1: broken/],
    ['has another name', release('1.1.0', { name: 'other' }), /name has changed to other, which needs a restart/],
    ['has another namespace', release('1.1.0', { namespace: 'other' }), /s namespace has changed/],
    ['has another state namespace', release('1.1.0', { stateNamespace: 'other' }), /stateNamespace has changed/],
    ['cannot be resolved', release('1.1.0'), /defined twice/],
  ])('the last good bundle stays in force when the next %s', async (_, update, message) => {
    const world = await managed(ENFORCE, { resolve: () => Promise.reject(terminal('defined twice')) });
    const { manager } = world;
    await world.update(update);
    await advance(3000);
    expect(world.logged('error')).toEqual([expect.stringMatching(message)]);
    expect({ isValid: manager.isBundleValid, mayComeBack: manager.mayComeBack('any') }).toEqual({
      isValid: false,
      mayComeBack: true,
    });
    await world.update(release('1.0.0'));
    expect({ isValid: manager.isBundleValid, mayComeBack: manager.mayComeBack('any') }).toEqual({
      isValid: true,
      mayComeBack: false,
    });
    expect(world.did()).toEqual(STARTED);
  });

  test('at most 20 problems of a bundle are logged', async () => {
    const world = await managed(ENFORCE);
    await world.update(new InputError(range(100).map(String)));
    expect(world.logged('error')).toHaveLength(20);
  });

  test('while the source is changing, any object may come back', async () => {
    const world = await managed(ENFORCE);
    world.source.isChanging = true;
    expect(world.manager.mayComeBack('any')).toBe(true);
  });

  test("the source's own failure is passed on", async () => {
    const world = await managed(ENFORCE);
    world.feed.emit('error', new Error('the source broke'));
    await advance(0);
    expect(world.loops.loading.error.message).toBe('the source broke');
  });
});

test('a stop ends both loops quietly, and leaves no timer', async () => {
  const world = await managed(ENFORCE, { resolve: (signal) => clock.sleep(5000, signal) });
  await world.update(release('1.1.0'));
  world.stop();
  await advance(0);
  expect(world.loops).toMatchObject({ voting: { state: 'resolved' }, loading: { state: 'resolved' } });
  expect([...world.logged('warn'), ...world.logged('error')]).toEqual([]);
  expect(jest.getTimerCount()).toBe(0);
});
