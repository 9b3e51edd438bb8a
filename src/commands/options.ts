import { LONGEST_MS } from '../model/duration.ts';
import { InputError } from '../model/errors.ts';
import { failSafe, silentLogger, type Logger } from '../observe/log.ts';
import type { Meter } from '../observe/meter.ts';

/** Each is the flag of the same name. */
export interface Tuning {
  deadlineMs: number;
  intervalMs: number;
  requestTimeoutMs: number;
  migrationSettleMs: number;
  concurrency: number;
  wait: boolean;
  adopt: boolean;
  prune: boolean;
  history: boolean;
  allowMassPrune: boolean;
  allowDowngrade: boolean;
  allowStandby: boolean;
  /** `KIND/NAMESPACE/NAME` */
  owner?: string;
}

export interface Options extends Tuning {
  logger: Logger;
  meter: Meter;
  signal?: AbortSignal;
}

const DEFAULTS: Options = {
  deadlineMs: 300_000,
  intervalMs: 60_000,
  requestTimeoutMs: 30_000,
  migrationSettleMs: 60_000,
  concurrency: 16,
  wait: false,
  adopt: false,
  prune: true,
  history: true,
  allowMassPrune: false,
  allowDowngrade: false,
  allowStandby: false,
  logger: silentLogger,
  meter: {},
};

export function withDefaults(given: Partial<Options>): Options {
  const options = {
    ...DEFAULTS,
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
  };
  for (const name of ['deadlineMs', 'intervalMs', 'requestTimeoutMs', 'migrationSettleMs', 'concurrency'] as const) {
    const least = name === 'migrationSettleMs' ? 0 : 1;
    const value = options[name];
    const fits =
      (name === 'concurrency' ? Number.isInteger(value) : Number.isFinite(value)) &&
      value >= least &&
      value <= LONGEST_MS;
    if (!fits) throw new InputError(`the option ${name} must be a number from ${least} to ${LONGEST_MS}, not ${value}`);
  }
  return { ...options, logger: failSafe(options.logger) };
}
