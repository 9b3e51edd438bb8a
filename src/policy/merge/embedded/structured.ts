import { isEqual, type Json } from '../../../util/json.ts';
import { conflictBetween, mapSides, type Merged, type Place, type Sides } from '../kind.ts';
import { mergeLines } from '../text/lines.ts';
import { withoutAliases } from './aliases.ts';
import { rewrite } from './rewrite.ts';
import { MAX_DEPTH, OPAQUE, parseSyntax, type Syntax } from './syntax.ts';

/**
 * JSON or YAML in a string. The merge of its values says what the result must be. The merge of its lines is the result
 * if it agrees, as that has both sides' comments. Otherwise it is mended. Undefined if a side does not parse.
 */
export function mergeStructured(texts: Sides<string>, place: Place, mayBeYaml: boolean): Merged | undefined {
  // A file may hold a file, which holds another.
  if (place.path.length > MAX_DEPTH) return undefined;
  const parse = (text: string | undefined): Syntax | undefined =>
    text === undefined ? undefined : parseSyntax(text, mayBeYaml);
  const ours = parse(texts[1]);
  const theirs = ours && parse(texts[2]);
  if (!ours || !theirs) return undefined;
  const base = parse(texts[0]);
  // Nothing but comments is any file's syntax.
  if ([base, ours, theirs].every((side) => side?.documents.every(({ start, end }) => start === end))) return undefined;

  const mergeExpanded = (): Merged | undefined => {
    const [old, wanted] = [base, theirs].map((side) => (side?.hasAnchors ? withoutAliases(side) : side?.text));
    return old && wanted ? mergeStructured([old, ours.text, wanted], place, true) : undefined;
  };
  // A tool that goes through JSON writes aliases out. Taken for edits, the copies would miss the release's changes.
  if (base?.hasAnchors && !ours.hasAnchors) return mergeExpanded() ?? conflictBetween(ours.text, theirs.text, place);

  const byLine = mergeLines(texts, 'ours');
  const draft = parse(byLine?.lines.map(({ text }) => text).join(''));
  if (!base) return draft ? undefined : conflictBetween(ours.text, theirs.text, place);

  const valuesOf = ({ documents }: Syntax): Json[] => documents.map(({ value }) => value);
  const values = [valuesOf(base), valuesOf(ours), valuesOf(theirs)] as const;
  const isOneDocument = values.every(({ length }) => length === 1);
  const merged = place.merge(isOneDocument ? mapSides(values, ([value]) => value) : values, {
    ...place,
    schema: [],
    path: [...place.path, 0],
  });
  const wanted = (isOneDocument ? [merged.value] : merged.value) as Json[];
  const isRight = (syntax: Syntax): boolean =>
    syntax.isJson >= (ours.isJson && theirs.isJson) &&
    !syntax.text.includes(OPAQUE) &&
    isEqual(valuesOf(syntax), wanted);
  const mended = (start: Syntax | undefined): string | undefined => {
    const result = !start || isRight(start) ? start : parse(rewrite(start, wanted, theirs));
    return result && isRight(result) ? result.text : undefined;
  };
  // The lines may have put a comment of the operator's into the wrong entry, and mending that drops it.
  const fromDraft = mended(draft);
  const text = fromDraft && keepsComments(texts, fromDraft) ? fromDraft : (mended(ours) ?? fromDraft);
  if (text !== undefined) return { value: text, conflicts: merged.conflicts.length > 0 ? [[]] : [] };
  const expanded = theirs.hasAnchors && !ours.hasAnchors ? mergeExpanded() : undefined;
  return expanded ?? conflictBetween(ours.text, theirs.text, place);
}

function keepsComments([base, ours]: Sides<string>, merged: string): boolean {
  const [before, mine, after] = [base, ours, merged].map((text) => new Set(text.match(/(?<!\S)#.*/g)));
  return [...mine!].every((comment) => before!.has(comment) || after!.has(comment));
}
