import type { Access } from '../kube/auth/credentials.ts';
import type { Entry } from '../model/bundle.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { bareReference, isSecret, keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { maskValues, mayBeSecret } from '../observe/redact.ts';
import { apfRowInForce, differsOnlyByServer } from '../policy/apf.ts';
import { baseIdOf } from '../policy/merge/base.ts';
import {
  additionsTo,
  asVersion,
  compare,
  manifestOf,
  withAdditionsAsEdits,
  type Addition,
  type Comparison,
} from '../policy/merge/comparison.ts';
import { hasAlreadyRun } from '../policy/runs-once.ts';
import { isSetToMerge } from '../policy/merge/decide-merge.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import { mergeableContentOf } from '../policy/merge/merge-object.ts';
import { describeSelection, type Selection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { isEqual } from '../util/json.ts';
import { compareText } from '../util/text.ts';
import { findExpected } from './expected.ts';
import { notInstalled, withInstalled } from './installed.ts';
import { findNamed, type Named } from './object-names.ts';
import { statusOf } from './object-status.ts';
import type { Options } from './options.ts';
import { Reader } from './reader.ts';
import { unifiedDiff } from './unified-diff.ts';
import { groupBy } from '../util/collections.ts';

export interface ObjectDiff extends Reference {
  /** Why it differs, for people. */
  reason: string;
  /** Unified diffs, or empty. */
  edits: string;
  missing: string;
  conflicts?: string[];
  /** What stays because of who added it. It is in `edits` too. */
  additions?: Addition[];
  /** It has left the bundle, and is not pruned yet. */
  obsolete?: true;
}

export interface Diff extends Selection {
  bundle: string;
  /** Whether every object could be compared. */
  ok: boolean;
  compared: number;
  /** Those that differ from the bundle. */
  objects: ObjectDiff[];
  /** Those that could not be compared. */
  unknown: (Reference & { reason: string })[];
}

/** How objects differ from the selected revision, from the cluster alone. */
export function diff(location: StateLocation, scope: Named, access: Access, options: Options): Promise<Diff> {
  return withInstalled(location, access, options, async (installed) => {
    const { connection, state, retry } = installed;
    const { selection } = state.inventory;
    if (!selection) throw notInstalled(location);
    const { entries, releases, warnings } = await findExpected(installed, { withManifests: true });
    for (const warning of warnings) options.logger.warn({}, warning);

    const { names, namespace } = scope;
    const wanted =
      names.length > 0
        ? await retry(() => findNamed(entries, names, namespace, connection.discovery))
        : entries.filter((entry) => entry.namespace === (namespace ?? entry.namespace));
    if (wanted.length === 0 && namespace !== undefined)
      throw new InputError(`the bundle has no object in the namespace ${namespace}: leave -n out to compare them all`);
    if (!(await releases())) {
      throw new ClusterError(
        'terminal',
        `cannot tell what differs: the manifests of ${describeSelection(selection)} are not stored in the namespace ` +
          `${location.stateNamespace}, or may not be read. \`once\` and \`run\` store them, unless --no-history is ` +
          'given or RBAC forbids it. With the files, `kube-ensure plan` shows the differences',
      );
    }

    const reader = new Reader(installed, location.name, wanted, releases);
    const unknown: Diff['unknown'] = [];
    const found = await Promise.all(
      wanted.map((entry) =>
        diffOf(reader, entry).catch((error: unknown) => {
          if (!(error instanceof ClusterError)) throw error;
          unknown.push({ ...bareReference(entry), reason: error.message });
        }),
      ),
    );
    return {
      bundle: location.name,
      ...selection,
      ok: unknown.length === 0,
      compared: wanted.length - unknown.length,
      objects: found.filter((object) => object !== undefined),
      unknown: unknown.sort(byKey),
    };
  });
}

const byKey = (left: Reference, right: Reference): number => compareText(keyOf(left), keyOf(right));

async function diffOf(reader: Reader, entry: Entry): Promise<ObjectDiff | undefined> {
  const { bundleName } = reader;
  const stored = await reader.release(entry);
  const live = await reader.live(entry);
  const report = (reason: string, { edits, missing }: Partial<Comparison>): ObjectDiff => ({
    ...bareReference(entry),
    reason,
    edits: textOf(entry, edits, 'live'),
    missing: textOf(entry, missing, 'bundle'),
  });
  if (!stored && !isSecret(entry) && mayBeSecret({ kind: entry.kind }))
    throw new ClusterError('terminal', 'its manifest is not stored, as it may hold secrets');
  const left = entry.namespaceSelector === undefined ? 'it has left the bundle' : 'it is no longer selected';
  if (!stored) return live && { ...report(`${left}, and is not pruned yet`, {}), obsolete: true };
  if (!live) {
    if (hasAlreadyRun(manifestOf(entry, stored), entry) || (entry.isOptional && (await reader.isExcused(entry))))
      return undefined;
    const after = mergeableContentOf(stored.body, [stored.body]);
    const heading = isSecret(entry) ? {} : { apiVersion: entry.apiVersion, kind: entry.kind };
    return report(`it does not exist${waitOf(entry)}`, { missing: { before: {}, after: { ...heading, ...after } } });
  }

  const { owner, conflicts } = statusOf(entry, live, bundleName);
  const baseId = baseIdOf(live, bundleName, entry.mode, entry);
  const release = asVersion(stored);
  const [base, conflictBase] = await Promise.all([
    baseId === release.id ? release : reader.version(entry, baseId),
    conflicts && reader.version(entry, entry.conflictBase),
  ]);
  const subject = await reader.subject(entry, live, [release, base ?? release]);
  const isServers = entry.mode !== 'patch' && apfRowInForce(live) === 'stock' && differsOnlyByServer(stored.body, live);
  const versions = { release, base, conflictBase };
  const comparison = isServers ? undefined : compare(subject, versions, conflicts ?? []);
  const additions = isServers ? [] : additionsTo(subject, base ?? release);
  if (!comparison && !conflicts && additions.length === 0) return undefined;

  const caveat = base
    ? ''
    : baseId === undefined
      ? '; it has never followed the bundle'
      : '; the manifest that it last followed is not stored, so some edits may be changes of the bundle';
  const reasons = [
    ...(comparison ? [reasonOf(entry, live, owner, comparison) + caveat] : []),
    ...[...groupBy(additions, ({ manager }) => manager)].map(
      ([manager, added]) => `what ${manager} added stays: ${added.map(({ field }) => field).join(', ')}`,
    ),
  ];
  const shown = additions.length > 0 ? compare(withAdditionsAsEdits(subject), versions, conflicts ?? []) : comparison;
  return {
    ...report(reasons.join('; ') || 'it matches the bundle again', shown ?? {}),
    ...(conflicts && { conflicts }),
    ...(additions.length > 0 && { additions }),
  };
}

const waitOf = ({ after, problem }: Entry): string => (after && problem ? `: ${problem.reason}` : '');

function reasonOf(entry: Entry, live: KubeObject, owner: string, { edits }: Comparison): string {
  if (owner === 'other') return 'it belongs to another bundle';
  if (owner === 'operator') return "it is the operator's, and gets no releases";
  if (isSetToMerge(entry, live))
    return entry.problem?.outcome === 'operator-owned' ? entry.problem.reason : 'under merge, so its edits stay';
  if (ignoredTokens(entry, live).length > 0) return 'its ignored fields stay, and any other edit will be undone';
  return isEqual(edits.before, edits.after)
    ? `it has yet to be updated${waitOf(entry)}`
    : 'drifted, and its edits will be undone';
}

function textOf(entry: Entry, change: Comparison['edits'] | undefined, to: string): string {
  if (!change) return '';
  const [before, after] = isSecret(entry) ? maskValues(change.before, change.after) : [change.before, change.after];
  return unifiedDiff({ before, after }, { from: 'base', to, namesFields: true });
}
