import type { Manifest } from '../model/bundle.ts';
import { isRetryable, messageOf } from '../model/errors.ts';
import { describe, isCrd } from '../model/object.ts';
import { checkServed } from './crd.ts';
import { Damper, RetryPace } from './pacing.ts';
import { WorkQueue } from './queue.ts';
import type { Result } from './result.ts';
import type { Rollout } from './rollout.ts';
import * as clock from '../util/clock.ts';

/** Damage goes before the periodic pass, and in each, mandatory objects go first. */
const laneOf = ({ tier }: Manifest, cause: 'event' | 'pass'): number =>
  (cause === 'event' ? 0 : 2) + Number(tier !== 'mandatory');

/** Keeps a rollout's objects in place once each has been ensured: by watch event, by retry, and by the periodic pass. */
export class Repairs {
  readonly queue: WorkQueue;
  private readonly rollout: Rollout;
  private readonly signal: AbortSignal;
  private readonly onResult: (manifest: Manifest, result: Result) => void;
  private readonly pace: RetryPace;
  private readonly damper: Damper;
  /** The objects that startup has handed over. */
  private readonly admitted = new Set<string>();
  /** When the oldest event that has not been acted on arrived. */
  private readonly noticedAt = new Map<string, number>();

  constructor(rollout: Rollout, signal: AbortSignal, onResult: Repairs['onResult']) {
    const { concurrency, intervalMs, logger } = rollout.session.options;
    this.rollout = rollout;
    this.signal = signal;
    this.onResult = onResult;
    this.pace = new RetryPace(intervalMs);
    this.damper = new Damper(intervalMs);
    this.queue = new WorkQueue(
      concurrency,
      (key) => this.repair(key),
      (error) => logger.error({}, messageOf(error)),
    );
  }

  admit(manifest: Manifest, result: Result): void {
    this.admitted.add(manifest.key);
    this.followUp(manifest, result);
    if (this.noticedAt.has(manifest.key)) this.queue.add(manifest.key, laneOf(manifest, 'event'));
  }

  notice(liveKey: string): void {
    const { dependencies, bundle } = this.rollout;
    // A kind that turned out to be cluster-scoped only after the start still has the default namespace in its keys.
    const manifest =
      dependencies.byKey.get(liveKey) ?? dependencies.byKey.get(liveKey.replace('//', `/${bundle.namespace}/`));
    if (!manifest) return;
    const { key } = manifest;
    if (!this.noticedAt.has(key)) this.noticedAt.set(key, clock.now());
    if (this.admitted.has(key)) this.queue.add(key, laneOf(manifest, 'event'));
  }

  passOverAll(): void {
    this.damper.sweep(clock.now());
    for (const manifest of this.rollout.manifests) {
      if (this.admitted.has(manifest.key)) this.queue.add(manifest.key, laneOf(manifest, 'pass'));
    }
  }

  private async repair(key: string): Promise<void> {
    const { rollout, signal } = this;
    const { logger, meter } = rollout.session.options;
    const manifest = rollout.dependencies.byKey.get(key)!;
    const waitMs = this.damper.waitMs(key, clock.now());
    if (waitMs > 0) return this.queue.addAfter(waitMs, key, laneOf(manifest, 'event'));

    const noticedAt = this.noticedAt.get(key) ?? clock.now();
    const hadFailed = rollout.results.get(key)?.outcome === 'failed';
    this.noticedAt.delete(key);
    rollout.written.delete(key);
    const verify = isCrd(manifest) ? (): Promise<void> => checkServed(rollout, manifest, signal) : undefined;
    const result = await rollout.attempt(manifest, signal, verify);
    if (signal.aborted && result.outcome === 'failed') return;
    await rollout.settle(key, result);

    if (result.isRepair) meter.onRepair?.((clock.now() - noticedAt) / 1000);
    if (rollout.written.delete(key) && this.damper.noteRepair(key, clock.now())) {
      const rival = result.overwrote?.join(', ') || 'somebody';
      logger.warn({}, `${describe(manifest)}: ${rival} keeps changing it back, so its repairs are slowed down`);
    }
    if (result.outcome === 'created' || (hadFailed && result.outcome !== 'failed')) {
      for (const content of rollout.dependencies.contentsOf(manifest.body)) this.notice(content.key);
    }
    this.followUp(manifest, result);
  }

  /** A failure that cannot pass by itself waits for the periodic pass. */
  private followUp(manifest: Manifest, result: Result): void {
    const { key } = manifest;
    if (isRetryable(result.error)) {
      const delayMs = Math.max(result.error.retryAfterMs, this.pace.delayAfterFailure(key, clock.now()));
      this.queue.addAfter(delayMs, key, laneOf(manifest, 'pass'));
    } else {
      this.pace.forget(key);
    }
    this.onResult(manifest, result);
  }
}
