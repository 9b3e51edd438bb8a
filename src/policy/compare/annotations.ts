import type { Manifest, Withheld } from '../../model/bundle.ts';
import { isSecret } from '../../model/object.ts';
import type { Marks } from '../fields/marks.ts';
import type { Observed } from '../fields/observed.ts';
import { baseAnnotationOf, digestsAnnotationOf, heldAnnotationOf, withheldAnnotationOf } from './base.ts';
import type { Comparison } from './compare.ts';
import { digestsOf } from './secret.ts';

type Context = Pick<Observed, 'bundleName' | 'digestKey' | 'digests'> & Partial<Pick<Observed, 'live'>>;

/** Only an object that the operator may take over, or that may have to wait for its release, needs to carry its base. */
export const carriesBase = ({ tier, mode, after }: Manifest, merges: boolean): boolean =>
  merges || after !== undefined || (tier === 'suggested' && mode !== 'patch');

/** The annotations that make the manifest an object's base. With no `withheld`, those that take its base away. */
export function baseAnnotations(
  manifest: Manifest,
  { bundleName, live, digestKey, digests }: Context,
  withheld: readonly Withheld[] | undefined,
): Marks['annotations'] {
  const { mode, body, tier } = manifest;
  const hasDigests = withheld && digestKey !== undefined && isSecret(body) && tier === 'suggested';
  const all = {
    [baseAnnotationOf(bundleName, mode)]: withheld ? manifest.fingerprint : null,
    [withheldAnnotationOf(bundleName, mode)]: withheld?.length ? JSON.stringify(withheld) : null,
    [heldAnnotationOf(bundleName, mode)]: null,
    [digestsAnnotationOf(bundleName, mode)]: hasDigests ? digestsOf(body, digestKey, withheld, digests) : null,
  };
  const isThere = (key: string): boolean => live?.metadata.annotations?.[key] !== undefined;
  return Object.fromEntries(Object.entries(all).filter(([key, value]) => value !== null || isThere(key)));
}

/** The annotations of a workload whose base stays where it is. */
export function heldAnnotations(
  { mode, fingerprint }: Manifest,
  { bundleName, base }: Observed,
  { held, withheld }: Comparison,
): Marks['annotations'] {
  return {
    [baseAnnotationOf(bundleName, mode)]: base!.id,
    [withheldAnnotationOf(bundleName, mode)]: withheld.length > 0 ? JSON.stringify(withheld) : null,
    [heldAnnotationOf(bundleName, mode)]: JSON.stringify({ ...held, release: fingerprint }),
  };
}

/** A Secret that comes from another bundle has digests under that one's key, which goes with its label. */
export function rekeyedDigests({ mode }: Manifest, observed: Observed): Marks['annotations'] {
  const { bundleName, base, digests, digestKey } = observed;
  if (!base || !digests || !digestKey || digests.key === digestKey) return {};
  return { [digestsAnnotationOf(bundleName, mode)]: digestsOf(base.body, digestKey, []) };
}
