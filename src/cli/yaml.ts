import { Document, isScalar, Scalar, visit } from 'yaml';
import { resolvePlain } from '../bundle/yaml/scalars.ts';
import type { JsonObject } from '../util/json.ts';
import { printable, unicodeEscape } from '../util/text.ts';

// kubectl takes these for line breaks, or refuses them, unless they are escaped.
const UNSAFE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;
// What may go without quotes, as a key, as a value and in a flow sequence alike.
const PLAIN = /^[A-Za-z][\w./-]*$/;
const NOT_IN_BLOCK = /(?![\n\t])[\p{Control}\p{Bidi_Control}\p{Surrogate}\u2028\u2029\ufeff\ufffe\uffff]/u;

/** Lines that every parser reads back the same from a block. */
const fitsBlock = (text: string): boolean =>
  text.includes('\n') && [text.trim(), `${text.trim()}\n`].includes(text) && !NOT_IN_BLOCK.test(text);

/** A stream that kubectl reads back as the same objects, under a comment. */
export function asYaml(comment: readonly string[], objects: readonly JsonObject[]): string[] {
  const header = comment.map((line) => `# ${printable(line).replace(UNSAFE, unicodeEscape)}`.trimEnd());
  return [...header, ...objects.flatMap((object) => ['---', textOf(object)])];
}

function textOf(object: JsonObject): string {
  const document = new Document(object, { aliasDuplicateObjects: false });
  visit(document, {
    Seq: (_key, list) =>
      void (list.flow = list.items.every((item) => isScalar(item) && !String(item.value).includes('\n'))),
    Scalar(key, scalar) {
      const { value } = scalar;
      if (typeof value === 'string' && !(PLAIN.test(value) && resolvePlain(value) === value))
        scalar.type = key !== 'key' && fitsBlock(value) ? Scalar.BLOCK_LITERAL : Scalar.QUOTE_DOUBLE;
    },
  });
  return document
    .toString({ doubleQuotedAsJSON: true, flowCollectionPadding: false, lineWidth: 120, directives: false })
    .replace(UNSAFE, unicodeEscape)
    .replace(/\n$/, '');
}
