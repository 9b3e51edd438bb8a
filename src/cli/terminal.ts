import { WriteStream } from 'node:tty';
import { styleText } from 'node:util';
import { printable } from '../util/text.ts';
import type { Logger } from '../observe/log.ts';
import type { Progress } from '../observe/meter.ts';
import * as clock from '../util/clock.ts';

export type Style = 'red' | 'green' | 'yellow' | 'cyan' | 'bold' | 'dim';
export type Paint = (style: Style | undefined, text: string) => string;

export function painterFor(stream: NodeJS.WriteStream, env: NodeJS.ProcessEnv): Paint {
  const isColoured = stream instanceof WriteStream && !env.NO_COLOR && env.TERM !== 'dumb';
  return (style, text) => (isColoured && style ? styleText(style, text, { validateStream: false }) : text);
}

/** Columns as kubectl lays them out. The style colours the first cell of a row. */
export function table(paint: Paint, header: string[], rows: { cells: string[]; style?: Style }[]): string[] {
  const all = [{ cells: header, style: undefined }, ...rows].map(({ cells, style }) => ({
    cells: cells.map(printable),
    style,
  }));
  const widths = header.map((_title, column) =>
    all.reduce((most, { cells }) => Math.max(most, cells[column]!.length), 0),
  );
  return all.map(({ cells, style }) =>
    cells
      .map((cell, column) => paint(column === 0 ? style : undefined, cell) + ' '.repeat(widths[column]! - cell.length))
      .join('  ')
      .trimEnd(),
  );
}

/** Printable lines of at most 80 columns, unless a word is longer. A short quote or command stays on one line. */
export function wrap(text: string, indent = '  '): string[] {
  const lines: string[] = [];
  for (const word of printable(text).match(/\(?(?:"[^"]{1,60}"|`[^`]{1,60}`)\S*|\S+/g) ?? []) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + word.length < 80) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(indent + word);
  }
  return lines;
}

/** Wrapped, with the lines after the first indented further. */
export function hanging(text: string, indent = ''): string[] {
  return wrap(text, `${indent}  `).map((line, index) => (index === 0 ? line.slice(2) : line));
}

export function headline(paint: Paint, text: string): string[] {
  return wrap(text, '').map((line) => paint('bold', line));
}

/** Puts a blank line between the sections that have any lines. */
export function joinSections(sections: readonly string[][]): string[] {
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}

const BAR_WIDTH = 30;
const REDRAW_MS = 100;
const LOG_EVERY_MS = 5000;
// Work that is over sooner needs no progress.
const QUIET_MS = 500;

/** Standard error: log lines, and below them a progress bar if it is a terminal. */
export class Console {
  private readonly stream: NodeJS.WriteStream;
  private nextAt = clock.now() + QUIET_MS;
  private isDrawn = false;

  constructor(stream: NodeJS.WriteStream) {
    this.stream = stream;
  }

  readonly write = (text: string): void => {
    this.clear();
    this.stream.write(text);
  };

  /** Where there is no terminal, `logger` gets a line now and then. */
  progress({ activity, done, total }: Progress, logger: Logger | undefined): void {
    const filled = Math.min(BAR_WIDTH, Math.floor((BAR_WIDTH * done) / total));
    const line = `${activity} [${'#'.repeat(filled).padEnd(BAR_WIDTH, '-')}] ${done}/${total}`;
    this.draw(line, () => logger?.info({ done, total }, `${activity}: ${done} of ${total}`));
  }

  waiting(activity: string, logger: Logger): void {
    this.draw(activity, () => logger.info({}, activity));
  }

  private draw(line: string, log: () => void): void {
    if (clock.now() < this.nextAt) return;
    this.nextAt = clock.now() + (this.stream.isTTY ? REDRAW_MS : LOG_EVERY_MS);
    if (!this.stream.isTTY) return log();
    this.stream.write(`\r${printable(line).slice(0, (this.stream.columns || 80) - 1)}\x1b[K`);
    this.isDrawn = true;
  }

  clear(): void {
    if (this.isDrawn) this.stream.write('\r\x1b[K');
    this.isDrawn = false;
  }
}
