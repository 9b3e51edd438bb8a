import type { Manifest } from '../model/bundle.ts';
import { isSecret } from '../model/object.ts';
import { isFailure, withWayOut } from '../model/outcome.ts';
import { isForConflict, waitBehind, waitOf, type AfterWait } from '../model/wait.ts';
import { isSetToMerge } from '../policy/autoupdate.ts';
import { recordedEdits } from '../policy/compare/recorded.ts';
import { parseManagedFields } from '../policy/fields/ownership.ts';
import type { Cluster } from '../reconcile/cluster/cluster.ts';
import type { Status } from './statuses.ts';
import type { View } from './view.ts';

/** What a conflict in one object makes others wait for. */

/** Undefined unless a conflict, its own or another's, keeps a change from this object. */
export function waitForConflict({ manifest, result, wait }: Status, { inventory }: View): AfterWait | undefined {
  if (wait?.on === 'after' && isForConflict(wait)) return waitBehind(manifest, wait, 'deferred');
  if (!result) return undefined;
  // A pause or a failure has kept it from being compared, and has settled nothing.
  const entry = result.isPaused || isFailure(result.outcome) ? inventory.entry(manifest.key) : undefined;
  const pointers = result.conflicts ?? Object.keys((!entry?.operatorOwned && entry?.conflicts) || {});
  if (pointers.length === 0 && result.behindBecause !== 'conflict') return undefined;
  return waitOf('deferred', {
    is: 'conflict',
    target: manifest,
    detail: pointers.length > 0 ? withWayOut(pointers) : '',
  });
}

/** Whether a webhook, an APIService or a mandatory object cannot do without this workload. */
export function isIndispensable({ key }: Manifest, { desired }: View): boolean {
  const edges = desired().edgesTo(key);
  return edges.some(({ type, from }) => type === 'backend' || from.tier === 'mandatory');
}

/** Those of the ConfigMaps and Secrets that a workload uses which have a conflict, or have yet to be compared. */
export function doubtfulAmongUsed(manifest: Manifest, view: View): Status[] {
  return view
    .desired()
    .usedBy(manifest)
    .map(({ key }) => view.statuses.get(key)!)
    .filter((used) => !used.result || used.wait?.on === 'after' || waitForConflict(used, view));
}

export async function waitsForUsed(manifest: Manifest, cluster: Cluster, view: View): Promise<AfterWait[]> {
  const doubtful = doubtfulAmongUsed(manifest, view);
  const haveEdits = await Promise.all(doubtful.map((used) => mayHaveEdits(used.manifest, cluster, view)));
  return doubtful.flatMap((used, at) => waitForConflict(used, view) ?? (haveEdits[at] ? waitForMerge(used) : []));
}

/** Only a merge can tell whether the edits conflict. One that fails keeps nothing waiting. */
function waitForMerge({ manifest: target, result, wait }: Status): AfterWait | [] {
  if (wait?.on === 'after') return ['pending', 'unready'].includes(wait.state) ? waitBehind(target, wait) : [];
  return result ? [] : waitOf('pending', { is: 'unensured', target });
}

async function mayHaveEdits(manifest: Manifest, cluster: Cluster, { inventory, desired }: View): Promise<boolean> {
  // If it cannot be read, its own try fails and says why.
  const live = await cluster
    .open(manifest)
    .then((client) => client.cached())
    .catch(() => undefined);
  if (!live) return manifest.shipsMerge;
  if (!manifest.shipsMerge && !isSetToMerge(manifest, live)) return false;
  const ownership = parseManagedFields(live, desired().release.name, manifest);
  // The fingerprint leaves a Secret's values out.
  return isSecret(manifest) || recordedEdits({ live, ownership, entry: inventory.entry(manifest.key) })?.length !== 0;
}
