import type { Entry } from '../model/bundle.ts';
import { describePause, type Pause } from './pause.ts';

/** What needs attention, the most urgent first. `unknown` may be anything, and so is never healthy. */
export const CONCERNS = ['failed', 'held', 'missing', 'unhealthy', 'conflict', 'drifted', 'unknown'] as const;
export type Concern = (typeof CONCERNS)[number];

type Problem = NonNullable<Entry['problem']> & { onlyPaused?: true };

/** The entry's `problem`. A pause defers, and still names what went wrong before it. */
export function problemOf({ problem }: Entry, pause: Pause | undefined): Problem | undefined {
  if (!pause) return problem && { outcome: problem.outcome, reason: problem.reason };
  const before = problem ? `; before that, ${problem.outcome}: ${problem.reason}` : '';
  return { outcome: 'deferred', reason: describePause(pause) + before, ...(!problem && { onlyPaused: true }) };
}

export interface Findings {
  outcome?: string;
  conflicts?: readonly string[];
  /** What a look at the object has found. */
  found?: Concern;
  /** The failure that its own status reports. */
  unhealthy?: string;
}

export function concernOf({ outcome, conflicts, found, unhealthy }: Findings): Concern | undefined {
  // That outcome is recorded only for a refused merge, where the edits keep the whole release out.
  const isInConflict = conflicts?.length || outcome === 'operator-owned';
  return CONCERNS.find((concern) =>
    [outcome, found, unhealthy !== undefined && 'unhealthy', isInConflict && 'conflict'].includes(concern),
  );
}

/** Nothing has confirmed that it is as the bundle has it, and nothing says why. */
export function isUnconfirmed({ content, operatorOwned, problem }: Entry): boolean {
  return content === undefined && !operatorOwned && problem === undefined;
}

export type Counts = Partial<Record<Concern, number>>;

export function countConcerns(concerns: readonly (Concern | undefined)[]): Counts {
  const counts = CONCERNS.map((concern) => [concern, concerns.filter((other) => other === concern).length] as const);
  return Object.fromEntries(counts.filter(([, count]) => count > 0));
}

/** `1 failed, 2 in conflict` */
export function describeCounts(counts: Counts): string {
  return Object.entries(counts)
    .map(([concern, count]) => `${count} ${concern === 'conflict' ? 'in conflict' : concern}`)
    .join(', ');
}
