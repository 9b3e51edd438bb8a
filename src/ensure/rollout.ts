import type { Client } from '../kube/client.ts';
import { unlessAborted, waitAtMost } from '../util/async.ts';
import type { Bundle, Manifest } from '../model/bundle.ts';
import { groupBy } from '../util/collections.ts';
import { ClusterError } from '../model/errors.ts';
import { without, type JsonObject } from '../util/json.ts';
import { describe, groupKindOf, keyOf, type KubeObject } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { deletesItself, hasAlreadyRun } from '../policy/decide.ts';
import { Dependencies } from '../policy/dependencies.ts';
import { describeSelection, type Selection } from '../policy/selection.ts';
import { newEntry } from './attempt.ts';
import { ensureObject } from './object.ts';
import { failureOf, type Result } from './result.ts';
import type { Session } from './session.ts';
import * as clock from '../util/clock.ts';

// How long one slow API may hold up the start. What has not answered by then is asked again object by object.
const SURVEY_MS = 1000;
const SURVEY_MS_PER_OBJECT = 0.3;

/** One revision of a bundle on its way into the cluster, and how each of its objects last fared. */
export class Rollout {
  readonly session: Session;
  readonly bundle: Bundle;
  /** The higher version that is selected, if this one only creates missing mandatory objects. */
  readonly caretakerOf: Selection | undefined;
  readonly startedAt = clock.now();
  readonly results = new Map<string, Result>();
  /** Written, but not ready yet, under `--wait`. */
  readonly unready = new Set<string>();
  /** For each CRD, the generation whose dropped versions are no longer in use. */
  readonly clearedCrds = new Map<string, string>();
  /** The objects that admission changes, as this start has seen for itself. */
  readonly admissionChecked = new Set<string>();
  /** The objects written to since the damper last asked. */
  readonly written = new Set<string>();
  /** In a plan, the workloads as they would be. */
  readonly planned = new Map<string, KubeObject>();
  /** By UID, the label or switch that admission would not let us set. */
  readonly refusedMarks = new Map<string | undefined, JsonObject>();
  manifests: readonly Manifest[];
  dependencies: Dependencies;
  private readonly journalled = new Map<string, Result>();

  constructor(session: Session, caretakerOf?: Selection) {
    this.session = session;
    this.bundle = session.bundle;
    this.caretakerOf = caretakerOf;
    // A Job that deletes itself is not missing, and an old one must not run against a newer release.
    this.manifests = this.bundle.manifests.filter(
      (manifest) => !caretakerOf || (manifest.tier === 'mandatory' && !deletesItself(manifest)),
    );
    this.dependencies = new Dependencies(this.manifests);
  }

  /** Looks at the cluster, and enters in the inventory what is about to be created, so that a crash leaks nothing. */
  async prepare(signal: AbortSignal): Promise<void> {
    const { state, options } = this.session;
    const missing = await this.survey(signal);
    if (this.caretakerOf) return;
    for (const manifest of this.manifests) {
      const entry = state.inventory.entry(manifest.key) ?? newEntry(manifest);
      const uid = missing.has(manifest.key) ? undefined : entry.uid;
      const { prune } = newEntry(manifest);
      const isSame = entry === state.inventory.entry(manifest.key) && uid === entry.uid && entry.prune === prune;
      if (!isSame) state.inventory.note(manifest.key, { ...entry, uid, prune });
    }
    const obstacle = await state.commitUnlessBlocked(this.bundle.revision, this.isWanted);
    if (obstacle) options.logger.warn({}, `${obstacle.message}; objects are still ensured, but nothing is deleted`);
  }

  /** Never throws: a failure is a result too. `verify` can still fail it, before pruning sees the result. */
  async attempt(manifest: Manifest, signal: AbortSignal, verify?: () => Promise<void>): Promise<Result> {
    let result = await unlessAborted(ensureObject(this, manifest, signal), signal).catch((error) =>
      failureOf(manifest, error),
    );
    if (verify && !isFailure(result.outcome)) {
      await verify().catch((error: unknown) => {
        this.session.journal.record(result, this.journalled.get(manifest.key));
        result = failureOf(manifest, error);
      });
    }
    if (!signal.aborted) this.results.set(manifest.key, result);
    return result;
  }

  /** Makes a result the object's last word for now. */
  async settle(key: string, result: Result): Promise<void> {
    const { command, journal } = this.session;
    this.results.set(key, result);
    if (result === this.journalled.get(key)) return;
    journal.record(result, this.journalled.get(key));
    if (result.outcome === 'unchanged' && !result.isMutated) this.journalled.delete(key);
    else this.journalled.set(key, result);
    if (command === 'plan') result.diff = result.change ? (await import('./diff.ts')).unifiedDiff(result.change) : '';
    result.change = undefined;
  }

  clientFor(seenAt: number, signal: AbortSignal, key?: string): Client {
    const { client, state } = this.session;
    return client.with({
      signal,
      afterWrite: () => key !== undefined && this.written.add(key),
      beforeWrite: () => state.election.fence((this.caretakerOf ?? this.bundle).revision, seenAt),
    });
  }

  /** Records that the object is about to get a new UID. */
  async enter(manifest: Manifest): Promise<void> {
    const { inventory } = this.session.state;
    inventory.note(manifest.key, { ...(inventory.entry(manifest.key) ?? newEntry(manifest)), uid: undefined });
    if (!this.caretakerOf) await this.commit();
    // A mandatory object matters more than its entry, which the selected version will put right.
    else if (this.session.command !== 'plan')
      await inventory.save(this.caretakerOf.revision, () => false).catch(() => {});
  }

  commit(): Promise<void> {
    return this.session.state.commit(this.bundle.revision, this.isWanted);
  }

  /** Nothing is deleted or migrated unless it can be recorded. */
  async proveWritable(): Promise<void> {
    await this.commit();
    await this.session.state.checkWritable();
  }

  announce(results: readonly Result[]): void {
    const { state, journal } = this.session;
    const inventory = state.inventory.snapshot?.object.metadata;
    const about = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      namespace: this.bundle.stateNamespace,
      name: state.inventory.store.headName,
    };
    journal.rolledOut({ ...about, uid: inventory?.uid }, describeSelection(this.bundle), results);
  }

  readonly isWanted = (key: string): boolean => this.dependencies.byKey.has(key);

  /** Starts every list at once, and gives the keys of the objects that were not found. */
  private async survey(signal: AbortSignal): Promise<Set<string>> {
    const { client, discovery, mirror, state } = this.session;
    const kinds = (): Manifest[][] => [
      ...groupBy(this.manifests, ({ apiVersion, kind }) => `${apiVersion} ${kind}`).values(),
    ];

    const clusterScoped = new Set<string>();
    const scopes = kinds().map(async ([sample]) => {
      if (!sample!.namespace || this.dependencies.crdOf(sample!)) return;
      if ((await discovery.find(sample!))?.namespaced === false) clusterScoped.add(groupKindOf(sample!));
    });
    await waitAtMost(SURVEY_MS, Promise.allSettled(scopes), signal);
    if (clusterScoped.size > 0) this.dropNamespaces(new Set(clusterScoped));

    mirror.cover(this.manifests);
    const missing = new Set<string>();
    const lists = kinds().map(async (manifests) => {
      const recorded = manifests.filter(({ key }) => state.inventory.entry(key)?.uid);
      const resource = recorded[0] && (await discovery.find(recorded[0]));
      const unlisted: Manifest[] = [];
      for (const manifest of recorded)
        if (!resource || !(await mirror.lookUp(resource, manifest))) unlisted.push(manifest);
      const checks = unlisted.map(async (manifest) => {
        if (hasAlreadyRun(manifest, state.inventory.entry(manifest.key))) return;
        // An object that only lost our label keeps its UID, which tells it from one that somebody made anew.
        const address = resource && { resource, namespace: manifest.namespace, name: manifest.name };
        if (!address || !(await client.with({ signal }).get(address, 'metadata'))) missing.add(manifest.key);
      });
      await Promise.allSettled(checks);
    });
    await waitAtMost(SURVEY_MS + SURVEY_MS_PER_OBJECT * this.manifests.length, Promise.allSettled(lists), signal);
    signal.throwIfAborted();
    return missing;
  }

  /** Only the server knows the scope of a kind whose CRD is not in the bundle. */
  private dropNamespaces(groupKinds: ReadonlySet<string>): void {
    this.manifests = withoutNamespaces(this.manifests, groupKinds);
    this.dependencies = new Dependencies(this.manifests);
  }
}

/** The bundle names one cluster-scoped object under two namespaces. */
export class DuplicateError extends ClusterError {}

export function withoutNamespaces(manifests: readonly Manifest[], groupKinds: ReadonlySet<string>): Manifest[] {
  const byKey = new Map<string, Manifest>();
  for (const written of manifests) {
    const moved = { ...written, namespace: '', body: without(written.body, [['metadata', 'namespace']]) };
    const manifest = groupKinds.has(groupKindOf(written)) ? { ...moved, key: keyOf(moved) } : written;
    const first = byKey.get(manifest.key);
    if (first) {
      const message = `${manifest.source}: ${describe(manifest)}: it is defined twice; the first is at ${first.source}`;
      throw new DuplicateError('terminal', message);
    }
    byKey.set(manifest.key, manifest);
  }
  return [...byKey.values()];
}
