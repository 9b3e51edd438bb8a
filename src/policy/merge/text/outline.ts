/** What can be told of a configuration file's lines without knowing its syntax. */

export const indentOf = (line: string): number => line.search(/\S/);
export const isBlankOrComment = (line: string): boolean => /^\s*($|#|;|\/\/)/.test(line);
export const isSectionHeader = (line: string): boolean => /^\s*\[\[?[^[\],]+\]\]?\s*([#;].*)?\s*$/.test(line);
export const firstWordOf = (line: string): string => /^\s*([^\s=]*)/.exec(line)![1]!;

/** Whether the second line is part of what the first begins. */
export const isContinuedBy = (line: string, next: string | undefined): boolean =>
  /[{[(,:\\]\s*$/.test(line) || (next !== undefined && indentOf(next) > indentOf(line));

/** For each line, the index of the one that it is indented under, or else of its section's header; -1 for none. */
export function parentsOf(lines: readonly string[]): number[] {
  let section = -1;
  const open: number[] = [];
  return lines.map((line, index) => {
    if (isBlankOrComment(line)) return -1;
    if (isSectionHeader(line)) {
      [section, open.length] = [index, 0];
      return -1;
    }
    while (open.length > 0 && indentOf(lines[open.at(-1)!]!) >= indentOf(line)) open.pop();
    open.push(index);
    return open.at(-2) ?? section;
  });
}

const ASSIGNMENT = /^\s*(?:export\s+)?(["']?)([\w./@-]+)\1\s*(?:=|:(?=\s|$))/;
const PROPERTY = /^\s*((?:\\.|[^\s=:\\!])+)/;

const OPENS_BLOCK = /\s*\{\s*$/;

/** What a line sets, if a file should set that only once. */
export function keyOf(line: string, parent: string | undefined, fileName: string): string | undefined {
  if (isBlankOrComment(line) || /^\s*(\[\[|[\])}])/.test(line)) return undefined;
  if (isSectionHeader(line)) return firstWordOf(line.replace(/\s(?=.*\])/g, ''));
  if (fileName.endsWith('.properties')) return PROPERTY.exec(line)?.[1];
  const assigned = ASSIGNMENT.exec(line)?.[2];
  if (assigned !== undefined) return assigned;
  if (OPENS_BLOCK.test(line)) return line.replace(OPENS_BLOCK, '').trim() || undefined;
  // A directive, as in a Corefile's blocks or in redis.conf.
  const isDirective = parent === undefined ? /(\.co?nf|\.cfg|_config)$/.test(fileName) : OPENS_BLOCK.test(parent);
  return isDirective ? firstWordOf(line) : undefined;
}

/** The same for a directive that may have a block of options: `forward . a` and `forward . b {` are both `forward .`. */
export function directiveOf(line: string, parent: string | undefined): string | undefined {
  if (parent === undefined || !OPENS_BLOCK.test(parent) || isBlankOrComment(line)) return undefined;
  return /^\s*(\w[^\s=]*(?:\s+[^\s{=~^][^\s{]*)?)(?!\s*[=~^])(?=\s|$)/.exec(line)?.[1]?.replace(/\s+/, ' ');
}

/** Each line that sets something, after the header of its section. */
export function settingsOf(lines: readonly string[]): { section: string; line: string }[] {
  let section = '';
  return lines.flatMap((line) => {
    if (isSectionHeader(line)) section = line.trim();
    return ASSIGNMENT.test(line) ? [{ section, line }] : [];
  });
}
