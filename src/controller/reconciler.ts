import type { DesiredSet, Release } from '../desired/desired-set.ts';
import { ClusterError } from '../model/errors.ts';
import type { Cluster } from '../reconcile/cluster/cluster.ts';
import type { Request } from '../reconcile/request.ts';
import { failureOf, type Result } from '../reconcile/result.ts';
import { unlessAborted } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import type { ControllerOptions } from './options.ts';
import { whilePaused } from './paused.ts';
import type { WriteLimiter } from './rate-limiter.ts';
import type { Resolver } from './resolver.ts';
import type { Status, Statuses } from './statuses.ts';

interface Parts {
  desired: () => DesiredSet;
  statuses: Statuses;
  resolver: Resolver;
  writeLimiter: WriteLimiter;
}

/** Makes one try at one object, and records what it wrote. The controller decides when. */
export class Reconciler {
  private readonly options: ControllerOptions;
  private readonly parts: Parts;
  private cluster: { release: Release; value: Cluster } | undefined;

  constructor(options: ControllerOptions, parts: Parts) {
    this.options = options;
    this.parts = parts;
  }

  requestFor(status: Status): Request {
    const { inventory, peers, signal } = this.options;
    const desired = this.parts.desired();
    const { manifest, memo } = status;
    const entry = inventory.entry(manifest.key);
    return {
      manifest,
      revision: desired.release.revision,
      memo,
      entry,
      needs: this.parts.statuses.needsOf(manifest, desired),
      isRetry: status.result?.outcome === 'failed',
      cluster: this.clusterOf(desired),
      manifests: () => desired.manifests,
      findObsolete: () => [...inventory.obsolete(desired).values()],
      storedManifests: () => inventory.storedManifests(desired),
      findRival: () => peers.findRival(signal),
      recordCreation: async (replaced) => {
        if (replaced && replaced.metadata.uid !== entry?.uid)
          await inventory.checkNotJustCreated(manifest, replaced, desired, signal);
        await inventory.recordAhead(manifest, { uid: undefined }, desired);
      },
      recordAhead: (fields) => inventory.recordAhead(manifest, fields, desired),
    };
  }

  clusterOf({ release }: DesiredSet): Cluster {
    if (this.cluster?.release !== release)
      this.cluster = { release, value: this.options.clusterFor(() => release.revision, this.options.signal) };
    return this.cluster.value;
  }

  /** Undefined if the desired set no longer has the object under this key, or the controller has stopped. */
  async reconcile(status: Status, request: Request): Promise<Result | undefined> {
    const { inventory, reporter, pauses, signal } = this.options;
    const { desired, resolver, writeLimiter } = this.parts;
    const { manifest } = request;
    const isNoticed = status.noticedAt !== undefined;
    const noticedAt = status.noticedAt ?? clock.now();
    status.noticedAt = undefined;
    const tried = await unlessAborted(pauses.track(this.attempt(request)), signal).catch((error: unknown) =>
      failureOf(manifest, error),
    );
    const result = tried?.isPaused ? whilePaused(tried, request) : tried;
    if (!result || signal.aborted) return undefined;

    Object.assign(status.memo, result.memo);
    await inventory.record(manifest, result, desired());
    await unlessAborted(resolver.learnFrom(request, result), signal).catch(() => undefined);
    reporter.recordWrite(manifest.key, result, clock.now() - noticedAt);
    // To record an edit that stays is a write too, of the inventory.
    const hasNewEdit =
      isNoticed &&
      result.edits !== undefined &&
      result.entry !== undefined &&
      result.entry.content !== request.entry?.content;
    if ((result.hasWritten || hasNewEdit) && writeLimiter.noteWrite(manifest.key, clock.now()))
      reporter.throttled(result);
    return result;
  }

  private async attempt(request: Request): Promise<Result | undefined> {
    const { desired, resolver } = this.parts;
    const { manifest } = request;
    this.options.pauses.check(manifest.key);
    if (!desired().isResolved(manifest)) return void (await resolver.resolve(request));
    if (manifest.fault) throw new ClusterError('terminal', manifest.fault);
    if (!(await resolver.isStillSelected(request))) return undefined;
    return this.options.reconcile(request);
  }
}
