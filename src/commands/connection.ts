import type { InformerCache } from '../kube/cache.ts';
import { Client } from '../kube/client.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { Discovery } from '../kube/discovery.ts';
import { EVENTS } from '../kube/resources.ts';
import { deadlineOf, retry } from '../kube/retry.ts';
import { Transport } from '../kube/http/transport.ts';
import { EventRecorder } from '../observe/events.ts';
import type { Progress } from '../observe/meter.ts';
import type { ClusterApi } from '../reconcile/cluster/api-cluster.ts';
import type { State } from '../state/state.ts';
import { scopeOf, unlessAborted, type Scope } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import type { Options } from './options.ts';

const EVENT_TIMEOUT_MS = 5000;

/** A command's way to the cluster. It outlives the caller's signal, so that there is time to tidy up. */
export class Connection {
  readonly options: Options;
  readonly client: Client;
  readonly discovery: Discovery;
  readonly migration: ClusterApi['migration'];
  private readonly life = scopeOf(undefined);
  private lastWarning = '';

  constructor(access: Access, options: Options, writes: { fieldManager?: string; dryRun?: boolean } = {}) {
    const { requestTimeoutMs: timeoutMs, logger, meter, concurrency } = options;
    const transport = new Transport(access, { timeoutMs, logger, onResponse: meter.onResponse });
    this.options = options;
    this.client = Client.bounded(transport, concurrency, { ...writes, signal: this.life.signal });
    this.discovery = new Discovery(this.client);
    const onRewritten = (progress: Progress): void => {
      meter.onMigrated?.();
      meter.onProgress?.(progress);
    };
    this.migration = { logger, concurrency, settleMs: options.migrationSettleMs, onRewritten };
  }

  /** Ends at the deadline, or with the caller's signal. */
  startDeadline(): Scope {
    const deadline = deadlineOf(this.options.deadlineMs, this.client.transport.server);
    const scope = scopeOf(this.options.signal, deadline);
    scope.signal.addEventListener('abort', () => scope.signal.reason === deadline.reason && this.warnOfHungRequest());
    return scope;
  }

  /** Objects may have waited behind it, and their own last errors would not say so. */
  private warnOfHungRequest(): void {
    const [oldest] = this.client.transport.inFlight;
    if (!oldest) return;
    const [{ method, path }, sentAt] = oldest;
    const seconds = Math.floor((clock.now() - sentAt) / 1000);
    if (seconds > 0) this.options.logger.warn({}, `${method} ${path.split('?')[0]} has had no answer for ${seconds}s`);
  }

  /** Retries a step that everything else waits for, and says why it takes a while. */
  retry<T>(attempt: () => Promise<T>, signal: AbortSignal, shouldRetry?: (error: unknown) => boolean): Promise<T> {
    const onRetry = ({ message }: Error): void => {
      if (message !== this.lastWarning) this.options.logger.warn({}, `${message}; trying again until the deadline`);
      this.lastWarning = message;
    };
    return retry(() => unlessAborted(attempt(), signal), { signal, onRetry, shouldRetry });
  }

  createEventRecorder(): EventRecorder {
    const client = this.client.with({ limit: undefined, timeoutMs: EVENT_TIMEOUT_MS });
    return new EventRecorder(
      (namespace, event) => client.post({ resource: EVENTS, namespace }, event),
      this.options.logger,
    );
  }

  /** What a `Cluster` is made of. Its writes stop once the revision is no longer the selected one. */
  clusterApi(state: State, cache: InformerCache, revision: () => string, signal: AbortSignal): ClusterApi {
    return {
      cache,
      client: this.client.with({ signal }),
      discovery: this.discovery,
      migration: this.migration,
      fence: (seenAt) => state.fence(revision(), seenAt),
      pauses: state.inventory.pauses,
      replacedValues: this.options.history ? state.replacedValues : undefined,
      onStorageVersion: (crdName, hash) => state.reportStorage(crdName, hash),
    };
  }

  close(): void {
    this.life.end();
    this.client.transport.close();
  }
}
