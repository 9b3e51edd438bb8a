import { structuredPatch } from 'diff';
import { stringify } from 'yaml';
import { sortKeys, type JsonObject } from '../util/json.ts';
import { printable } from '../util/text.ts';
import type { Change } from '../reconcile/result.ts';

// Finding the shortest diff is quadratic. Past this many changed lines, the old text is shown and then the new.
const MAX_EDITS = 5000;

const MAX_HEADING = 50;

/** A unified diff of the content as YAML, safe to print. With `namesFields`, each hunk says where its change is. */
export function unifiedDiff(
  { before, after }: Change,
  { from = 'live', to = 'bundle', namesFields = false } = {},
): string {
  const [old, wanted] = [asYaml(before), asYaml(after)];
  if (old === wanted) return '';
  const patch = structuredPatch(from, to, old, wanted, undefined, undefined, {
    context: 3,
    maxEditLength: MAX_EDITS,
  });
  const signed = (sign: string, text: string): string[] =>
    text
      .split('\n')
      .slice(0, -1)
      .map((line) => sign + line);
  const [removed, added] = patch ? [[], []] : [signed('-', old), signed('+', wanted)];
  const hunks = patch?.hunks ?? [
    { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines: [...removed, ...added] },
  ];
  const range = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
  const oldLines = namesFields ? old.split('\n') : [];
  const headingOf = ({ oldStart, lines }: (typeof hunks)[number]): string => {
    const first = lines.findIndex((line) => !line.startsWith(' '));
    return namesFields ? fieldAbove(oldLines.slice(0, oldStart - 1 + first), lines[first]!.slice(1)) : '';
  };
  const lines = hunks.flatMap((hunk) => [
    `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@${headingOf(hunk)}`,
    ...hunk.lines,
  ]);
  return `${[`--- ${from}`, `+++ ${to}`, ...lines].map(printable).join('\n')}\n`;
}

/** The keys that lead to a line of YAML, like ` spec.template.spec`. */
function fieldAbove(earlier: string[], line: string): string {
  let keys: string[] = [];
  let depth = line.search(/\S|$/);
  for (const other of earlier.toReversed()) {
    const [, indent, key, isText] = /^( *(?:- )*)(\S+):( \|[-+\d]*)?$/.exec(other) ?? [];
    if (key !== undefined && indent!.length < depth) keys = isText ? [key] : [key, ...keys];
    if (other.trim() !== '') depth = Math.min(depth, other.search(/\S/));
  }
  const text = keys.join('.');
  return text && ` ${text.length > MAX_HEADING ? `…${text.slice(-MAX_HEADING)}` : text}`;
}

function asYaml(content: JsonObject | undefined): string {
  if (!content || Object.keys(content).length === 0) return '';
  return stringify(sortKeys(content), { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });
}
