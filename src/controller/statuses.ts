import type { DesiredSet } from '../desired/desired-set.ts';
import type { Manifest } from '../model/bundle.ts';
import { isCrd } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import type { Need, Needs } from '../reconcile/needs.ts';
import type { Memo, Result } from '../reconcile/result.ts';
import { isEqual } from '../util/json.ts';

/** How one desired object stands. A changed manifest gets a new status. */
export interface Status {
  manifest: Manifest;
  /** False until it is in the inventory and its stage has begun. */
  isReleased: boolean;
  /** The latest. Undefined until it has been tried. */
  result: Result | undefined;
  /** Set while it is written, but not yet served or ready. */
  unready: { error: unknown; since: number } | undefined;
  memo: Memo;
  /** When the oldest watch event that has not been acted on arrived. */
  noticedAt: number | undefined;
}

export class Statuses {
  private byKey = new Map<string, Status>();

  get(key: string): Status | undefined {
    return this.byKey.get(key);
  }

  values(): Iterable<Status> {
    return this.byKey.values();
  }

  /** Gives the difference. What had failed counts as changed, since the new release may be its cure. */
  update(previous: DesiredSet, desired: DesiredSet): { changed: Status[]; removed: string[] } {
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
        const memo = { takenOver: status?.memo.takenOver };
        status = { manifest, isReleased: false, result: undefined, unready: undefined, memo, noticedAt: undefined };
        changed.push(status);
      }
      status.manifest = manifest;
      this.byKey.set(manifest.key, status);
    }
    return { changed, removed: [...before.keys()].filter((key) => !this.byKey.has(key)) };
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

  find(test: (status: Status) => boolean): Status | undefined {
    for (const status of this.byKey.values()) if (test(status)) return status;
    return undefined;
  }

  private needOf(manifest: Manifest): Need {
    const status = this.byKey.get(manifest.key)!;
    return { manifest, state: stateOf(status), result: status.result };
  }
}

export function stateOf({ result, unready }: Status): Need['state'] {
  if (!result) return 'pending';
  return isFailure(result.outcome) ? 'failed' : unready ? 'unready' : 'ready';
}

function isSame(left: Manifest, right: Manifest): boolean {
  const fields = ['fingerprint', 'tier', 'prune', 'recreate', 'createdAsOperators', 'shipsMerge'] as const;
  // A Secret's values are not in the fingerprint.
  return (
    left === right ||
    (fields.every((field) => left[field] === right[field]) && isEqual(left.body.data, right.body.data))
  );
}
