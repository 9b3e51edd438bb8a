import type { BehindCause, Prevailing, Tier } from './bundle.ts';
import { IGNORE } from './names.ts';
import type { Reference } from './object.ts';

/** In the order of a report: what changed first. */
export const OUTCOMES = [
  'created',
  'updated',
  'pruned',
  'orphaned',
  'failed',
  'held',
  'deferred',
  'operator-owned',
  'unchanged',
] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** The usual reason for `unchanged`. */
export const MATCHES = 'matches the bundle';

export const withWayOut = (conflicts: readonly string[]): string =>
  `${conflicts.join(', ')} (see \`kube-ensure resolve\`)`;

/** The end of a reason. Empty if there are none. */
export const describeConflicts = (conflicts: readonly string[]): string =>
  conflicts.length > 0 ? `; in conflict: ${withWayOut(conflicts)}` : '';

export interface ObjectReport extends Reference {
  tier: Tier;
  outcome: Outcome;
  reason: string;
  /** `file:line` of the manifest, unless the object has left the bundle. */
  source?: string;
  prevailing?: Prevailing[];
  /** JSON Pointers to the operator's edits that a merge keeps, and to those that conflict with a release. */
  edits?: string[];
  conflicts?: string[];
  /** Some change of the release is not in it. */
  behind?: true;
  behindBecause?: BehindCause;
  /** The update overwrites an edit, by these field managers. None is known for a field that was only removed. */
  overwritten?: string[];
  /** The update deletes the object and creates it again. */
  recreated?: true;
  /** A unified diff of YAML, in a plan only. */
  diff?: string;
  /** Likewise, of what `ignore` keeps from the object. */
  ignored?: string;
  /** Likewise, from the operator's side of its conflicts to the release's. */
  conflictDiff?: string;
  /** In a plan, for an object that waits for another revision to go: what happens then. `diff` is of that. */
  whenSelected?: Pick<ObjectReport, 'outcome' | 'reason' | 'conflicts' | 'behindBecause' | 'overwritten' | 'recreated'>;
}

export interface Report {
  bundle: string;
  revision: string;
  ok: boolean;
  standby: boolean;
  /** Whom a standby waits for, or what went wrong apart from single objects. */
  reason?: string;
  /** RBAC forbids dry runs, so outcomes were worked out without the server's validation, defaults and admission. */
  predicted?: true;
  /** In a dry run of `remove`: why the real one would be refused now. */
  refusal?: string;
  objects: ObjectReport[];
}

export const isChange = (outcome: Outcome): boolean => ['created', 'updated', 'pruned', 'orphaned'].includes(outcome);
export const isFailure = (outcome: Outcome): boolean => outcome === 'failed' || outcome === 'held';

type Counted = Pick<ObjectReport, 'outcome' | 'behindBecause' | 'conflicts'>;

/** Undefined if it has all of the release. */
export const behindCauseOf = ({ behindBecause, conflicts }: Counted): BehindCause | undefined =>
  conflicts?.length ? 'conflict' : behindBecause;

/** Whether it would change, or should follow the release and does not. An opt-out or `ignore` is meant to last. */
export function differs(object: Counted): boolean {
  const cause = behindCauseOf(object);
  return isChange(object.outcome) || cause === 'conflict' || cause === 'waiting';
}

/** `2 created, 17 unchanged`, and if any of those are behind, `; 3 behind, 1 in conflict`. */
export function totals(objects: readonly Counted[]): string {
  const counts = OUTCOMES.map((outcome) => [objects.filter((object) => object.outcome === outcome).length, outcome]);
  const parts = counts.filter(([count]) => count !== 0).map((pair) => pair.join(' '));
  const causes = objects.flatMap((object) => behindCauseOf(object) ?? []);
  const conflicts = causes.filter((cause) => cause === 'conflict').length;
  const behind = `; ${causes.length} behind${conflicts > 0 ? `, ${conflicts} in conflict` : ''}`;
  return (parts.join(', ') || 'no objects') + (causes.length > 0 ? behind : '');
}

/** Parties that are no field manager. */
export const VOLUME_EXPANSION = 'volume expansion';
export const INSTALL_HOOK = 'install hook';

const PREVAILING = new Map([
  [IGNORE, `is in ${IGNORE}, and is left as it is`],
  [VOLUME_EXPANSION, 'is larger than declared, and stays so, as a volume cannot shrink'],
  [INSTALL_HOOK, 'differs, and stays so, as an install hook runs only once'],
]);

export const describePrevailing = ({ field, party }: Prevailing): string =>
  `${field} ${PREVAILING.get(party) ?? `differs, and is left to ${party}`}`;
