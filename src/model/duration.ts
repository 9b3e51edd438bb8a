import { InputError } from './errors.ts';
import { quote } from '../util/text.ts';

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5 };
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|\u00b5s|\u03bcs|ms|s|m|h)/gy;
// Node's timers fire at once when given more.
export const LONGEST_MS = 2 ** 31 - 1;

/** A duration as Go writes it (`90s`, `1m30s`, `500ms`), in milliseconds. */
export function parseDuration(text: string): number {
  const milliseconds = read(text);
  if (milliseconds === undefined) {
    const guess = respell(text);
    const wayOut = read(guess) === undefined ? 'write it like 90s, 1m30s or 500ms' : `did you mean ${guess}?`;
    throw new InputError(`${quote(text)} is not a duration: ${wayOut}`);
  }
  if (milliseconds > LONGEST_MS) throw new InputError(`${quote(text)} is too long: the most is 596h`);
  return milliseconds;
}

function read(text: string): number | undefined {
  if (text === '0') return 0;
  const unsigned = text.replace(/^\+/, '');
  const terms = [...unsigned.matchAll(TERM)];
  if (terms.length === 0 || terms.map(([term]) => term).join('') !== unsigned) return undefined;
  return terms.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit!]!, 0);
}

function respell(text: string): string {
  return text
    .slice(0, 40)
    .toLowerCase()
    .replace(/\s/g, '')
    .replace(/milli[a-z]*|msecs?/g, 'ms')
    .replace(/(s)ec[a-z]*|(m)in[a-z]*|(h)(?:ou)?rs?/g, '$1$2$3')
    .replace(/^(\d+)d(?:ays?)?$/, (_match, days: string) => `${Number(days) * 24}h`)
    .replace(/^[\d.]+$/, '$&s');
}

export function formatDuration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  return milliseconds % 60_000 === 0 ? `${milliseconds / 60_000}m` : `${Number((milliseconds / 1000).toFixed(1))}s`;
}
