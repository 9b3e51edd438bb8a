import compareVersions from 'semver/functions/compare.js';
import validVersion from 'semver/functions/valid.js';
import { compareText } from '../util/text.ts';

/** Which bundle the cluster should have. */
export interface Selection {
  revision: string;
  version?: string;
}

/** An instance, and the bundle that it carries. */
export interface Vote extends Selection {
  id: string;
  allowDowngrade: boolean;
  /** When the server created its Lease. Without a Lease, it counts as the youngest. */
  joinedAt?: string;
}

export type Verdict =
  /** `claim`: it should record its own revision as selected, and then enforce it. */
  | { role: 'enforce' | 'claim' }
  | { role: 'standby'; waitingFor: Vote }
  /** Nobody holds the selected revision, and nobody may replace it: it only creates missing mandatory objects. */
  | { role: 'create-only'; selected: Selection };

/** No version is the lowest. */
function byVersion({ version: left }: Selection, { version: right }: Selection): number {
  const [leftIsValid, rightIsValid] = [left, right].map((version) =>
    Number(version !== undefined && validVersion(version) !== null),
  );
  return leftIsValid && rightIsValid ? compareVersions(left!, right!) : leftIsValid! - rightIsValid!;
}

export function byAge(left: Vote, right: Vote): number {
  return compareText(left.joinedAt ?? '~', right.joinedAt ?? '~') || compareText(left.id, right.id);
}

/**
 * What one instance does, given the recorded selection and the other live instances. All instances rank the
 * candidates alike, so while the membership stands still, the selection moves only towards one winner.
 */
export function select(selected: Selection | undefined, self: Vote, others: readonly Vote[]): Verdict {
  const members = [self, ...others].sort((left, right) => byVersion(right, left) || byAge(left, right));
  const best = members[0]!;
  const highest = members.filter((member) => byVersion(member, best) === 0);
  const standing = selected ? byVersion(best, selected) : 1;

  const holder = standing > 0 ? undefined : highest.find(({ revision }) => revision === selected?.revision);
  const winner = holder ?? (standing >= 0 ? best : highest.find(({ allowDowngrade }) => allowDowngrade));
  if (!winner) return { role: 'create-only', selected: selected! };
  if (winner.revision !== self.revision) return { role: 'standby', waitingFor: winner };
  if (holder) return { role: 'enforce' };
  return standing >= 0 || self.allowDowngrade ? { role: 'claim' } : { role: 'standby', waitingFor: winner };
}

export function describeSelection({ revision, version }: Selection): string {
  return version ? `version ${version} (revision ${revision})` : `revision ${revision}`;
}

export function explainVerdict(verdict: Verdict): string {
  switch (verdict.role) {
    case 'standby':
      return `standing by for ${verdict.waitingFor.id}, which has ${describeSelection(verdict.waitingFor)}`;
    case 'create-only':
      return (
        `the cluster has the higher ${describeSelection(verdict.selected)}, so only missing mandatory objects are ` +
        'created; pass --allow-downgrade to go back'
      );
    default:
      return 'this revision is selected';
  }
}
