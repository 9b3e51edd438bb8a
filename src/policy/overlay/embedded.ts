import { isEqual, type Json, type Path } from '../../util/json.ts';
import { rewrite } from '../merge/embedded/rewrite.ts';
import { OPAQUE, parseSyntax } from '../merge/embedded/syntax.ts';
import { OverlayFault } from './fault.ts';

const WHOLE_TEXT = 'give the whole text as a string';

/** Changes the values of the JSON or YAML in a string. Its comments and layout stay. */
export function changeEmbedded(text: string, path: Path, change: (value: Json) => Json): string {
  const isCrlf = text.includes('\r\n');
  const syntax = parseSyntax(isCrlf ? text.replaceAll('\r\n', '\n') : text, true);
  if (!syntax)
    throw new OverlayFault(
      `the manifest has a string here that is no JSON or YAML, or is too large: ${WHOLE_TEXT}`,
      path,
    );
  if (syntax.documents.length > 1)
    throw new OverlayFault(`the manifest has several YAML documents in this string: ${WHOLE_TEXT}`, path);

  const wanted = change(structuredClone(syntax.documents[0]!.value));
  const written = rewrite(syntax, [wanted]);
  const result = written === undefined || written.includes(OPAQUE) ? undefined : parseSyntax(written, true);
  if (!result || !isEqual(result.documents[0]?.value, wanted))
    throw new OverlayFault(`the text cannot be changed in place, as happens with aliases: ${WHOLE_TEXT}`, path);
  return isCrlf ? result.text.replaceAll('\n', '\r\n') : result.text;
}
