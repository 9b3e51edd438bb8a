import type { Directives } from '../../model/bundle.ts';
import {
  childOf,
  fingerprint,
  isObject,
  setKey,
  stringifyJson,
  valueAt,
  without,
  type JsonObject,
  type Path,
} from '../../util/json.ts';
import { traitsOf } from '../../model/kinds.ts';
import { APF_SWITCH, LABEL_PREFIX, MERGE, PREFIX } from '../../model/names.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { parsePointer } from '../../util/pointer.ts';
import { fieldSetOf, fieldPathOf, locate, membersOf, reaches, type FieldSet } from './field-set.ts';
import { ignoredTokens } from './ignore.ts';
import { filledInOf, REPLICAS, stringDataKeysOf, writtenBy, type Ownership } from './ownership.ts';
import { expand, isWithin, seemsIncluded } from './shapes.ts';

export const isMark = (key: string): boolean =>
  key.startsWith(LABEL_PREFIX) || key.startsWith(PREFIX) || key === APF_SWITCH;

/** Everything but metadata and status, plus the labels and annotations that we applied or are about to. */
export function contentOf(object: KubeObject, ours: FieldSet | undefined, declared?: KubeObject): JsonObject {
  const content: JsonObject = {};
  const metadata: JsonObject = {};
  for (const field of ['labels', 'annotations'] as const) {
    const present = object.metadata[field];
    const applied = childOf(childOf(ours, 'f:metadata'), `f:${field}`);
    for (const key in present) {
      if (isMark(key) || (childOf(applied, `f:${key}`) ?? childOf(declared?.metadata[field], key)) === undefined)
        continue;
      setKey((((content.metadata = metadata)[field] as JsonObject) ??= {}), key, present[key]);
    }
  }
  // Declared ones are compared, but not fingerprinted: restoring a reference to a deleted owner would delete the object.
  for (const field of ['finalizers', 'ownerReferences']) {
    const wanted = declared?.metadata[field];
    const present = object.metadata[field];
    if (!Array.isArray(wanted) || !Array.isArray(present)) continue;
    const shared = wanted.filter((item) => present.some((other) => seemsIncluded(item, other)));
    if (shared.length > 0) (content.metadata = metadata)[field] = shared;
  }
  for (const key in object) {
    if (key !== 'apiVersion' && key !== 'kind' && key !== 'metadata' && key !== 'status') content[key] = object[key];
  }
  return content;
}

/**
 * A digest of the content that a restore could change. It leaves out what may move freely, so that autoscalers and
 * injectors cost no request. It needs no manifest, so `status` can compute it too.
 */
export function contentFingerprint(
  live: KubeObject,
  directives: Directives,
  ownership: Pick<Ownership, 'ours' | 'claims'>,
): string {
  const ignored = ignoredTokens(directives, live);
  const content = contentOf(live, ownership.ours);
  // No fast hash of a Secret's values is stored. Whoever changes a value becomes its manager, and that is hashed.
  if (isSecret(live) && isObject(live.data)) {
    const isOurs = (key: string): boolean => reaches(ownership.ours, fieldPathOf('data', key));
    content.data = Object.fromEntries(Object.keys(live.data).map((key) => [key, isOurs(key)]));
  }
  const free = [...ignored.flatMap((tokens) => expand(live, tokens)), ...keptPaths(live, ownership)];
  return fingerprint(stringifyJson([without(content, free), ignored]));
}

/** The same, as it comes out when the object has no `managedFields`. */
export function restoredFingerprint(live: KubeObject, directives: Directives): string {
  return contentFingerprint(live, directives, { ours: undefined, claims: [] });
}

function keptPaths(live: KubeObject, { ours, claims }: Pick<Ownership, 'ours' | 'claims'>): Path[] {
  if (claims.length === 0 && !traitsOf(live).scalable && filledInOf(live).length === 0) return [];
  const removable = claims.filter(({ standing }) => standing === 'removable');
  const contested = fieldSetOf(removable.map(({ steps }) => steps));
  const othersOwn = claims.filter(({ steps }) => !reaches(ours, steps) && !reaches(contested, steps));

  // What the server allocates has no manager, nor have replicas that were never declared.
  const isScalable = traitsOf(live).scalable && !reaches(contested, fieldPathOf(...REPLICAS));
  const candidates = [...filledInOf(live), ...(isScalable ? [REPLICAS] : [])].flatMap((tokens) =>
    expand(live, tokens).map((path) => ({ path, lastStep: `f:${tokens.at(-1)}` })),
  );
  const ourMembers = candidates.length > 0 ? membersOf(ours) : [];
  const filledIn = candidates.filter(
    ({ path, lastStep }) =>
      !ourMembers.some(
        (steps) => steps[path.length - 1] === lastStep && isWithin(locate(live, steps) ?? [], path.map(String)),
      ),
  );
  return [...othersOwn, ...filledIn].map(({ path }) => path);
}

/**
 * The same for an object with edits. It never equals a `contentFingerprint`, or the object would pass for unedited and
 * be restored.
 */
export function mergedFingerprint(
  live: KubeObject,
  directives: Directives,
  { manager, claims }: Ownership,
  edits: readonly string[],
): string {
  const values = isSecret(live)
    ? []
    : edits.map((pointer) => expand(live, parsePointer(pointer)!).map((path) => valueAt(live, path)));
  const content = contentFingerprint(live, directives, { ours: writtenBy(manager, live), claims });
  return fingerprint(stringifyJson([MERGE, content, values, stringDataKeysOf(live)]));
}
