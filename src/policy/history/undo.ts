import type { Directives } from '../../model/bundle.ts';
import { traitsOf } from '../../model/kinds.ts';
import { IGNORE, isMerge, managerOf, PRUNE, SWITCH } from '../../model/names.ts';
import type { KubeObject } from '../../model/object.ts';
import { childOf, isEqual, isObject, setKey, valueAt, without } from '../../util/json.ts';
import type { JsonObject, Path } from '../../util/json.ts';
import { parsePointer } from '../../util/pointer.ts';
import { isMark } from '../fields/content.ts';
import { fieldPathOf, reaches } from '../fields/field-set.ts';
import { partyOf } from '../fields/managers.ts';
import { editsOf, pointersOf, withFieldOf } from '../merge/edits.ts';
import { marked } from '../fields/marks.ts';
import type { Comparison } from '../compare/compare.ts';
import { comparedContentOf, withContent } from '../compare/content.ts';
import { writersOf } from '../compare/writers.ts';
import { mergeValues } from '../merge/merge.ts';
import { schemaOf } from '../fields/schema.ts';
import { expand } from '../fields/shapes.ts';
import type { Target } from '../fields/target.ts';

/** What it takes to put an edit or an object back, and putting it back. */

/** The content as the bundle has it in `after`, and the same with the edit in `before`. */
export interface Edit {
  before: JsonObject;
  after: JsonObject;
}

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
// The inventory holds these annotations, and a tenant can set them.
const MAX_ANNOTATION = 4096;

/** Those that direct kube-ensure, but for an opt-out. Undefined if there are none. */
export function operatorsAnnotationsOf({ tier }: Directives, live: KubeObject): Record<string, string> | undefined {
  const isHonoured = ([key, value]: [string, string]): boolean =>
    key === PRUNE || (tier === 'suggested' && (key === IGNORE || (key === SWITCH && isMerge(value))));
  const entries = Object.entries(live.metadata.annotations ?? {})
    .filter(isHonoured)
    .filter(([, value]) => value.length <= MAX_ANNOTATION);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** A declaration of the labels and annotations that people have set. */
export function setByPeople(live: KubeObject): KubeObject {
  const theirs = (live.metadata.managedFields ?? []).filter((entry) => partyOf(entry) === 'person');
  const [labels, annotations] = (['labels', 'annotations'] as const).map((map) =>
    Object.fromEntries(
      Object.entries(live.metadata[map] ?? {}).filter(
        ([key]) =>
          key !== LAST_APPLIED && theirs.some(({ fieldsV1 }) => reaches(fieldsV1, fieldPathOf('metadata', map, key))),
      ),
    ),
  );
  return { ...live, metadata: { name: live.metadata.name, labels, annotations } };
}

/** All that differs. Of two objects, what the server allocated to each is left out. */
export function editBetween(live: KubeObject, written: KubeObject, declarations: readonly KubeObject[]): Edit {
  const isSame = live.metadata.uid === written.metadata.uid;
  const [before, after] = [live, written].map((object) =>
    comparedContentOf(isSame ? object : withoutAllocated(object), declarations),
  );
  return { before: before!, after: after! };
}

/**
 * For a write that also brought a release: the written content, with the edits that the object had before. A value that
 * a person has set counts even if the base has come to have it too, as when a pinned image outlasts a rollback.
 */
export function editSince({ base, edited, schema }: Comparison, target: Target, written: KubeObject): Edit {
  const { live, desired, ownership } = target;
  const { before, after } = editBetween(live, written, [desired.content, withContent(desired.content, base)]);
  const { isSetByHand } = writersOf(live, ownership);
  const pinned = editsOf(after, before, schema).filter(
    ({ path }) => typeof valueAt(before, path) !== 'object' && isSetByHand(path),
  );
  const withEdits = mergeValues([base, edited, after], schema).value as JsonObject;
  return {
    before: pinned.reduce((into, { path }) => withFieldOf(before, into, before, path, schema), withEdits),
    after,
  };
}

/** Without the keys that are alike. A list that differs stays whole, as its items are told apart by their content. */
export function narrowed({ before, after }: Edit): Edit {
  const edit: Edit = { before: {}, after: {} };
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const [ours, theirs] = [childOf(before, key), childOf(after, key)];
    if (isEqual(ours, theirs)) continue;
    const inner = isObject(ours) && isObject(theirs) ? narrowed({ before: ours, after: theirs }) : undefined;
    if (ours !== undefined) setKey(edit.before, key, inner?.before ?? ours);
    if (theirs !== undefined) setKey(edit.after, key, inner?.after ?? theirs);
  }
  return edit;
}

/** `changed` points to the fields of the edit that have a third value by now. */
export function withEdit(live: KubeObject, { before, after }: Edit): { object: KubeObject; changed: string[] } {
  const { value, conflicts } = mergeValues([after, live, before], schemaOf(live));
  return { object: value as KubeObject, changed: pointersOf(conflicts) };
}

/** An object as it can be created again, with nothing on it of ours or of the server's. */
export function stripForRecreate(live: KubeObject, bundleName: string): JsonObject {
  const unmarked = marked(live, { labels: {}, annotations: {}, owner: undefined }, managerOf(bundleName), {
    ...live,
    metadata: { name: live.metadata.name },
  });
  const { labels = {}, annotations = {}, ownerReferences = [] } = unmarked.metadata;
  const others = (map: Record<string, string>): JsonObject | undefined => {
    const entries = Object.entries(map).filter(([key]) => !isMark(key) && key !== LAST_APPLIED);
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  };
  const metadata = {
    labels: others(labels),
    annotations: others(annotations),
    ownerReferences: ownerReferences.length > 0 ? ownerReferences : undefined,
  };
  return { ...comparedContentOf(withoutAllocated(live), []), metadata };
}

function withoutAllocated(object: KubeObject): KubeObject {
  const { allocated = [] } = traitsOf(object);
  const spec = isObject(object.spec) ? object.spec : {};
  // These were asked for: a headless Service, a Job's own selector, and where a claim's data is.
  const isChosen = ([, field]: Path): boolean =>
    (spec.clusterIP === 'None' && (field === 'clusterIP' || field === 'clusterIPs')) ||
    spec.manualSelector === true ||
    field === 'storageClassName';
  const paths = allocated.flatMap((pointer) => expand(object, parsePointer(pointer)!));
  return without(
    object,
    paths.filter((path) => !isChosen(path)),
  );
}
