import { Document, isScalar, Scalar, visit } from 'yaml';
import { resolvePlain } from '../bundle/yaml/scalars.ts';
import type { KubeObject } from '../model/object.ts';
import { printable, unicodeEscape } from '../util/text.ts';

// kubectl takes these for line breaks, or refuses them, unless they are escaped.
const UNSAFE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;
// What may go without quotes, as a key, as a value and in a flow sequence alike.
const PLAIN = /^[A-Za-z][\w./-]*$/;

/** A stream that kubectl reads back as the same objects, under a comment. */
export function asYaml(comment: readonly string[], objects: readonly KubeObject[]): string[] {
  const header = comment.map((line) => `# ${printable(line).replace(UNSAFE, unicodeEscape)}`.trimEnd());
  return [...header, ...objects.flatMap((object) => ['---', textOf(object)])];
}

function textOf(object: KubeObject): string {
  const document = new Document(object, { aliasDuplicateObjects: false });
  visit(document, {
    Seq: (_key, list) => void (list.flow = list.items.every(isScalar)),
    Scalar(_key, scalar) {
      const { value } = scalar;
      if (typeof value === 'string' && !(PLAIN.test(value) && resolvePlain(value) === value))
        scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document
    .toString({ doubleQuotedAsJSON: true, flowCollectionPadding: false, lineWidth: 120, directives: false })
    .replace(UNSAFE, unicodeEscape)
    .replace(/\n$/, '');
}
