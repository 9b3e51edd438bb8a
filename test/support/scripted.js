import { jest } from '@jest/globals';
import { createBundle } from '../../src/bundle/create.ts';
import { Controller } from '../../src/controller/controller.ts';
import { DesiredSet } from '../../src/desired/desired-set.ts';
import { deadlineOf } from '../../src/kube/retry.ts';
import { ClusterError, isRetryable } from '../../src/model/errors.ts';
import { newEntry } from '../../src/reconcile/entry.ts';
import { resultOf } from '../../src/reconcile/result.ts';
import { Pauses } from '../../src/state/pauses.ts';
import { SupersededError } from '../../src/state/store.ts';
import { scopeOf } from '../../src/util/async.ts';
import * as clock from '../../src/util/clock.ts';

export const INTERVAL_MS = 60_000;

export const advance = (milliseconds) => jest.advanceTimersByTimeAsync(milliseconds);
export const transient = (message, more) => Object.assign(new ClusterError('transient', message), more);
export const terminal = (message) => new ClusterError('terminal', message);
export const never = () => new Promise(() => {});
export const bundleOf = (objects, settings) => createBundle(objects, { name: 'test', namespace: 'apps', ...settings });

/** `unresolved` names the kinds whose scope the server has not told. */
export function desiredOf(objects, unresolved = []) {
  const bundle = bundleOf(objects);
  return new DesiredSet(bundle, bundle.manifests, new Set(unresolved));
}

/** Fake timers for each test of a file, and no jitter in the backoff. */
export function useFakeClock() {
  beforeEach(() => {
    jest.useFakeTimers();
    jest.spyOn(Math, 'random').mockReturnValue(1);
  });
  afterEach(() => {
    jest.restoreAllMocks();
    jest.useRealTimers();
  });
}

/** Shows how a promise stands without waiting for it. */
export function track(promise) {
  const tracked = { state: 'pending' };
  promise.then(
    (value) => Object.assign(tracked, { state: 'resolved', value }),
    (error) => Object.assign(tracked, { state: 'rejected', error }),
  );
  return tracked;
}

/**
 * A controller whose surroundings are scripted. `reconcile`, `checkReady` and `expect` may throw or take their time,
 * and `reconcile` may give fields of its result. With `deadlineMs`, it is starting up.
 */
export function scriptedController(script = {}) {
  const { deadlineMs, wait = false, concurrency = 4, intervalMs = INTERVAL_MS } = script;
  const life = scopeOf(undefined);
  const deadline = deadlineMs && scopeOf(life.signal, deadlineOf(deadlineMs, 'the server'));
  let startup = deadline && { deadline: deadline.signal, wait, awaits: script.awaits ?? 'all' };
  const calls = [];
  const entries = new Map();
  const reported = [];
  const errors = [];
  const timesOf = (name) => calls.filter((call) => call.name === name).map(({ at }) => at);

  const parts = {
    ...{ concurrency, intervalMs, signal: life.signal, startup: () => startup },
    shouldRetry: (error) => isRetryable(error) || error instanceof SupersededError,
    async reconcile(request) {
      const { manifest } = request;
      calls.push({ ...request, name: manifest.name, at: clock.now() });
      const tries = timesOf(manifest.name).length;
      return resultOf(manifest, 'created', 'new', await script.reconcile?.({ ...request, name: manifest.name, tries }));
    },
    checkReady: async ({ manifest }) => script.checkReady?.(manifest),
    clusterFor: (_revision, signal) => ({ signal, cache() {}, cacheMore() {}, ...script.cluster?.(signal) }),
    inventory: {
      baseline: 0,
      entry: (key) => entries.get(key),
      async expect(_desired, manifests) {
        await script.expect?.();
        for (const manifest of manifests) entries.set(manifest.key, newEntry(manifest));
      },
      async record() {},
      recordOutcome() {},
      recordFinished() {},
      obsolete: (desired) => new Map([...entries].filter(([key]) => !desired.wants(key))),
      recordPruned: (key, result) =>
        ['pruned', 'orphaned'].includes(result?.outcome ?? 'pruned') && entries.delete(key),
      async checkWritable() {},
    },
    pauses: new Pauses(),
    namespaces: script.namespaces ?? { close() {} },
    peers: { findRival: async () => undefined },
    reporter: {
      record: (_key, result) => reported.push(result),
      error: (message) => errors.push(message),
      ...{ throttled: jest.fn(), warn: jest.fn() },
      ...{ recordWrite() {}, progress() {}, retrying() {}, forget() {} },
    },
  };
  const controller = new Controller(parts);
  return {
    ...{ controller, parts, calls, entries, reported, errors, timesOf },
    names: () => calls.map(({ name }) => name),
    apply: (objects, unresolved) => track(controller.apply(desiredOf(objects, unresolved))),
    statusOf: (name) => controller.statuses.find(({ manifest }) => manifest.name === name),
    notice: (name) => controller.notice(controller.desired.manifests.find((manifest) => manifest.name === name).key),
    /** Takes that long, or until the controller stops. */
    take: (milliseconds) => clock.pause(milliseconds, life.signal),
    endStartup() {
      startup = undefined;
      deadline?.end();
    },
    stop: () => life.end(new Error('stopped')),
  };
}
