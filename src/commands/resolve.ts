import type { Access } from '../kube/auth/credentials.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { bareReference, describe, isSecret, keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { isSetToMerge } from '../policy/autoupdate.ts';
import { baseIdOf, fingerprintIn, heldOf } from '../policy/compare/base.ts';
import { conflictsAt, settlementOf } from '../policy/compare/resolution.ts';
import { describePause } from '../policy/pause.ts';
import { ApiCluster } from '../reconcile/cluster/api-cluster.ts';
import type { StateLocation } from '../state/store.ts';
import { quote } from '../util/text.ts';
import { findExpected } from './expected.ts';
import { notInstalled, withInstalled } from './installed.ts';
import { findNamed, type ObjectName } from './object-names.ts';
import { statusOf } from './object-status.ts';
import type { Options } from './options.ts';
import { manifestOf, Reader } from './reader.ts';
import { changedMeanwhile, refusal, settleByAnnotation, settleByMerge, type Settled, type Subject } from './settle.ts';

export interface ResolveRequest {
  name: Required<ObjectName>;
  namespace: string | undefined;
  take: 'release' | 'mine';
  /** None stands for all of its conflicts. */
  fields: readonly string[];
}

export interface ResolveReport extends Settled {
  bundle: string;
  ok: true;
  object: Reference;
  take: ResolveRequest['take'];
  /** JSON Pointers. Empty if it had no conflict. */
  resolved: string[];
}

type Done = Settled & Pick<ResolveReport, 'resolved'>;

/** Settles an object's conflicts, from the cluster alone. */
export function resolve(
  location: StateLocation,
  request: ResolveRequest,
  access: Access,
  options: Options,
): Promise<ResolveReport> {
  return withInstalled(location, access, options, async (installed) => {
    const { connection, state, signal, retry } = installed;
    const { revision } = state.inventory.selection ?? {};
    if (revision === undefined) throw notInstalled(location);
    const { entries, releases } = await findExpected(installed, { withManifests: true });
    const entry = (await retry(() => findNamed(entries, [request.name], request.namespace, connection.discovery)))[0]!;
    const pause = state.inventory.pauses.of(keyOf(entry));
    if (pause) throw refusal(entry, `it is ${describePause(pause)}: first run \`kube-ensure resume\``);

    const reader = new Reader(installed, location.name, [], releases);
    const cluster = new ApiCluster(connection.clusterApi(state, reader.cache, () => revision, signal));
    const live = await retry(() => cluster.read(entry));
    if (!live) throw refusal(entry, 'it does not exist');
    const release = await reader.release(entry);
    if (!release && (await releases())) throw refusal(entry, 'it has left the bundle');
    const done = await settle({ ...installed, revision, reader, cluster, entry, live }, release, request);
    return { bundle: location.name, ok: true, object: bareReference(entry), take: request.take, ...done };
  });
}

async function settle(subject: Subject, release: StoredManifest | undefined, request: ResolveRequest): Promise<Done> {
  const { reader, cluster, entry, retry } = subject;
  const side = request.take === 'mine' ? 'ours' : 'theirs';
  const { owner, conflicts: listed = [] } = statusOf(entry, subject.live, reader.bundleName);
  if (owner !== 'bundle' || !isSetToMerge(entry, subject.live)) return withNoConflict(entry, request);

  const stored = release && !isSecret(entry) ? await retry(() => manifestInConflict(subject, release)) : undefined;
  if (!stored) {
    const resolved = chosenAmong(listed, entry, request);
    if (resolved.length === 0) return withNoConflict(entry, request);
    return { resolved, ...(await settleByAnnotation(subject, side, resolved)) };
  }

  const { prune, namespaceSelector, namespaceId, isOptional, after } = entry;
  const { apiVersion } = stored.body;
  const manifest = {
    ...manifestOf(entry, stored),
    apiVersion,
    prune,
    namespaceSelector,
    namespaceId,
    isOptional,
    after,
  };
  const inVersion = async (): Promise<KubeObject | undefined> => (await cluster.open(manifest)).get();
  const live = subject.live.apiVersion === apiVersion ? subject.live : await retry(inVersion);
  if (!live || live.metadata.resourceVersion !== subject.live.metadata.resourceVersion) throw changedMeanwhile(entry);
  const { observed, comparison } = await retry(() => reader.compare(entry, live, stored));
  if (!comparison.isBaseKnown) throw refusal(entry, `its base is not stored: ${RUN_A_PASS}`);

  const resolved = chosenAmong(Object.keys(comparison.conflicts), entry, request);
  if (resolved.length === 0) return withNoConflict(entry, request);
  const settlement = settlementOf(observed, manifest, comparison, side, resolved);
  if (settlement.obstacle) throw refusal(entry, settlement.obstacle);
  const isWaiting = stored.fingerprint !== release!.fingerprint;
  return { resolved, ...(await settleByMerge({ ...subject, live }, manifest, settlement, isWaiting)) };
}

const RUN_A_PASS = 'try again once `once` or `run` has compared it with the selected release';

/**
 * The manifest that its conflicts are with. That is the release only if a pass has found that nothing else keeps it out.
 * Otherwise the object may have to wait for another, and stays on its base. Undefined if that is not stored.
 */
async function manifestInConflict(
  { reader, entry, live }: Subject,
  release: StoredManifest,
): Promise<StoredManifest | undefined> {
  const located = { live, entry, bundleName: reader.bundleName };
  const held = heldOf(located, entry.mode);
  if (held && held.release !== release.fingerprint)
    throw refusal(entry, `it is held from another release: ${RUN_A_PASS}`);
  const isRefusedMerge = entry.problem?.outcome === 'operator-owned' && entry.behind === 'conflict';
  const id = fingerprintIn(baseIdOf(located, entry.mode) ?? '');
  if (held || isRefusedMerge || id === release.fingerprint) return release;
  const base = await reader.stored(entry, id, live);
  return base?.isInherited ? undefined : base;
}

function chosenAmong(conflicts: readonly string[], entry: Entry, { fields }: ResolveRequest): string[] {
  const wayOut = conflicts.length > 0 ? `these are: ${conflicts.join(', ')}` : 'nor is any other field';
  const strays = fields.filter((field) => conflictsAt(conflicts, [field]).length === 0);
  if (strays.length > 0)
    throw new InputError(strays.map((field) => `${describe(entry)}: ${quote(field)} is not in conflict; ${wayOut}`));
  return conflictsAt(conflicts, fields);
}

function withNoConflict(entry: Entry, request: ResolveRequest): Done {
  const resolved = chosenAmong([], entry, request);
  const { problem } = entry;
  // `status` counts that as a conflict, but it is about no field.
  if (problem?.outcome === 'operator-owned')
    throw refusal(entry, `no field is in conflict, so change your edit to fit the release: it is ${problem.reason}`);
  return { resolved, conflicts: [], outcome: 'unchanged', ...(problem && { reason: problem.reason }) };
}
