import type { Directions, Entry } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { traitsOf } from '../model/kinds.ts';
import { APF_SWITCH, IGNORE, labelOf, parseBool, PRUNE, SWITCH } from '../model/names.ts';
import { groupKindOf, isCrd, type KubeObject, type Reference } from '../model/object.ts';
import { splitPointers } from '../model/pointer.ts';
import { isApf, isBuiltIn } from './apf.ts';
import type { Marks } from './marks.ts';
import { rivalOwners } from './ownership.ts';

/** What becomes of an object that has left the bundle, as far as the object itself decides it. */
export type Fate =
  | { action: 'delete' | 'unpatch' }
  /** `marks` are those with which it is let go. */
  | { action: 'orphan'; reason: string; marks: Marks };

// Up to this many deletions are never a mass prune, however small the bundle.
const FEW = 5;

export function hasOptedOut(live: KubeObject): boolean {
  const { [SWITCH]: ours, [APF_SWITCH]: servers } = live.metadata.annotations ?? {};
  // On a built-in with a spec of our own, the server's switch is off because we turned it off.
  const serversCounts = isApf(live) && !(isBuiltIn(live) && ours !== undefined);
  return parseBool(ours) === false || (serversCounts && parseBool(servers) === false);
}

/** Why the operator's marks forbid a deletion. Anything in `prune` but a clear yes is taken as a no. */
export function operatorsProtection({ metadata: { annotations = {} } }: KubeObject): string | undefined {
  if (splitPointers(annotations[IGNORE]).length > 0) return `the operator has taken over fields with ${IGNORE}`;
  const prune = annotations[PRUNE];
  return prune !== undefined && parseBool(prune) !== true ? `the operator has set ${PRUNE}` : undefined;
}

/** Why the kind or the manifest forbids a deletion. */
export function manifestsProtection({ prune }: Directions, object: KubeObject): string | undefined {
  if (isBuiltIn(object)) return 'it is built into kube-apiserver';
  if (prune === false) return `its manifest had ${PRUNE}: "false"`;
  if (traitsOf(object).holdsData && !prune)
    return `a ${object.kind} holds data, and its manifest had no ${PRUNE}: "true"`;
  return undefined;
}

export function isMarkedToStay({ prune }: Directions, live: KubeObject): boolean {
  return prune === false || hasOptedOut(live) || operatorsProtection(live) !== undefined;
}

/** Whether deleting a Namespace or a CRD deletes the other object. */
export function contains(container: KubeObject, other: Reference): boolean {
  if (isCrd(container)) return definitionOf(container).groupKind === groupKindOf(other);
  return groupKindOf(container) === 'Namespace' && container.metadata.name === other.namespace;
}

/** `reasonToKeep` is one that the object itself does not show. */
export function decideFate(entry: Entry, live: KubeObject, bundleName: string, reasonToKeep?: string): Fate {
  const { labels = {}, annotations = {} } = live.metadata;
  const isOn = parseBool(annotations[SWITCH]) === true;
  const orphan = (reason: string, switches: Marks['annotations'] = {}): Fate => ({
    action: 'orphan',
    reason,
    marks: { labels: { [labelOf(bundleName)]: null }, annotations: switches, owner: undefined },
  });

  if (reasonToKeep) return orphan(reasonToKeep);
  if (entry.uid !== undefined && entry.uid !== live.metadata.uid) return orphan('somebody else has created it anew');
  if (labels[labelOf(bundleName)] === undefined) return orphan("it does not have the bundle's label");
  if (hasOptedOut(live)) return orphan('the operator has opted out');
  const operators = operatorsProtection(live);
  if (operators) return orphan(operators);

  if (entry.mode === 'patch' || labels[labelOf(bundleName)] === 'patch') {
    return entry.prune === false ? orphan(manifestsProtection(entry, live)!) : { action: 'unpatch' };
  }
  if (rivalOwners(live, bundleName).length > 0) return orphan('another bundle claims it');
  if (isBuiltIn(live) && isOn && entry.prune !== false) {
    return orphan('handed back to kube-apiserver', { [APF_SWITCH]: 'true', [SWITCH]: null });
  }
  const manifests = manifestsProtection(entry, live);
  if (manifests) return orphan(manifests);
  return isOn ? { action: 'delete' } : orphan('its switch is missing or invalid');
}

/** `baseline` is the size of the inventory when pruning last completed. */
export function isMassPrune(count: number, baseline: number): boolean {
  return count > FEW && count > baseline / 2;
}
