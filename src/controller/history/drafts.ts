import type { Manifest } from '../../model/bundle.ts';
import type { Draft, RecordType } from '../../model/history.ts';
import { isSecret, keyOf, referenceTo, type KubeObject, type Reference } from '../../model/object.ts';
import { maskValues, mayBeSecret } from '../../observe/redact.ts';
import { compare, withChanges } from '../../policy/compare/compare.ts';
import { comparedContentOf, withContent } from '../../policy/compare/content.ts';
import type { Settlement } from '../../policy/compare/resolution.ts';
import type { Base } from '../../policy/fields/observed.ts';
import { editsOf, pointersOf } from '../../policy/merge/edits.ts';
import { managersOf } from '../../policy/fields/ownership.ts';
import { schemaOf } from '../../policy/fields/schema.ts';
import { expand } from '../../policy/fields/shapes.ts';
import { stripForRecreate, editBetween, editSince, narrowed, type Edit } from '../../policy/history/undo.ts';
import { operatorsAnnotationsOf, setByPeople } from '../../policy/history/undo.ts';
import { hasOptedOut } from '../../policy/prune/protection.ts';
import { replacedPaths } from '../../policy/history/replaced-values.ts';
import type { HistoryInput } from '../../reconcile/result.ts';
import { IGNORE, managerOf, SWITCH } from '../../model/names.ts';
import { differences, fingerprint, isEmpty, valueAt, type JsonObject, type Path } from '../../util/json.ts';
import { parsePointer } from '../../util/pointer.ts';

/** Turns what a write has replaced into a record. */

const MAX_FIELDS = 10;
const MAX_TEXT = 200;

/** Undefined if the write overwrote nothing worth recording. */
export function draftOf(bundleName: string, historyInput: HistoryInput, base?: Base): Draft | undefined {
  switch (historyInput.type) {
    case 'overwritten': {
      if (hasOwnRecord(bundleName, historyInput.target.live, historyInput.written)) return undefined;
      const draft = editDraft(bundleName, 'overwritten', historyInput.target.live, overwrittenEdit(historyInput, base));
      // Identify the event by its result, as two instances may each do a part of one restore. Prefer the generation,
      // which a status write does not change.
      const { uid, generation, resourceVersion } = historyInput.written.metadata;
      const outcome = [uid, generation ?? resourceVersion, draft?.fields];
      return draft && { ...draft, event: fingerprint([keyOf(draft), ...outcome].join(' ')) };
    }
    case 'deleted':
      return deletedDraft(bundleName, historyInput);
    case 'conflict':
      return conflictDraft(bundleName, historyInput);
    case 'pruned': {
      const { live, unpatched, declared } = historyInput;
      if (hasOwnRecord(bundleName, live, unpatched)) return undefined;
      if (unpatched) return editDraft(bundleName, 'pruned', live, editBetween(live, unpatched, [declared]));
      const content = isSensitive(live)
        ? { omitted: 'secret' as const }
        : { before: stripForRecreate(live, bundleName) };
      return { ...headOf('pruned', live), ...content };
    }
  }
}

/** What settling conflicts takes from the operator. Without `written`, it is predicted. Undefined if nothing goes. */
export function resolvedDraft(
  bundleName: string,
  live: KubeObject,
  { body }: Manifest,
  { settled, mine }: Settlement,
  written?: KubeObject,
): Draft | undefined {
  const { merged, schema } = settled;
  const declarations = [merged, mine].map((content) => withContent(body, content));
  const after = written ? comparedContentOf(written, declarations) : withChanges(settled, merged);
  const before = withChanges({ edited: merged, live: after, schema }, mine);
  return editDraft(bundleName, 'overwritten', live, { before, after });
}

/** A write that takes values out of a Secret is recorded by what saves them. */
function hasOwnRecord(bundleName: string, live: KubeObject, written: KubeObject | undefined): boolean {
  return isSecret(live) && replacedPaths(live, written, managerOf(bundleName)).length > 0;
}

function deletedDraft(bundleName: string, historyInput: Extract<HistoryInput, { type: 'deleted' }>): Draft | undefined {
  const { lastSeen, created, manifest, entry } = historyInput;
  const wasOff = lastSeen ? hasOptedOut(lastSeen) : entry?.operatorOwned;
  const set = {
    ...(lastSeen ? operatorsAnnotationsOf(manifest, lastSeen) : entry?.annotations),
    ...(wasOff && { [SWITCH]: 'false' }),
  };
  const annotations = Object.fromEntries(
    Object.entries(set).filter(([key, value]) => created.metadata.annotations?.[key] !== value),
  );
  const directed = isEmpty(annotations) ? undefined : { ...headOf('deleted', lastSeen ?? created), annotations };
  if (!lastSeen) {
    const hadContent = wasOff || entry?.edits || entry?.annotations?.[IGNORE];
    return hadContent ? { ...headOf('deleted', created), ...directed, omitted: 'unseen' } : directed;
  }
  const edit = editBetween(lastSeen, created, [manifest.body, setByPeople(lastSeen)]);
  const draft = editDraft(bundleName, 'deleted', lastSeen, edit);
  return draft ? { ...directed, ...draft } : directed;
}

/** `base` is given if the write also brought a release, whose changes are no edits. */
function overwrittenEdit(
  { target, written, manifest }: Extract<HistoryInput, { type: 'overwritten' }>,
  base?: Base,
): Edit {
  const { live, ownership, desired } = target;
  if (base) return editSince(compare({ ...target, base }, manifest), target, written);
  const whole = editBetween(live, written, [desired.content]);
  // An adoption that only adds fields overwrites nothing.
  const hasLost = differences(whole.before, whole.after).some(({ before }) => before !== undefined);
  return hasLost || ownership.ours || target.entry?.content ? whole : { before: {}, after: {} };
}

function editDraft(bundleName: string, type: RecordType, live: KubeObject, edit: Edit): Draft | undefined {
  const pathsIn = (before: JsonObject, after: JsonObject): Path[] =>
    editsOf(after, before, schemaOf(live)).map(({ path }) => path);
  const paths = pathsIn(edit.before, edit.after);
  if (paths.length === 0) return undefined;
  const head = { ...headOf(type, live), manager: managerAt(live, paths, bundleName) };
  if (!isSensitive(live)) return { ...head, fields: few(pointersOf(paths)), ...narrowed(edit) };
  // A mistyped key can hold a value.
  const fields = isSecret(live) ? pointersOf(pathsIn(...maskValues(edit.before, edit.after))) : [];
  return { ...head, fields: few(fields), omitted: 'secret' };
}

/** Each side maps the pointers to its values. */
function conflictDraft(bundleName: string, historyInput: Extract<HistoryInput, { type: 'conflict' }>): Draft {
  const { live, written, comparison } = historyInput;
  const { newConflicts: pointers, conflicts, release } = comparison;
  const pathsAt = (object: JsonObject, pointer: string): Path[] => expand(object, parsePointer(pointer) ?? []);
  const paths = pointers.flatMap((pointer) => pathsAt(live, pointer));
  const head = { ...headOf('conflict', live), manager: managerAt(live, paths, bundleName) };
  if (isSensitive(live)) return { ...head, omitted: 'secret' };

  const sideOf = (object: JsonObject, placeOf: (pointer: string) => string): JsonObject =>
    Object.fromEntries(
      pointers.flatMap((pointer) => {
        // The pointer of an item that a side lacks is that of its list.
        const isThere = placeOf(pointer).split('/').length === pointer.split('/').length;
        return isThere ? pathsAt(object, placeOf(pointer)).map((path) => [pointer, valueAt(object, path)]) : [];
      }),
    );
  return {
    ...head,
    fields: few(pointers),
    before: sideOf(written, (pointer) => pointer),
    after: sideOf(release, (pointer) => conflicts[pointer] ?? pointer),
  };
}

function headOf(type: RecordType, live: KubeObject): Draft {
  const reference: Reference = referenceTo(live);
  const { uid, resourceVersion } = live.metadata;
  const event = fingerprint([type, keyOf(reference), uid, resourceVersion].join(' '));
  return { type, ...reference, manager: '', event };
}

const isSensitive = (object: KubeObject): boolean => isSecret(object) || mayBeSecret(object);
const clipped = (text: string): string => (text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);
const few = (pointers: string[]): string[] => pointers.slice(0, MAX_FIELDS).map(clipped);

function managerAt(live: KubeObject, paths: Path[], bundleName: string): string {
  return clipped(managersOf(live, paths, managerOf(bundleName)).join(', '));
}
