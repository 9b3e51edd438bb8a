import pLimit from 'p-limit';
import * as clock from '../util/clock.ts';

export type Limit = <T>(work: () => Promise<T>) => Promise<T>;

/** Work that takes longer counts as hung, and gives up its slot. */
export const STALL_MS = 500;
/** It bounds the load on a server that is slow as a whole. */
export const MAX_HUNG_PER_SLOT = 4;

const FIRST = 1;
const DOUBLING_MS = 25;

/**
 * Bounds the requests in flight, from one up to `most` for as long as some have to wait. Each takes a connection, and
 * for a small bundle the TLS handshakes would cost more than the requests.
 */
export function slowStart(most: number): Limit {
  const limit = pLimit(Math.min(FIRST, most));
  let timer: clock.Timer | undefined;
  function grow(): void {
    if (timer || limit.pendingCount === 0 || limit.concurrency === most) return;
    timer = clock.setTimer(() => {
      timer = undefined;
      if (limit.pendingCount > 0) limit.concurrency = Math.min(2 * limit.concurrency, most);
      grow();
    }, DOUBLING_MS);
  }
  let hung = 0;
  return (work) =>
    new Promise((resolve) => {
      void limit(async () => {
        const result = work();
        resolve(result);
        const ended = result.then(noop, noop);
        let stall: clock.Timer | undefined;
        const isHung = await Promise.race([
          ended,
          new Promise((done) => (stall = clock.setTimer(() => done(true), STALL_MS))),
        ]);
        clock.clearTimer(stall);
        if (!isHung || hung >= MAX_HUNG_PER_SLOT * most) return ended;
        hung += 1;
        void ended.then(() => (hung -= 1));
      });
      grow();
    });
}

const noop = (): void => {};
