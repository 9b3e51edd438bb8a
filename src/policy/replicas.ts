import type { Manifest } from '../model/bundle.ts';
import { traitsOf } from '../model/kinds.ts';
import type { Autoscaler, KubeObject } from '../model/object.ts';
import { valueAt } from '../util/json.ts';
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
  { ours, claims }: Ownership,
): number | undefined {
  if (!traitsOf(live).scalable || reaches(ours, fieldPathOf(...REPLICAS))) return undefined;
  if (ignoredTokens(manifest, live).some((tokens) => isWithin(REPLICAS, tokens))) return undefined;
  const [declared, actual] = [manifest.body, live].map((object) => valueAt(object, REPLICAS) ?? undefined);
  const parties = claims.filter(({ path }) => isWithin(path, REPLICAS)).map(({ entry }) => partyOf(entry));
  if (typeof declared === 'number')
    return declared !== actual && parties.every((party) => party === 'distribution') ? declared : undefined;
  const isStopped = actual === 0 && parties.every((party) => party === 'person' || party === 'distribution');
  return isStopped && declared === undefined && manifest.tier === 'mandatory' && manifest.mode !== 'patch'
    ? 1
    : undefined;
}

export const describeAutoscaler = ({ name }: Extract<Autoscaler, object>): string => `HorizontalPodAutoscaler ${name}`;
