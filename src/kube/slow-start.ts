import pLimit from 'p-limit';
import * as clock from '../util/clock.ts';

export type Limit = <T>(work: () => Promise<T>) => Promise<T>;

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
  return (work) => {
    const result = limit(work);
    grow();
    return result;
  };
}
