import { CST, type Scalar } from 'yaml';
import { readBlock } from './plain-text.ts';

const ESCAPE = /\\(?:\n((?:[ \t]*\n)+)|[^])/g;

/** A scalar's text as kubectl reads it. The `yaml` package drops some blank lines that are content. */
export function textOf({ srcToken: token, value }: Scalar, source: string): string {
  // It drops trailing lines of spaces, if the block states its indentation.
  if (token?.type === 'block-scalar') return readBlock(source, token.offset, token.indent)?.value ?? String(value);
  if (token?.type !== 'double-quoted-scalar') return String(value);
  // It folds the blank lines after an escaped line break.
  const escaped = token.source.replace(ESCAPE, (escape, blank: string | undefined) =>
    blank ? `${'\\n'.repeat(blank.split('\n').length - 1)}\\\n` : escape,
  );
  return escaped === token.source ? String(value) : CST.resolveAsScalar({ ...token, source: escaped }).value;
}
