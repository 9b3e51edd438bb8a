import { setMaxListeners } from 'node:events';
import * as clock from './clock.ts';

export interface Scope {
  readonly signal: AbortSignal;
  /** Aborts the signal, and lets go of the parent and the timer. */
  end(reason?: unknown): void;
}

/** A signal that follows its parent. AbortSignal.any would leak on Node.js 20 when the parent lives for months. */
export function scopeOf(parent: AbortSignal | undefined, deadline?: { afterMs: number; reason: Error }): Scope {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const follow = (): void => end(parent?.reason);
  const timer = deadline && clock.setTimer(() => end(deadline.reason), deadline.afterMs);
  function end(reason?: unknown): void {
    clock.clearTimer(timer);
    parent?.removeEventListener('abort', follow);
    controller.abort(reason);
  }
  if (parent?.aborted) follow();
  else parent?.addEventListener('abort', follow);
  return { signal: controller.signal, end };
}

/** Stops waiting for work that others share, without stopping the work. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Like `Promise.all`, but the error is that of the first in the list, so that it is the same each time. */
export async function inOrder<T>(all: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(all);
  return Promise.all(all);
}

/** Callers that overlap share one call. */
export function singleFlight<T>(work: () => Promise<T>): () => Promise<T> {
  let flight: Promise<T> | undefined;
  return () => (flight ??= work().finally(() => (flight = undefined)));
}

/**
 * Remembers the answer for a key. A failure is remembered only for a moment, or for as long as the server asked:
 * enough that a thousand callers in a row do not each try again.
 */
export function remember<T>(cache: Map<string, Promise<T>>, key: string, work: () => Promise<T>): Promise<T> {
  const known = cache.get(key);
  if (known) return known;
  const answer = work();
  cache.set(key, answer);
  answer.catch((error: { retryAfterMs?: number }) => {
    const forget = (): unknown => cache.get(key) === answer && cache.delete(key);
    clock.setTimer(forget, Math.max(error.retryAfterMs ?? 0, 40)).unref();
  });
  return answer;
}

/** Waits for the work, but only so long. The work goes on, and its failure is for others to meet. */
export async function waitAtMost(milliseconds: number, work: Promise<unknown>, signal?: AbortSignal): Promise<void> {
  const waiting = scopeOf(signal);
  await Promise.race([work.catch(() => undefined), clock.pause(milliseconds, waiting.signal)]);
  waiting.end();
}

/** Wakes a loop. A notification while the loop is busy makes its next wait return at once. */
export class Notifier {
  private isNotified = false;
  private wake: (() => void) | undefined;

  readonly notify = (): void => {
    this.isNotified = true;
    this.wake?.();
  };

  async wait(atMostMs: number, signal: AbortSignal): Promise<void> {
    if (!this.isNotified) {
      const waiting = scopeOf(signal);
      this.wake = () => waiting.end();
      await clock.pause(atMostMs, waiting.signal);
      waiting.end();
    }
    this.isNotified = false;
  }
}

/** Doubles from `firstMs` up to `maxMs`, with jitter so that instances do not move in step. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), maxMs) * (0.75 + Math.random() / 4);
}
