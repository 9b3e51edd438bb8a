import type { Entry, Manifest, Mode, StoredManifest, Withheld } from '../../model/bundle.ts';
import { BASE, labelOf, managerOf } from '../../model/names.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { fingerprint, isObject, textAt, tryParseJson, type JsonObject } from '../../util/json.ts';
import { parsePointer } from '../../util/pointer.ts';
import { fieldPathOf, reaches } from '../fields/field-set.ts';
import type { Base, Observed } from '../fields/observed.ts';
import { rivalOwners, writtenBy } from '../fields/ownership.ts';
import { schemaOf } from '../fields/schema.ts';
import { caughtUp } from '../merge/caught-up.ts';
import { conflictsOf } from '../merge/conflicts.ts';
import { withFieldOf } from '../merge/edits.ts';
import { bridgeOf } from '../storage.ts';
import { withBaseValues } from './secret.ts';

/**
 * An object's base is the manifest that it last followed, or the first that met it. An annotation names it, in the same
 * write as the content, so that a crash cannot leave the two out of step. Where there is none, the entry names it.
 */

type Located = Pick<Observed, 'live' | 'entry'> & { bundleName: string };

/** Several bundles may patch one object. */
export function baseAnnotationOf(bundleName: string, mode: Mode): string {
  return mode === 'patch' ? `${BASE}-${fingerprint(bundleName).slice(0, 8)}` : BASE;
}

export const withheldAnnotationOf = (bundleName: string, mode: Mode): string =>
  `${baseAnnotationOf(bundleName, mode)}-withheld`;

export const heldAnnotationOf = (bundleName: string, mode: Mode): string =>
  `${baseAnnotationOf(bundleName, mode)}-held`;

/**
 * Of a workload that stays on its last release: by each conflict's pointer, a digest of the release's value. `release`
 * is the fingerprint of the manifest that it is held from.
 */
export function heldOf({ live, bundleName }: Located, mode: Mode): JsonObject | undefined {
  const text = live.metadata.annotations?.[heldAnnotationOf(bundleName, mode)];
  const held = text === undefined ? undefined : tryParseJson(text);
  return isObject(held) ? held : undefined;
}

export const digestsAnnotationOf = (bundleName: string, mode: Mode): string =>
  `${baseAnnotationOf(bundleName, mode)}-digests`;

/** `kubectl rollout undo` puts an old annotation back, so one that another has written counts only on a copy. */
export function baseIdOf({ live, bundleName, entry }: Located, mode: Mode): string | undefined {
  const key = baseAnnotationOf(bundleName, mode);
  const id = live.metadata.annotations?.[key];
  if (id === undefined) return entry?.manifest;
  if (id === entry?.manifest || !entry?.manifest || entry.uid !== live.metadata.uid) return id;
  const isOurs = reaches(writtenBy(managerOf(bundleName), live), fieldPathOf('metadata', 'annotations', key));
  return isOurs ? id : entry.manifest;
}

/** Halfway through a CRD's upgrade, the ID also names the versions that are still to go. */
export const fingerprintIn = (baseId: string): string => baseId.split('+')[0]!;

/** The stored manifests that an entry needs. */
export function baseIdsOf({ manifest, withheld = [] }: Entry): string[] {
  return [manifest, ...withheld.map(({ base }) => base)].filter((id) => typeof id === 'string').map(fingerprintIn);
}

export const isWithheld = (value: unknown): value is Withheld =>
  isObject(value) && typeof value.base === 'string' && parsePointer(textAt(value, ['field']) ?? '') !== undefined;

export const hasBaseAnnotation = ({ live, bundleName }: Located, mode: Mode): boolean =>
  live.metadata.annotations?.[baseAnnotationOf(bundleName, mode)] !== undefined;

/**
 * The fields that keep an earlier base. To take a pointer out of the conflicts declines that change. To lose all of our
 * annotations, as by `kubectl replace`, does not.
 */
export function withheldOf(located: Located, mode: Mode): Withheld[] {
  const { live, bundleName, entry } = located;
  const annotated = live.metadata.annotations?.[withheldAnnotationOf(bundleName, mode)];
  if (annotated === undefined && !entry?.withheld) return [];
  const recorded = entry?.manifest === baseIdOf(located, mode) ? entry?.withheld : tryParseJson(annotated ?? '');
  const { own } = conflictsOf(live, bundleName, entry);
  return (Array.isArray(recorded) ? recorded : [])
    .filter(isWithheld)
    .filter(({ conflict }) => conflict === undefined || own.includes(conflict) || !hasBaseAnnotation(located, mode));
}

/** Whether this bundle has had the object before. */
export function wasKept({ live, bundleName, entry }: Located): boolean {
  return (entry?.uid ?? entry?.manifest ?? live.metadata.labels?.[labelOf(bundleName)]) !== undefined;
}

/** The ID of the base, or of what becomes the base now. Undefined if it had one, and nothing names it. */
export function baseIdFor(observed: Observed, { mode, fingerprint: release }: Manifest): string | undefined {
  const { live, bundleName, otherBundles = [] } = observed;
  const id = baseIdOf(observed, mode);
  if (id !== undefined || mode === 'patch' || wasKept(observed)) return id;
  const rivals = rivalOwners(live, bundleName);
  return rivals.length === 0 ? release : otherBundles.find(({ name, base }) => base && rivals.includes(name))?.base;
}

type Find = (fingerprint: string) => Promise<StoredManifest | undefined>;

/** The one place that looks a base up. Undefined if none can be had. */
export async function findBase(observed: Observed, manifest: Manifest, find: Find): Promise<Base | undefined> {
  const { live, ownership } = observed;
  const { apiVersion, kind, metadata } = manifest.body;
  const bodyOf = async (id: string): Promise<KubeObject | undefined> => {
    // A patch that was never applied has declared nothing so far. A Secret's digests tell which keys its base had.
    if (id === '' || observed.digests) return { apiVersion, kind, metadata: { name: metadata.name } };
    const stored = fingerprintIn(id) === manifest.fingerprint ? manifest : await find(fingerprintIn(id));
    const body = stored && { ...stored.body, apiVersion };
    return body && id.includes('+') ? bridgeOf(body, live) : body;
  };

  const id = baseIdFor(observed, manifest) ?? (manifest.mode === 'patch' && !ownership.ours ? '' : undefined);
  const latest = id === undefined ? undefined : await bodyOf(id);
  if (id === undefined || !latest) return undefined;

  const withheld = withheldOf(observed, manifest.mode);
  if (isSecret(live)) {
    const isFirst =
      id === manifest.fingerprint && !wasKept(observed) && baseIdOf(observed, manifest.mode) === undefined;
    return { id, withheld, body: isFirst ? manifest.body : withBaseValues(latest, manifest, observed, withheld) };
  }
  const schema = schemaOf(live);
  const found: Withheld[] = [];
  let body = latest;
  for (const one of withheld) {
    const earlier = await bodyOf(one.base);
    if (!earlier) continue;
    body = withFieldOf(earlier, body, latest, parsePointer(one.field)!, schema);
    found.push(one);
  }
  // A field may be a whole list, in which other changes have arrived.
  return {
    id,
    withheld: found,
    latest,
    body: found.length > 0 ? (caughtUp(body, live, latest, schema) as KubeObject) : body,
  };
}
