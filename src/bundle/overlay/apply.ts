import { InputError } from '../../model/errors.ts';
import { describe, groupKindOf, isSecret, type KubeObject, type Reference } from '../../model/object.ts';
import { isPlainName, redactQuotes } from '../../observe/redact.ts';
import { mergeChange, type Conflict } from '../../policy/overlay/change.ts';
import { OverlayFault } from '../../policy/overlay/fault.ts';
import { withMirroredImages } from '../../policy/overlay/images.ts';
import { setInto } from '../../policy/overlay/set.ts';
import { checkFields } from '../../policy/overlay/typos.ts';
import { unique } from '../../util/collections.ts';
import { isObject, textAt, valueAt, type Path } from '../../util/json.ts';
import { formatPointer } from '../../util/pointer.ts';
import { quote } from '../../util/text.ts';
import { checkDraft, placesOf, type Draft } from '../draft.ts';
import * as limits from '../limits.ts';
import { Problem } from '../problem.ts';
import { Targets } from '../targets.ts';
import type { Overlay, OverlayEntry } from './document.ts';
import { alignSecret } from './secret.ts';

/** An object under its name in the vendor's files, and what has become of it. */
interface Subject extends Reference {
  draft: Draft;
  body: KubeObject;
  entries: OverlayEntry[];
  /** `file:line` of its manifest, and of each thing that has changed it. */
  sources: string[];
  droppedAt?: string;
}

const MAX_SOURCES = 4;

/** The drafts as the Overlays leave them, changed in place. Each makes its entries' changes, and then rewrites the images. */
export function applyOverlays(
  drafts: readonly Draft[],
  overlays: readonly Overlay[],
  referenceOf: (written: KubeObject) => Reference,
  problems: string[],
): Draft[] {
  const subjects = drafts.map((draft): Subject => ({
    ...referenceOf(draft.written),
    ...{ draft, body: draft.written, entries: [], sources: [...draft.sources] },
  }));
  const targets = new Targets(subjects);
  for (const { entries, mirrors, placeOf } of overlays) {
    for (const entry of entries) {
      const found = find(entry, targets);
      if (typeof found === 'string') problems.push(`${entry.placeOf()}: Overlay: ${found}`);
      else for (const subject of found) problems.push(...applyEntry(subject, entry));
      if (problems.length > limits.MAX_PROBLEMS) throw new InputError([...problems, 'too many problems to go on']);
    }
    let place: string | undefined;
    for (const subject of subjects) {
      const mirrored = withMirroredImages(subject.body, mirrors);
      if (mirrored) subject.body = mirrored;
      if (mirrored) subject.sources.push((place ??= placeOf(['images'])));
    }
  }
  return subjects.filter(({ droppedAt }) => !droppedAt).flatMap((subject) => draftOf(subject, problems) ?? []);
}

function find({ target, set }: OverlayEntry, targets: Targets<Subject>): Subject[] | string {
  const isNamed = target.includes('/');
  const found = isNamed ? targets.named(target) : targets.ofKind(target);
  if (typeof found === 'string') return found;
  const left = found.filter(({ droppedAt }) => !droppedAt);
  const isGone = set && isNamed && left.length === 0;
  return isGone ? `${quote(target)} is dropped at ${found[0]!.droppedAt}: take one of the two entries out` : left;
}

/** Gives the problems. */
function applyEntry(subject: Subject, entry: OverlayEntry): string[] {
  const { set, was } = entry;
  if (!set) return ((subject.droppedAt = entry.placeOf()), []);
  if (isSecret(subject)) for (const change of [was ?? {}, set]) alignSecret(subject.body, change);
  try {
    checkFields(subject.body, set, was);
    if (!was) setInto(subject.body, set);
    else {
      const { value, conflicts } = mergeChange(subject.body, { was, set });
      if (conflicts.length > 0) return conflicts.map((conflict) => describeConflict(subject, entry, conflict));
      subject.body = value as KubeObject;
    }
  } catch (error) {
    if (!(error instanceof OverlayFault)) throw error;
    return [lineFor(subject, entry, error.path, `${fieldOf(subject, error.path)}: ${error.message}`)];
  }
  subject.entries.push(entry);
  subject.sources.push(entry.placeOf());
  return [];
}

function describeConflict(subject: Subject, entry: OverlayEntry, { path, values }: Conflict): string {
  const [was, set, manifest] = isSecret(subject) ? ['***', '***', '***'] : values;
  const earlier = subject.entries.findLast((other) => reaches(other, path));
  const owner = earlier ? `the entry at ${earlier.placeOf()} leaves` : 'the manifest has';
  const wayOut = 'put that into was, and what you want now into set';
  return lineFor(
    subject,
    entry,
    path,
    `conflict at ${fieldOf(subject, path)}: was has ${was}, set has ${set}, and ${owner} ${manifest}: ${wayOut}`,
  );
}

/** Whether an entry names a field. Its list items have other indexes than the manifest's. */
function reaches({ set }: OverlayEntry, path: Path): boolean {
  const end = path.findIndex((step) => typeof step === 'number');
  return valueAt(set, end < 0 ? path : path.slice(0, end)) !== undefined;
}

/** A key that is no plain name may be a part of a Secret's value. */
const fieldOf = (subject: Subject, path: Path): string =>
  formatPointer(path.map((step) => (isSecret(subject) && !isPlainName(String(step)) ? '***' : step)));

const sourcesOf = ({ sources }: Subject): string[] => {
  const [manifest, ...changes] = unique(sources);
  return [manifest!, ...changes.slice(1 - MAX_SOURCES)];
};

function lineFor(subject: Subject, entry: OverlayEntry, path: Path, message: string): string {
  const about = `${describe(subject)} (${subject.sources[0]})`;
  return `${entry.placeOf(['set', ...path])}: ${about}: ${isSecret(subject) ? redactQuotes(message) : message}`;
}

/** Checks the result as any manifest is checked, and blames the entry that set each faulty field. */
function draftOf(subject: Subject, problems: string[]): Draft | undefined {
  const { draft, body, entries } = subject;
  const changed = { ...draft, written: body, sources: sourcesOf(subject) };
  if (entries.length === 0) return changed;
  const setterOf = (path: Path): OverlayEntry | undefined => entries.findLast((entry) => reaches(entry, path));
  const faults = [...checkIdentity(subject), ...checkData(body), ...checkDraft(body, draft.folderTier)];
  for (const { at, message } of faults)
    problems.push(lineFor(subject, setterOf(at as Path) ?? entries.at(-1)!, at as Path, message));
  if (faults.length > 0) return undefined;
  const placeOf = (path: Path): string =>
    setterOf(path)?.placeOf(['set', ...path]) ?? draft.places?.[path.at(-1)!] ?? draft.sources[0]!;
  return { ...changed, places: placesOf(body, placeOf) };
}

function checkIdentity(subject: Subject): Problem[] {
  const { body, name } = subject;
  const kind = { apiVersion: textAt(body, ['apiVersion']) ?? '', kind: textAt(body, ['kind']) ?? '' };
  const message = "an Overlay cannot change an object's kind or name: drop it, and add a manifest of your own";
  if (groupKindOf(kind) !== groupKindOf(subject)) return [new Problem(message, ['kind'])];
  return textAt(body, ['metadata', 'name']) === name ? [] : [new Problem(message, ['metadata', 'name'])];
}

/** A map that found no string to reach into. */
function checkData({ kind, apiVersion, data }: KubeObject): Problem[] {
  if (kind !== 'ConfigMap' || apiVersion !== 'v1' || !isObject(data)) return [];
  const wayOut = 'quote it, or name a key that the manifest has';
  return Object.keys(data)
    .filter((key) => data[key] !== null && typeof data[key] !== 'string')
    .map((key) => new Problem(`data: the value of ${quote(key)} is not a string: ${wayOut}`, ['data', key]));
}
