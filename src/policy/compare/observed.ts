import type { Directives, Entry } from '../../model/bundle.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import type { Observed } from '../fields/observed.ts';
import { parseManagedFields } from '../fields/ownership.ts';
import { digestsAnnotationOf } from './base.ts';
import { digestsIn } from './secret.ts';

interface Context {
  bundleName: string;
  entry: Entry | undefined;
  digestKey: string | undefined;
  adopt?: boolean;
  otherBundles?: Observed['otherBundles'];
}

/** All that the object and its entry tell, with no further request. */
export function observedOf(live: KubeObject, directives: Directives, context: Context): Observed {
  const { bundleName, entry, digestKey, adopt, otherBundles } = context;
  const ownership = parseManagedFields(live, bundleName, directives, adopt);
  const observed = { bundleName, live, entry, ownership, otherBundles, serverValues: entry?.serverValues };
  if (!isSecret(live)) return observed;
  const annotation = live.metadata.annotations?.[digestsAnnotationOf(bundleName, directives.mode)];
  return {
    ...observed,
    digestKey,
    digests: digestsIn(annotation, [digestKey, ...(otherBundles ?? []).map(({ uid }) => uid)]),
  };
}
