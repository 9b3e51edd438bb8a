import { ApiError, hasCode, isAdmissionFailure } from '../kube/api-error.ts';
import type { Resource } from '../kube/client.ts';
import { resourceOf } from '../migrate/loss.ts';
import type { Manifest } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { ClusterError, isRetryable } from '../model/errors.ts';
import { SYSTEM_NAMESPACES } from '../model/names.ts';
import { describe, versionOf } from '../model/object.ts';
import { checkServed } from './crd.ts';
import type { Rollout } from './rollout.ts';

/** What an object needs of the bundle's other objects before it can be written. */

function blockedBy(rollout: Rollout, need: Manifest): ClusterError {
  const result = rollout.results.get(need.key);
  const hasFailed = result?.outcome === 'failed';
  const isFinal = hasFailed && !isRetryable(result.error);
  return new ClusterError(
    isFinal ? 'terminal' : 'waiting',
    `it needs ${describe(need)}, which ${hasFailed ? 'failed' : 'is not ready'}`,
  );
}

/** In a plan, whether this manifest's Namespace or CRD is still to be written. */
function isStillToCome({ session, results }: Rollout, need: Manifest | undefined): boolean {
  const outcome = need && results.get(need.key)?.outcome;
  return session.command === 'plan' && (outcome === 'created' || outcome === 'updated');
}

/** `isServed` is false only in a plan, for a kind whose CRD is still to come. */
export async function findResource(
  rollout: Rollout,
  manifest: Manifest,
  signal: AbortSignal,
): Promise<{ resource: Resource; isServed: boolean }> {
  const { discovery } = rollout.session;
  const crd = rollout.dependencies.crdOf(manifest);
  if (!crd) return { resource: await discovery.require(manifest), isServed: true };

  const definition = definitionOf(crd.body);
  const isDefined = definition.versions.some(({ name, served }) => served && name === versionOf(manifest.apiVersion));
  if (isDefined && isStillToCome(rollout, crd)) {
    const served = await discovery.findInAnyVersion(manifest);
    return { resource: served ?? resourceOf(definition, manifest.apiVersion), isServed: served !== undefined };
  }
  const crdOutcome = rollout.results.get(crd.key)?.outcome;
  if (crdOutcome === 'failed') throw blockedBy(rollout, crd);
  await checkServed(rollout, crd, signal);
  const resource = await discovery.require(manifest).catch((error: unknown) => {
    throw isDefined && crdOutcome !== 'operator-owned' && !isRetryable(error) ? blockedBy(rollout, crd) : error;
  });
  return { resource, isServed: true };
}

/** Whether a dry run failed only because the plan has not really written the Namespace or the CRD. */
export function isOnlyPlanned(rollout: Rollout, manifest: Manifest, error: unknown): boolean {
  if (rollout.session.command !== 'plan' || !(error instanceof ApiError) || error.errorClass === 'transient')
    return false;
  const { dependencies, bundle } = rollout;
  if (!error.missingNamespace) return isStillToCome(rollout, dependencies.crdOf(manifest));
  return manifest.namespace === bundle.stateNamespace || isStillToCome(rollout, dependencies.namespaceOf(manifest));
}

/** A webhook without a backend can lock a cluster up. */
export function checkBackends(rollout: Rollout, manifest: Manifest, write: 'create' | 'update'): void {
  for (const backend of rollout.dependencies.backendsOf(manifest)) {
    const result = rollout.results.get(backend.key);
    const isUnready = rollout.unready.has(backend.key);
    // A webhook that exists may itself be what keeps its backend down, and then the update is the cure.
    const isBlocking =
      write === 'create'
        ? result?.outcome === 'failed' || isUnready || (!result && !rollout.caretakerOf)
        : result?.outcome === 'failed' && !isUnready && !isAdmissionFailure(result.reason);
    if (isBlocking) throw blockedBy(rollout, backend);
  }
}

/** A 404 in the bundle's terms. */
export function explain(rollout: Rollout, manifest: Manifest, resource: Resource, error: unknown): unknown {
  if (!hasCode(error, 404)) return error;
  if (error.unknownResource) rollout.session.discovery.forget(resource.apiVersion);
  const missing = error.missingNamespace;
  if (!missing || SYSTEM_NAMESPACES.includes(missing)) return error;
  const namespace = rollout.dependencies.namespaceOf(manifest);
  if (namespace) return blockedBy(rollout, namespace);
  return new ClusterError(
    'terminal',
    `the namespace ${missing} does not exist: add it to the bundle, or create it first`,
    { cause: error },
  );
}
