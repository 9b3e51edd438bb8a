import type { Cluster } from '../reconcile/cluster/cluster.ts';
import type { Request } from '../reconcile/request.ts';
import type { Result } from '../reconcile/result.ts';
import type { Pauses } from '../state/pauses.ts';
import type { Peers } from '../state/peers.ts';
import type { InventoryWriter } from './inventory-writer.ts';
import type { Reporter } from './reporter.ts';
import type { ResolverOptions } from './resolver.ts';

/** Until the deadline, a failure that is retried does not end an object's rollout. */
export interface Startup {
  deadline: AbortSignal;
  /** Whether workloads must be ready too. */
  wait: boolean;
  /**
   * Which objects it waits for while they are `after` something that is not ready. With `none`, that is taken to be.
   */
  awaits: 'all' | 'mandatory' | 'none';
}

export interface ControllerOptions {
  reconcile: (request: Request) => Promise<Result>;
  checkReady: (request: Request, result: Result, wait: boolean) => Promise<void>;
  /** Its writes stop once the revision is no longer the selected one. */
  clusterFor: (revision: () => string, signal: AbortSignal) => Cluster;
  inventory: InventoryWriter;
  peers: Peers;
  namespaces: ResolverOptions['namespaces'];
  pauses: Pick<Pauses, 'of' | 'check' | 'track' | 'inForce'>;
  reporter: Reporter;
  shouldRetry: (error: unknown) => boolean;
  /** Undefined once startup is over. */
  startup: () => Startup | undefined;
  concurrency: number;
  intervalMs: number;
  signal: AbortSignal;
}
