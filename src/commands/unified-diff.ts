import { structuredPatch } from 'diff';
import { stringify } from 'yaml';
import { sortKeys, type JsonObject } from '../util/json.ts';
import { printable } from '../util/text.ts';
import type { Change } from '../reconcile/result.ts';

// Finding the shortest diff is quadratic. Past this many changed lines, the old text is shown and then the new.
const MAX_EDITS = 5000;

/** A unified diff of the content as YAML, safe to print. */
export function unifiedDiff({ before, after }: Change): string {
  const [old, wanted] = [asYaml(before), asYaml(after)];
  if (old === wanted) return '';
  const patch = structuredPatch('live', 'bundle', old, wanted, undefined, undefined, {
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
  const lines = hunks.flatMap((hunk) => [
    `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
    ...hunk.lines,
  ]);
  return `${['--- live', '+++ bundle', ...lines].map(printable).join('\n')}\n`;
}

function asYaml(content: JsonObject | undefined): string {
  if (!content || Object.keys(content).length === 0) return '';
  return stringify(sortKeys(content), { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });
}
