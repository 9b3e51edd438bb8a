import { definitionOf, servedApiVersion } from '../../model/crd.ts';
import { describe, isCrd, referenceTo, type KubeObject } from '../../model/object.ts';
import { HOLDS_DATA, isIrreplaceable, unlistedProtection } from '../../policy/prune/protection.ts';
import { contains, isContainer } from '../../policy/prune/prune.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import {
  findOrphan,
  held,
  orphaned,
  resultsOf,
  waitingFor,
  type Observed,
  type PrunePass,
  type CheckResult,
} from './context.ts';
import { isMeantToGo } from './data.ts';

/** The guards for a Namespace or a CRD, whose deletion would delete other objects too. */

export function holdsInventory({ entry: { kind, name } }: Observed, pass: PrunePass): CheckResult {
  const isStateNamespace = kind === 'Namespace' && name === pass.desired().release.stateNamespace;
  return isStateNamespace ? held("it holds the bundle's inventory") : undefined;
}

export function holdsDesiredObject({ live }: Observed, pass: PrunePass): CheckResult {
  const content = isContainer(live) ? pass.desired().manifests.find((manifest) => contains(live, manifest)) : undefined;
  return content && held(`deleting it would delete ${describe(content)}, which is still in the bundle`);
}

/** Contents are pruned in an earlier stage, unless `after` has moved the container up. */
export function holdsObsoleteObject({ live }: Observed, pass: PrunePass): CheckResult {
  if (!isContainer(live)) return undefined;
  const later = [...pass.obsolete].find(([key, entry]) => !pass.results.has(key) && contains(live, entry))?.[1];
  if (later) return held(`it stays until ${describe(later)}, which it holds, has been pruned`);
  const staying = resultsOf(pass).filter((result) => result.outcome !== 'pruned' && contains(live, result));
  const orphan = staying.find(({ outcome }) => outcome === 'orphaned');
  if (orphan) return orphaned(`deleting it would delete ${describe(orphan)}, which stays`);
  const [pending] = staying;
  return pending && waitingFor(pending, `it stays until ${describe(pending)}, which it holds, has been pruned`);
}

export async function holdsProtectedObject({ entry, live }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (!isContainer(live)) return undefined;
  if (isCrd(live) && !servedApiVersion(definitionOf(live)))
    return orphaned('it serves no version in which to look for its objects');
  const orphan = await findOrphan(entry, pass, () => true);
  if (orphan) return orphaned(`deleting it would delete ${describe(orphan)}, which was orphaned`);
  const bundleName = pass.desired().release.name;
  const protectionOf = (content: KubeObject): string | undefined => {
    if (content.metadata.deletionTimestamp) return undefined;
    const isLost = !isCrd(live) && isIrreplaceable(content, bundleName);
    return unlistedProtection(content, bundleName) ?? (isLost ? 'no manifest had' : undefined);
  };
  for (const content of await pass.cluster.listIn(live, (candidate) => protectionOf(candidate) !== undefined)) {
    const protection = protectionOf(content);
    if (protection === HOLDS_DATA && isMeantToGo(await pass.dependents.chainOf(content), pass)) continue;
    return orphaned(`deleting it would delete ${describe(referenceTo(content))}, which ${protection}`);
  }
  return undefined;
}
