import { hasCode, isCausedByAdmission, isContainerTerminating } from '../kube/api-error.ts';
import type { Manifest } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { AbsentError, ClusterError, isRetryable, PausedError } from '../model/errors.ts';
import { SYSTEM_NAMESPACES } from '../model/names.ts';
import { describe, versionOf } from '../model/object.ts';
import type { Edge } from '../policy/dependencies.ts';
import { errorOf, type Result } from './result.ts';

/** An edge of the dependency graph, with the state of the object that it leads to. */
export interface Need {
  type: Edge['type'];
  manifest: Manifest;
  /** `unready`: it is written, but not yet served or ready. */
  state: 'pending' | 'unready' | 'failed' | 'ready';
  result: Result | undefined;
}

export type Needs = readonly Need[];

export const needOf = (needs: Needs, type: Need['type']): Need | undefined => needs.find((need) => need.type === type);

export function blockedBy({ manifest, state, result }: Need): ClusterError {
  if (result?.isPaused) return new PausedError(`it needs ${describe(manifest)}, which is paused`);
  if (result?.isAbsent) return new AbsentError('waiting', `it needs ${describe(manifest)}, which does not exist`);
  const hasFailed = state === 'failed';
  const isFinal = hasFailed && !isRetryable(errorOf(result));
  const message = `it needs ${describe(manifest)}, which ${hasFailed ? 'failed' : 'is not ready'}`;
  return new ClusterError(isFinal ? 'terminal' : 'waiting', message);
}

/** A paused object was not read, so it may not exist. */
const isThere = ({ state, result }: Need): boolean => state === 'ready' && !result?.isPaused && !result?.isAbsent;

export function checkCrd(needs: Needs): void {
  const crd = needOf(needs, 'crd');
  if (crd?.state === 'failed') throw blockedBy(crd);
}

export function checkServiceAccount(needs: Needs): void {
  const serviceAccount = needOf(needs, 'serviceAccount');
  if (serviceAccount && !isThere(serviceAccount)) throw blockedBy(serviceAccount);
}

/** A webhook without a backend can lock a cluster up. */
export function checkBackends(needs: Needs, write: 'create' | 'update'): void {
  // A webhook that exists may itself be what keeps its backend down, and then the update is the cure.
  const blocksUpdate = ({ state, result }: Need): boolean =>
    state === 'failed' && !isCausedByAdmission(errorOf(result));
  const backends = needs.filter(({ type }) => type === 'backend');
  const blocking = backends.find((backend) => (write === 'create' ? !isThere(backend) : blocksUpdate(backend)));
  if (blocking) throw blockedBy(blocking);
}

/** A kind that is not served, in the bundle's terms. */
export function explainUnserved(needs: Needs, { apiVersion }: Manifest, error: unknown): unknown {
  const crd = needOf(needs, 'crd');
  if (!crd || isRetryable(error) || crd.result?.outcome === 'operator-owned') return error;
  const { versions } = definitionOf(crd.manifest.body);
  return versions.some(({ name, served }) => served && name === versionOf(apiVersion)) ? blockedBy(crd) : error;
}

/** A namespace or a CRD that is missing or on its way out, in the bundle's terms. */
export function explainNotFound(needs: Needs, { kind, apiVersion }: Manifest, error: unknown): unknown {
  if (isContainerTerminating(error)) {
    const container = error.message.includes('custom resource definition') ? 'CRD' : 'namespace';
    return new AbsentError('waiting', `its ${container} is terminating`, error.message, { cause: error });
  }
  if (hasCode(error, 404) && error.unknownResource && !needOf(needs, 'crd'))
    return new AbsentError('waiting', `the server has no ${kind} in ${apiVersion}`, error.message, { cause: error });
  const missing = hasCode(error, 404) && error.missingNamespace;
  if (!missing || SYSTEM_NAMESPACES.includes(missing)) return error;
  const namespace = needOf(needs, 'namespace');
  if (namespace) return blockedBy(namespace);
  const wayOut = 'add it to the bundle, or create it first';
  return new AbsentError('terminal', `the namespace ${missing} does not exist`, wayOut, { cause: error });
}
