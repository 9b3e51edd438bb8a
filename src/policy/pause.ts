import { describe, keyOf, type Reference } from '../model/object.ts';
import { isObject, tryParseJson, type Json } from '../util/json.ts';
import { countOf, quote } from '../util/text.ts';

export const MAX_PAUSE_MS = 24 * 3_600_000;
export const MAX_REASON_LENGTH = 500;
const MAX_NAMED = 5;
// The clock of whoever paused may be a little ahead of ours.
const SKEW_MS = 300_000;

/** A time during which nothing writes to some objects. */
export interface Pause {
  since: string;
  until: string;
  reason?: string;
  /** Absent for the whole bundle. */
  objects?: Reference[];
}

/** The pauses in force, and why any other that is written down pauses nothing. */
export function readPauses(text: string | undefined, now: Date): { pauses: Pause[]; problems: string[] } {
  const items = text ? tryParseJson(text) : [];
  if (!Array.isArray(items))
    return { pauses: [], problems: [ignored('the pauses in the inventory are not a JSON list')] };
  const faults = items.map((item) => faultOf(item, now));
  const sound = items.filter((_item, index) => !faults[index]) as unknown as Pause[];
  return {
    pauses: sound.filter(({ until }) => Date.parse(until) > now.getTime()),
    problems: faults.flatMap((fault) => (fault ? [ignored(`a pause in the inventory ${fault}`)] : [])),
  };
}

const ignored = (problem: string): string => `${problem}, so nothing is paused by it: \`kube-ensure resume\` clears it`;

function faultOf(item: Json, now: Date): string | undefined {
  if (!isObject(item)) return 'is not a JSON object';
  const { since, until, reason = '', objects } = item;
  const [start, end] = [since, until].map(timeOf) as [number, number];
  if (Number.isNaN(start + end)) return 'has no times like 2030-01-31T12:00:00Z in since and until';
  if (end - start > MAX_PAUSE_MS || end - now.getTime() > MAX_PAUSE_MS + SKEW_MS)
    return `lasts until ${quote(until as string)}, which is more than 24h`;
  // A misspelt `objects` must not pause the whole bundle.
  const stray = Object.keys(item).find((key) => !['since', 'until', 'reason', 'objects'].includes(key));
  if (stray !== undefined) return `has the unknown field ${quote(stray)}`;
  if (typeof reason !== 'string') return 'has a reason that is not text';
  const isReference = (object: Json): boolean =>
    isObject(object) && ['apiVersion', 'kind', 'namespace', 'name'].every((field) => typeof object[field] === 'string');
  const areSound =
    objects === undefined || (Array.isArray(objects) && objects.length > 0 && objects.every(isReference));
  return areSound ? undefined : 'does not name its objects by apiVersion, kind, namespace and name';
}

function timeOf(value: Json | undefined): number {
  return typeof value === 'string' && /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+]\d\d:\d\d)$/.test(value)
    ? Date.parse(value)
    : NaN;
}

/** Gives, for an object's key, the pause that holds it longest. */
export function indexPauses(pauses: readonly Pause[]): (key: string) => Pause | undefined {
  const byEnd = pauses.toSorted((left, right) => Date.parse(right.until) - Date.parse(left.until));
  const indexed = byEnd.map((pause) => ({ pause, keys: pause.objects && new Set(pause.objects.map(keyOf)) }));
  return (key) => indexed.find(({ keys }) => !keys || keys.has(key))?.pause;
}

/**
 * It takes the place of earlier pauses of the same objects, but for longer ones with another reason: somebody counts on
 * those.
 */
export function withPause(pauses: readonly Pause[], pause: Pause): Pause[] {
  const stays = (other: Pause): boolean =>
    other.reason !== pause.reason && Date.parse(other.until) > Date.parse(pause.until);
  const rest = pauses.filter((other) => !stays(other));
  const left = pause.objects ? withoutObjects(rest, pause.objects) : rest.filter(({ objects }) => objects);
  return [...pauses.filter(stays), ...left, pause];
}

/** A pause of the whole bundle stays. */
export function withoutObjects(pauses: readonly Pause[], resumed: readonly Reference[]): Pause[] {
  const keys = new Set(resumed.map(keyOf));
  return pauses
    .map((pause) => ({ ...pause, objects: pause.objects?.filter((object) => !keys.has(keyOf(object))) }))
    .filter(({ objects }) => objects?.length !== 0);
}

/** `paused until 2030-01-31T12:00:00Z ("hot-fix")` */
export function describePause({ until, reason }: Pause): string {
  return `paused until ${until}${reason ? ` (${quote(reason)})` : ''}`;
}

/** `DaemonSet a/b is paused until 2030-01-31T12:00:00Z` */
export function explainPause(pause: Pause): string {
  return `${subjectOfPause(pause)} ${describePause(pause)}`;
}

/** `DaemonSet a/b, ConfigMap a/c are` */
export function subjectOfPause({ objects }: Pick<Pause, 'objects'>): string {
  if (!objects) return 'the whole bundle is';
  const rest = objects.length > MAX_NAMED ? ` and ${countOf(objects.length - MAX_NAMED, 'other')}` : '';
  return `${objects.slice(0, MAX_NAMED).map(describe).join(', ')}${rest} ${objects.length > 1 ? 'are' : 'is'}`;
}
