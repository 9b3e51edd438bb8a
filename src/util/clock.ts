/** The one clock, from which all time comes. Tests move it with jest's fake timers. */

/** Monotonic, in milliseconds. */
export const now = (): number => performance.now();

/** Only for what people read, and for times that others state. */
export const wallTime = (): Date => new Date();

export type Timer = NodeJS.Timeout;

export const setTimer = (onTime: () => void, delayMs: number): Timer => setTimeout(onTime, delayMs);
export const clearTimer = (timer: Timer | undefined): void => clearTimeout(timer);

/** Lets the event loop serve sockets and timers. */
export const nextTurn = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** Resolves early if the signal ends, for loops that check it themselves. */
export function pause(delayMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const timer = setTimer(end, delayMs);
    function end(): void {
      clearTimer(timer);
      signal.removeEventListener('abort', end);
      resolve();
    }
    signal.addEventListener('abort', end);
  });
}

/** Rejects with the signal's own reason. */
export async function sleep(delayMs: number, signal: AbortSignal): Promise<void> {
  await pause(delayMs, signal);
  signal.throwIfAborted();
}
