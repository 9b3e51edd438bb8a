import type { DesiredSet } from '../desired/desired-set.ts';
import type { Manifest } from '../model/bundle.ts';
import { isCrd } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { blockedBy, type Need, type Needs } from '../reconcile/needs.ts';
import { errorOf, type Memo, type Result } from '../reconcile/result.ts';
import { isEqual } from '../util/json.ts';

/** Why an object may not move to its manifest yet. */
export interface Hold {
  /**
   * Of what it waits for. `pending`: it has no final result yet. `waiting`: it is not ready. `deferred` and `absent`:
   * it is not ensured, and that is no failure.
   */
  state: 'pending' | 'waiting' | 'deferred' | 'absent' | 'failed';
  error: unknown;
  /** What the last object in a chain of holds waits for. */
  cause?: string;
  /** When to look again, if no result of another object will tell. */
  afterMs?: number;
  unservedSince?: number;
}

/** How one desired object stands. A changed manifest gets a new status. */
export interface Status {
  manifest: Manifest;
  /** False until it is in the inventory and its stage has begun. */
  isReleased: boolean;
  /** The latest. Undefined until it has been tried. */
  result: Result | undefined;
  /** Set while it is written, but not yet served or ready. */
  unready: { error: unknown; since: number } | undefined;
  /** Set while it waits for what it is `after`. */
  hold?: Hold;
  /** When it first failed in a way that is retried. */
  failingSince?: number;
  /** When it got its first result, or was last written. */
  changedAt: number;
  memo: Memo;
  /** When the oldest watch event that has not been acted on arrived. */
  noticedAt: number | undefined;
}

const COMPARED = [
  'fingerprint',
  'tier',
  'prune',
  'recreate',
  'createdAsOperators',
  'shipsMerge',
  'namespaceSelector',
  'namespaceId',
  'isOptional',
  'ready',
  'fault',
] as const;

export class Statuses {
  private byKey = new Map<string, Status>();

  get(key: string): Status | undefined {
    return this.byKey.get(key);
  }

  values(): Iterable<Status> {
    return this.byKey.values();
  }

  /** Gives the difference. What had failed counts as changed, since the new release may fix it. */
  update(previous: DesiredSet, desired: DesiredSet): { changed: Status[]; replaced: Status[] } {
    const before = this.byKey;
    const changed: Status[] = [];
    this.byKey = new Map();
    for (const manifest of desired.manifests) {
      let status = before.get(manifest.key);
      const isKept =
        status &&
        isSame(status.manifest, manifest) &&
        previous.isResolved(manifest) === desired.isResolved(manifest) &&
        (previous.release.revision === desired.release.revision || stateOf(status) !== 'failed');
      if (!status || !isKept) {
        const memo = { takenOver: status?.memo.takenOver, applied: manifest.after && status && appliedOf(status) };
        status = {
          manifest,
          isReleased: false,
          result: undefined,
          unready: undefined,
          changedAt: 0,
          memo,
          noticedAt: undefined,
        };
        changed.push(status);
      }
      status.manifest = manifest;
      this.byKey.set(manifest.key, status);
    }
    return {
      changed,
      replaced: [...before.values()].filter((status) => this.byKey.get(status.manifest.key) !== status),
    };
  }

  needsOf(manifest: Manifest, desired: DesiredSet): Needs {
    const namespace = desired.namespaceOf(manifest);
    const crd = desired.crdOf(manifest);
    const account = desired.serviceAccountOf(manifest);
    return {
      namespace: namespace && this.needOf(namespace),
      crd: crd && this.needOf(crd),
      serviceAccount: account && this.needOf(account),
      backends: desired.backendsOf(manifest).map((backend) => this.needOf(backend)),
    };
  }

  /** What a first try waits for: a need that has had no try of its own, or a CRD that is about to be served. */
  awaitedBy(manifest: Manifest, desired: DesiredSet): Need | undefined {
    return desired
      .needsOf(manifest)
      .map((need) => this.needOf(need))
      .find((need) => need.state === 'pending' || (need.state === 'unready' && isCrd(need.manifest)));
  }

  /** Those that need the object, and may get further now that it stands otherwise. */
  unblockedBy(status: Status, desired: DesiredSet): Manifest[] {
    return desired.dependentsOf(status.manifest.key).filter(({ key }) => {
      const waiting = this.byKey.get(key)!;
      const state = stateOf(waiting);
      return waiting.isReleased && (state === 'pending' || (state === 'failed' && stateOf(status) === 'ready'));
    });
  }

  /** Those that are `after` the object, and wait or may be about to. */
  heldBy(key: string, desired: DesiredSet): Manifest[] {
    return desired.followersOf(key).filter((follower) => {
      const { isReleased, hold, result } = this.byKey.get(follower.key)!;
      return isReleased && (hold !== undefined || !result);
    });
  }

  /** Why an object has no final result. */
  lastCauseOf({ manifest, hold, unready, result }: Status, desired: DesiredSet): unknown {
    const awaited = this.awaitedBy(manifest, desired);
    return (
      hold?.error ??
      unready?.error ??
      errorOf(result) ??
      (awaited?.state === 'unready' ? blockedBy(awaited) : undefined)
    );
  }

  find(test: (status: Status) => boolean): Status | undefined {
    for (const status of this.byKey.values()) if (test(status)) return status;
    return undefined;
  }

  private needOf(manifest: Manifest): Need {
    const status = this.byKey.get(manifest.key)!;
    // What needs a held object is `after` it too, and must still be repaired.
    return { manifest, state: status.hold ? 'ready' : stateOf(status), result: status.result };
  }
}

export function stateOf({ result, unready }: Status): Need['state'] {
  if (!result) return 'pending';
  return isFailure(result.outcome) ? 'failed' : unready ? 'unready' : 'ready';
}

function appliedOf(status: Status): Manifest | undefined {
  return status.hold || stateOf(status) !== 'ready' || status.result?.outcome === 'deferred'
    ? status.memo.applied
    : status.manifest;
}

function isSame(left: Manifest, right: Manifest): boolean {
  // A Secret's values are not in the fingerprint.
  return (
    left === right ||
    (COMPARED.every((field) => left[field] === right[field]) &&
      left.after?.join() === right.after?.join() &&
      (left.body.data === right.body.data || isEqual(left.body.data, right.body.data)))
  );
}
