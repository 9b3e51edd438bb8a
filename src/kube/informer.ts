import { backoffMs, scopeOf } from '../util/async.ts';
import { ClusterError, messageOf, retryAfterMsOf } from '../model/errors.ts';
import type { KubeObject } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import { hasCode } from './api-error.ts';
import type { Client, Collection } from './client.ts';
import type { ServedResource } from './discovery.ts';
import type { RestoreDetector, Watcher } from './restore-detector.ts';
import * as clock from '../util/clock.ts';

export interface EventHandler {
  /** Everything there is. What is not among it is gone. */
  onList(objects: KubeObject[], resourceVersion: string): void;
  onChange(object: KubeObject, isGone: boolean): void;
  /** Changes are being missed, until the next list. */
  onLost?(error: unknown): void;
}

/** How a command that watches wants it done. */
export interface Watching extends Pick<WatchOptions, 'idleMs' | 'intervalMs' | 'restores'> {
  /** `live` is the object as a watch event showed it, also one of its deletion. */
  onChange: (key: string, live?: KubeObject) => void;
}

export interface WatchOptions {
  /** How often a resource that cannot be watched is listed. */
  intervalMs: number;
  /** A watch that has been silent this long may be dead, so it is replaced. */
  idleMs: number;
  logger: Logger;
  restores: RestoreDetector;
  /** Where to watch from, if the caller has just listed. */
  resourceVersion?: string;
}

// client-go's backoff.
const FIRST_BACKOFF_MS = 800;
const MAX_BACKOFF_MS = 30_000;
// A watch that ends sooner than this has failed, even with no error; else a broken server would make us spin.
const SHORTEST_WATCH_MS = 1000;

/** Lists and watches until the client's signal ends. It never rejects. */
export async function listAndWatch(
  client: Client,
  collection: Collection,
  handler: EventHandler,
  options: WatchOptions,
): Promise<void> {
  const { signal } = client.options;
  const { idleMs, logger, restores } = options;
  const restored = new Error('etcd may have been restored');
  const watcher: Watcher = { resourceVersion: options.resourceVersion, relist: () => scope.end(restored) };
  let scope = scopeOf(signal);
  let failures = 0;
  let isWatchable = (collection.resource as Partial<ServedResource>).verbs?.includes('watch') ?? true;
  restores.watchers.add(watcher);

  while (!signal.aborted) {
    let startedAt = clock.now();
    const heldUp = (): boolean => clock.now() - startedAt >= SHORTEST_WATCH_MS;
    const scoped = client.with({ signal: scope.signal });
    try {
      if (watcher.resourceVersion === undefined) {
        const list = await scoped.list(collection);
        handler.onList(list.items, list.resourceVersion);
        watcher.resourceVersion = list.resourceVersion;
        startedAt = clock.now();
      }
      if (!isWatchable) {
        await clock.sleep(options.intervalMs, scope.signal);
        watcher.resourceVersion = undefined;
        failures = 0;
        continue;
      }
      await scoped.watch(collection, watcher.resourceVersion, idleMs, ({ type, object }) => {
        watcher.resourceVersion = object.metadata.resourceVersion;
        if (type !== 'BOOKMARK') handler.onChange(object, type === 'DELETED');
        if (heldUp()) failures = 0;
      });
      if (!heldUp()) throw new ClusterError('transient', 'the server closed the watch at once');
      failures = 0;
    } catch (error) {
      if (signal.aborted) break;
      if (hasCode(error, 405) && watcher.resourceVersion !== undefined) {
        isWatchable = false;
        continue;
      }
      // Always list again: after an outage the server may hold an etcd backup, in which our version means nothing.
      watcher.resourceVersion = undefined;
      handler.onLost?.(error);
      if (signal.aborted) break;
      scope.end();
      scope = scopeOf(signal);
      if (error === restored) continue;
      failures += 1;
      const isRoutine = hasCode(error, 410) && failures === 1;
      logger[isRoutine ? 'debug' : 'warn']({}, `cannot watch ${collection.resource.plural}: ${messageOf(error)}`);
      await clock.pause(
        isRoutine ? 0 : Math.max(retryAfterMsOf(error), backoffMs(failures, FIRST_BACKOFF_MS, MAX_BACKOFF_MS)),
        signal,
      );
    }
  }
  restores.watchers.delete(watcher);
}
