import { ClusterError } from '../model/errors.ts';
import { isCustom, traitsOf } from '../model/kinds.ts';
import { isCrd } from '../model/object.ts';
import { hasAlreadyRun } from '../policy/runs-once.ts';
import { readinessOf } from '../policy/readiness.ts';
import { needOf } from './needs.ts';
import type { Request } from './request.ts';
import type { Result } from './result.ts';

/**
 * Throws until a reconciled object can be used: a CRD must be served, and with `wait` a workload must have rolled out.
 */
export async function checkReady(
  { manifest, entry, needs, cluster }: Request,
  result: Result,
  wait: boolean,
): Promise<void> {
  if (result.isPaused || result.isAbsent || result.wait?.on === 'conflict') return;
  if (isCrd(manifest) && !result.isServed) await cluster.checkServed(manifest);
  if (!wait) return;

  const client = await cluster.open(manifest);
  const crd = needOf(needs, 'crd')?.manifest.body ?? (isCustom(manifest) ? await cluster.crdOf(manifest) : undefined);
  // A custom resource's first condition comes a moment after the write, so only a fresh read can show it.
  const cached = result.outcome === 'unchanged' || traitsOf(manifest).stage ? await client.cached() : undefined;
  if (cached && readinessOf(cached, crd, manifest.ready).state === 'ready') return;

  const live = await client.get();
  if (!live && (result.outcome === 'deferred' || hasAlreadyRun(manifest, result.entry ?? entry))) return;
  const readiness = live ? readinessOf(live, crd, manifest.ready) : { state: 'failed', reason: 'it has been deleted' };
  if ('reason' in readiness)
    throw new ClusterError(
      readiness.state === 'failed' ? 'terminal' : 'waiting',
      `it is not ready: ${readiness.reason}`,
    );
}
