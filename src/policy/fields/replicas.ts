import type { Manifest } from '../../model/bundle.ts';
import { traitsOf } from '../../model/kinds.ts';
import type { Autoscaler, KubeObject } from '../../model/object.ts';
import { valueAt } from '../../util/json.ts';
import { fieldPathOf, reaches } from './field-set.ts';
import { ignoredTokens } from './ignore.ts';
import { partyOf } from './managers.ts';
import { REPLICAS, type Ownership } from './ownership.ts';
import { isWithin } from './shapes.ts';

/**
 * The replicas that the object should have if no HPA targets it, where only that can tell a person's scaling from an
 * autoscaler's. Scaling to 0 leaves no field manager, and neither does any scaling after that.
 */
export function replicasUnlessAutoscaled(
  manifest: Manifest,
  live: KubeObject,
  ownership: Ownership,
): number | undefined {
  const { ours, claims } = ownership;
  if (!traitsOf(live).scalable || reaches(ours, fieldPathOf(...REPLICAS))) return undefined;
  if (ignoredTokens(manifest, live).some((tokens) => isWithin(REPLICAS, tokens))) return undefined;
  const [declared, actual] = [manifest.body, live].map((object) => valueAt(object, REPLICAS) ?? undefined);
  if (typeof declared === 'number')
    return declared !== actual && isScaledAnonymously(live, ownership) ? declared : undefined;
  const parties = claims.filter(({ path }) => isWithin(path, REPLICAS)).map(({ entry }) => partyOf(entry));
  const isStopped = actual === 0 && parties.every((party) => party === 'person' || party === 'distribution');
  return isStopped && declared === undefined && manifest.tier === 'mandatory' && manifest.mode !== 'patch'
    ? 1
    : undefined;
}

/** Whether no manager tells who set the replicas. Under k3s and k0s, kubectl and the HPA have one name. */
export function isScaledAnonymously(live: KubeObject, { ours, claims }: Ownership): boolean {
  if (!traitsOf(live).scalable || reaches(ours, fieldPathOf(...REPLICAS))) return false;
  return claims.every(
    ({ path, entry, isCopied }) => !isWithin(path, REPLICAS) || isCopied || partyOf(entry) === 'distribution',
  );
}

export const describeAutoscaler = ({ name }: Extract<Autoscaler, object>): string => `HorizontalPodAutoscaler ${name}`;
