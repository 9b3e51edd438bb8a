import type { DesiredSet } from '../desired/desired-set.ts';
import type { Manifest } from '../model/bundle.ts';
import { isFailure } from '../model/outcome.ts';
import { errorOfWait, type Wait } from '../model/wait.ts';
import { holdsBack, type Edge } from '../policy/dependencies.ts';
import { blockedBy, type Need } from '../reconcile/needs.ts';
import { errorOf, type Memo, type Result } from '../reconcile/result.ts';
import { isEqual } from '../util/json.ts';

/** How one desired object stands. A changed manifest gets a new status. */
export interface Status {
  manifest: Manifest;
  /** The latest. Undefined until it has been tried. */
  result: Result | undefined;
  /** What keeps it from its next step. Unlike the result's, it is also set while there is no final result. */
  wait: Wait | undefined;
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

  get size(): number {
    return this.byKey.size;
  }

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
        const applied = status && (manifest.after || desired.usedBy(manifest)[0]) && appliedOf(status);
        const memo = { takenOver: status?.memo.takenOver, applied };
        status = newStatus(manifest, memo);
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

  add(manifests: readonly Manifest[]): { changed: Status[]; replaced: Status[] } {
    const changed = manifests.map((manifest) => newStatus(manifest, {}));
    for (const status of changed) this.byKey.set(status.manifest.key, status);
    return { changed, replaced: [] };
  }

  needsOf(manifest: Manifest, desired: DesiredSet): Need[] {
    return desired.edgesFrom(manifest).flatMap(({ type, to }) => {
      if (holdsBack(type)) return [];
      const status = this.byKey.get(to.key)!;
      // What needs a waiting object is `after` it too, and must still be repaired.
      const state = status.wait?.on === 'after' && to.after ? 'ready' : stateOf(status);
      return { type, manifest: to, state, result: status.result };
    });
  }

  /** What a first try waits for: a need that has had no try of its own, or a CRD that is about to be served. */
  awaitedBy(manifest: Manifest, desired: DesiredSet): Need | undefined {
    return this.needsOf(manifest, desired).find(
      ({ type, state }) => state === 'pending' || (state === 'unready' && type === 'crd'),
    );
  }

  /** Dependents to requeue after news of an object. Only those that it can hold back care for more than a new state. */
  dependentsToWake(key: string, desired: DesiredSet, hasNewState: boolean): Manifest[] {
    const mayProceed = ({ type, from }: Edge): boolean => {
      const dependent = this.byKey.get(from.key)!;
      const state = stateOf(dependent);
      if (dependent.wait?.on === 'stage') return false;
      // One without a result may be about to wait, on what it saw before this news.
      if (holdsBack(type)) return state === 'pending' || dependent.wait?.on === 'after';
      const isKeptOut = state === 'failed' || dependent.result?.isPaused === true;
      return hasNewState && (state === 'pending' || (isKeptOut && stateOf(this.byKey.get(key)!) === 'ready'));
    };
    return desired
      .edgesTo(key)
      .filter(mayProceed)
      .map(({ from }) => from);
  }

  /** Why an object has no final result. */
  lastCauseOf({ manifest, wait, result }: Status, desired: DesiredSet): unknown {
    const awaited = this.awaitedBy(manifest, desired);
    return errorOfWait(wait) ?? errorOf(result) ?? (awaited?.state === 'unready' ? blockedBy(awaited) : undefined);
  }

  find(test: (status: Status) => boolean): Status | undefined {
    for (const status of this.byKey.values()) if (test(status)) return status;
    return undefined;
  }
}

function newStatus(manifest: Manifest, memo: Memo): Status {
  return { manifest, result: undefined, wait: { on: 'stage' }, changedAt: 0, memo, noticedAt: undefined };
}

export function stateOf({ result, wait }: Status): Need['state'] {
  if (!result) return 'pending';
  return isFailure(result.outcome) ? 'failed' : wait?.on === 'readiness' ? 'unready' : 'ready';
}

function appliedOf(status: Status): Manifest | undefined {
  return status.wait?.on === 'after' || stateOf(status) !== 'ready' || status.result?.outcome === 'deferred'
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
