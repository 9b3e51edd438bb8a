import { isCustom, traitsOf } from '../../model/kinds.ts';
import { IGNORE } from '../../model/names.ts';
import { isEmpty, isEqual, type JsonObject } from '../../util/json.ts';
import { formatPointer, parsePointer, splitPointers } from '../../util/pointer.ts';
import { ignoredTokens } from '../fields/ignore.ts';
import { isSameQuantity } from '../fields/mutation.ts';
import type { Observed } from '../fields/observed.ts';
import { REPLICAS } from '../fields/ownership.ts';
import type { Schema } from '../fields/schema.ts';
import { isWithin } from '../fields/shapes.ts';
import { mergeValues } from '../merge/merge.ts';
import { asManifest, type Deviation } from './as-manifest.ts';
import { isServersBy, withAnyValue } from './server-values.ts';
import { writersOf, type Writers } from './writers.ts';

interface Sides {
  base: JsonObject;
  live: JsonObject;
  release: JsonObject;
}

/** The base with the operator's edits. Both have the live value where that is no edit, but is a release's. */
export function editedBase(
  observed: Observed,
  sides: Sides,
  schema: Schema,
  ignored: string[][],
): { base: JsonObject; edited: JsonObject; release: JsonObject } {
  const { base, live } = sides;
  const release = respelt(observed, sides.release, base, schema);
  const writers = writersOf(observed.live, observed.ownership);
  const [isChanged, isOutdated] = [editTest(observed, writers), outdatedTest(observed, writers, ignored)];
  const isEdit = (deviation: Deviation): boolean => isChanged(deviation) && !isOutdated(deviation);
  const edited = asManifest({ declared: base, live, release }, schema, isEdit);
  if (ignored.length === 0 && isEqual(base, release)) return { base, edited, release };

  const isSame = sameValueTest(observed);
  const isReleased = (deviation: Deviation): boolean => deviation.live !== undefined && isSame(deviation, 'release');
  const stored = asManifest({ declared: base, live, release }, schema, (it) => isChanged(it) || isReleased(it));
  const [before, present] = [edited, stored].map((content) => respelt(observed, content, release, schema));
  return { base: mergeValues([before, base, present], schema).value as JsonObject, edited: present!, release };
}

/** We write an ignored field as we find it. If nobody else has ever written it, it is an earlier release's. */
function outdatedTest(
  { entry, serverValues }: Observed,
  writers: Writers,
  ignored: string[][],
): (deviation: Deviation) => boolean {
  const isServers = isServersBy(serverValues);
  return ({ path, declared, live, release }) =>
    !isServers(withAnyValue({ path, declared, live, release })) &&
    ignored.some((tokens) => isWithin(path, tokens)) &&
    [declared, live].every((value) => value !== undefined && !(typeof value === 'string' && value.includes('\n'))) &&
    writers.isApplied(path) &&
    writers.of(path) === 'bundle' &&
    !entry?.edits?.includes(formatPointer(path));
}

/** The content, with the other's spelling of each quantity that is the same. */
function respelt(observed: Observed, content: JsonObject, other: JsonObject, schema: Schema): JsonObject {
  const isSame = sameValueTest(observed);
  return asManifest({ declared: other, live: content, release: other }, schema, (it) => !isSame(it, 'declared'));
}

function sameValueTest({ live: object }: Observed): (deviation: Deviation, side: 'declared' | 'release') => boolean {
  return ({ live, path, ...sides }, side) =>
    isEqual(sides[side], live) || (!isCustom(object) && isSameQuantity(sides[side], live, path));
}

/** The one test of whether a value is the operator's edit. */
function editTest(observed: Observed, writers: Writers): (deviation: Deviation) => boolean {
  const { live: object, serverValues } = observed;
  const isServers = isServersBy(serverValues);
  const isSame = sameValueTest(observed);
  const isWrittenBack = writtenBackTest(observed);

  return (deviation) => {
    const { path, declared, live, release } = deviation;
    if (isServers(deviation) || isSame(deviation, 'declared')) return false;
    const writer = writers.of(path);
    // Admission pins a tag to the digest of the day, whoever installs it.
    const isPinned = typeof live === 'string' && live.split('@sha256:')[0] === declared;
    if (isPinned && isServers(withAnyValue(deviation)) && writer !== 'bundle' && !writers.isSetByHand(path))
      return false;
    if (live === undefined) {
      // A removal leaves no manager. But the server drops many a `false` or `[]` that we apply.
      const isBlank = !declared || isEmpty(declared);
      // A merge may have left a list empty.
      if (writers.isApplied(path)) return Array.isArray(declared) && !isBlank && isWrittenBack(deviation);
      return !(serverValues === undefined && isBlank && writer === 'bundle');
    }
    if (deviation.isOrder && writer !== 'bundle') return true;
    const isDefaultScale =
      traitsOf(object).scalable && isWithin(path, REPLICAS) && live === 1 && declared === undefined;
    switch (writer) {
      case 'operator':
        return !isDefaultScale;
      case 'controller':
        // It stays anyway, but no release may overwrite it.
        return declared !== undefined || (release !== undefined && !isSame(deviation, 'release'));
      case 'bundle':
        return isWrittenBack(deviation);
      case 'nobody':
        return declared !== undefined;
    }
  };
}

/**
 * Whoever edits a value becomes its manager, so admission has changed one that we alone manage. But we also write
 * edits back: in a merged text or list, and under `ignore`. The inventory says where, if it is up to date.
 */
function writtenBackTest({ live, entry, base, serverValues }: Observed): (deviation: Deviation) => boolean {
  const isServers = isServersBy(serverValues);
  if (!base || entry?.content === undefined || entry.manifest !== base.id)
    return (it) => !base || !isServers(withAnyValue(it));
  const pointers = [...(entry.edits ?? []), ...splitPointers(entry.annotations?.[IGNORE])];
  const places = [...pointers.map((pointer) => parsePointer(pointer) ?? []), ...ignoredTokens(entry, live)];
  return ({ path }) =>
    places.some((tokens) => tokens.every((token, at) => typeof path[at] !== 'string' || path[at] === token));
}
