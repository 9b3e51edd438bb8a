import { Document, isScalar, Scalar, visit } from 'yaml';
import { resolvePlain } from '../bundle/yaml/scalars.ts';
import type { KubeObject } from '../model/object.ts';
import { unicodeEscape } from '../util/text.ts';

// kubectl takes these for line breaks, or refuses them, unless they are escaped.
const UNSAFE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** A stream that kubectl reads back as the same objects, under a comment. */
export function asYaml(comment: readonly string[], objects: readonly KubeObject[]): string[] {
  return [...comment.map((line) => `# ${line}`.trimEnd()), ...objects.flatMap((object) => ['---', textOf(object)])];
}

function textOf(object: KubeObject): string {
  const document = new Document(object, { version: '1.1', aliasDuplicateObjects: false });
  visit(document, {
    Seq: (_key, list) => void (list.flow = list.items.every(isScalar)),
    Scalar(_key, scalar) {
      const { value } = scalar;
      if (typeof value !== 'string' || value === '') return;
      if (value.search(UNSAFE) >= 0 || value === '<<' || resolvePlain(value) !== value)
        scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document
    .toString({ singleQuote: true, flowCollectionPadding: false, lineWidth: 120, directives: false })
    .replace(UNSAFE, unicodeEscape)
    .replace(/\n$/, '');
}
