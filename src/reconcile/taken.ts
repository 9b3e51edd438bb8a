import { ApiError } from '../kube/api-error.ts';
import { ClusterError } from '../model/errors.ts';
import { describe, groupKindOf, type KubeObject } from '../model/object.ts';
import { expand } from '../policy/fields/shapes.ts';
import { valueAt } from '../util/json.ts';
import type { Request } from './request.ts';

const ALLOCATED = /already allocated/;
/** The server, or a common webhook, says that another object has what only one may have, and names it. */
const HELD_BY_NAME = /already (marked as default|defined|in use|used|taken|claimed|exists in)/;
const ADDRESSES = [['clusterIP'], ['clusterIPs', '*'], ['healthCheckNodePort'], ['ports', '*', 'nodePort']];

/**
 * After a rename, the old object may hold an address or a role that the new one needs. It is pruned only once the
 * whole bundle is ensured, so no retry would help.
 */
export async function explainTaken(
  { manifest, cluster, manifests, findObsolete }: Request,
  error: unknown,
): Promise<unknown> {
  if (!(error instanceof ApiError)) return error;
  const { message } = error;
  const isAllocated = ALLOCATED.test(message);
  const isOverQuota = message.includes('exceeded quota');
  if (!isAllocated && !isOverQuota && !HELD_BY_NAME.test(message)) return error;

  const wanted = addressesOf(manifest.body);
  for (const old of findObsolete().filter((entry) => groupKindOf(entry) === groupKindOf(manifest))) {
    const live = await cluster.read(old).catch(() => undefined);
    if (!live) continue;
    const isInTheWay = isAllocated
      ? addressesOf(live).some((address) => wanted.includes(address))
      : isOverQuota
        ? old.namespace === manifest.namespace
        : message.split(/[\s"'/,]+/).includes(old.name);
    if (!isInTheWay) continue;
    const obstacle = `${describe(old)} has left the bundle, and is pruned only once this one is in place`;
    const wayOut = isOverQuota ? 'delete it by hand, or raise the quota' : 'delete it by hand, or keep its name';
    // Quota can also be freed by others.
    return new ClusterError(isOverQuota ? 'waiting' : 'terminal', `${message}; ${obstacle}: ${wayOut}`, {
      cause: error,
    });
  }
  if (!isAllocated) return error;
  for (const other of manifests()) {
    if (other === manifest || groupKindOf(other) !== groupKindOf(manifest)) continue;
    const live = await cluster.read(other).catch(() => undefined);
    const held = live ? addressesOf(live).filter((address) => wanted.includes(address)) : [];
    if (held.length === 0) continue;
    const staysThere = addressesOf(other.body).some((address) => held.includes(address));
    const obstacle = staysThere
      ? `${describe(other)} declares it too: choose another`
      : `${describe(other)} still has it: unless that is about to change, move one of them to a free one first`;
    return new ClusterError(staysThere ? 'terminal' : 'waiting', `${message}; ${obstacle}`, { cause: error });
  }
  const wayOut = 'another Service has it: find that with `kubectl get services -A`, or choose another';
  return new ClusterError(error.errorClass, `${message}; ${wayOut}`, { cause: error });
}

/** Whether the server refuses a replacement only because the object that it replaces still has its addresses. */
export function isTakenByItself({ causes }: ApiError, live: KubeObject): boolean {
  const own = addressesOf(live).map(String);
  const isOwn = (message = ''): boolean =>
    ALLOCATED.test(message) && message.split(/[\s"[\],]+|:\s/).some((word) => own.includes(word));
  return causes.length > 0 && causes.every(({ message }) => isOwn(message));
}

function addressesOf({ spec }: KubeObject): unknown[] {
  const values = ADDRESSES.flatMap((tokens) => expand(spec, tokens)).map((path) => valueAt(spec, path));
  return values.filter((value) => value && value !== 'None');
}
