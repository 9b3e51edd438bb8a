import { pino } from 'pino';
import { printable, printableJson } from '../util/text.ts';

type LogMethod = (fields: object, message: string) => void;

/** The part of a pino logger that is used. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

export const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'] as const;

const discard = (): void => {};
export const silentLogger: Logger = { debug: discard, info: discard, warn: discard, error: discard };

/** A library user's logger may throw or reject. That must stop nothing, and there is nowhere to report it. */
export function failSafe(logger: Logger): Logger {
  const method = (name: keyof Logger): LogMethod => {
    // eslint-disable-next-line @typescript-eslint/require-await
    const log = async (fields: object, message: string): Promise<void> => logger[name](fields, message);
    return (fields, message) => void log(fields, message).catch(discard);
  };
  return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}

export type LogFormat = 'json' | 'text' | 'timed text';

export function createLogger(
  level: (typeof LOG_LEVELS)[number],
  format: LogFormat,
  write: (text: string) => void,
): Logger {
  return pino(
    { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write: (line) => write(format === 'json' ? printableJson(line) : asText(line, format === 'timed text')) },
  );
}

/** A message says everything by itself, so the fields that repeat it for machines are left out. */
function asText(line: string, isTimed: boolean): string {
  const { time, level, msg, diff } = JSON.parse(line) as { time: string; level: string; msg: string; diff?: string };
  const lines = [`${isTimed ? `${time.slice(11, 19)} ` : ''}${level}: ${msg}`, ...(diff?.split('\n') ?? [])];
  return `${lines.map(printable).join('\n    ')}\n`;
}
