import { Client } from '../kube/client.ts';
import type { Access } from '../kube/credentials.ts';
import { Discovery } from '../kube/discovery.ts';
import { deadlineOf, retry } from '../kube/retry.ts';
import { Transport } from '../kube/transport.ts';
import type { MigrationContext } from '../migrate/custom.ts';
import { scopeOf, unlessAborted, type Scope } from '../util/async.ts';
import type { Options } from './options.ts';

/** A command's way to the cluster. It outlives the caller's signal, so that there is time to tidy up. */
export class Connection {
  readonly options: Options;
  readonly client: Client;
  readonly discovery: Discovery;
  private readonly life = scopeOf(undefined);
  private lastComplaint = '';

  constructor(access: Access, options: Options, writes: { fieldManager?: string; dryRun?: boolean } = {}) {
    const { requestTimeoutMs: timeoutMs, logger, meter, concurrency } = options;
    const transport = new Transport(access, { timeoutMs, logger, onResponse: meter.onResponse });
    this.options = options;
    this.client = Client.bounded(transport, concurrency, { ...writes, signal: this.life.signal });
    this.discovery = new Discovery(this.client);
  }

  /** Ends at the deadline, or with the caller's signal. */
  startDeadline(): Scope {
    return scopeOf(this.options.signal, deadlineOf(this.options.deadlineMs, this.client.transport.server));
  }

  /** Retries a step that everything else waits for, and says why it takes a while. */
  insist<T>(attempt: () => Promise<T>, signal: AbortSignal, shouldRetry?: (error: unknown) => boolean): Promise<T> {
    const onRetry = ({ message }: Error): void => {
      if (message !== this.lastComplaint) this.options.logger.warn({}, `${message}; trying again until the deadline`);
      this.lastComplaint = message;
    };
    return retry(() => unlessAborted(attempt(), signal), { signal, onRetry, shouldRetry });
  }

  migrationContext(client: Client): MigrationContext {
    const { logger, meter, concurrency, migrationSettleMs: settleMs } = this.options;
    const onRewritten: MigrationContext['onRewritten'] = (progress) => {
      meter.onMigrated?.();
      meter.onProgress?.(progress);
    };
    return { client, discovery: this.discovery, logger, concurrency, settleMs, onRewritten };
  }

  close(): void {
    this.life.end();
    this.client.transport.close();
  }
}
