import { mergeStructured } from '../embedded/structured.ts';
import { areAll, isText, mapSides, mergeTrivially, type Kind } from '../kind.ts';
import { mergeText } from '../text/text.ts';

/** A file in a string: JSON and YAML are merged by key, and other text by line. Its line ends are a value of their own. */
export const mergeFile: Kind = (sides, place) => {
  if (!areAll(sides, isText)) return undefined;
  const hasLines = sides.some((text) => text.includes('\n'));
  const isMixed = sides.some((text) => text.includes('\r\n') && /(?<!\r)\n/.test(text));
  const isCrlf = mapSides(sides, (text) => !isMixed && text.includes('\r\n'));
  const lacksLastEnd = mapSides(sides, (text) => text !== '' && !text.endsWith('\n'));
  const texts = mapSides(sides, (text, side) => {
    const lines = isCrlf[side] ? text.replaceAll('\r\n', '\n') : text;
    return lacksLastEnd[side] ? `${lines}\n` : lines;
  });

  const merged = hasLines
    ? (mergeTrivially(texts) ?? mergeStructured(texts, place, true) ?? mergeText(texts, place))
    : mergeStructured(texts, place, /\.ya?ml$/.test(String(place.path.at(-1))));
  if (!merged || !isText(merged.value)) return undefined;
  if (merged.conflicts.length > 0 && merged.value === texts[1]) return { ...merged, value: sides[1] };
  // Of two truth values and their base, two are always the same.
  const text = mergeTrivially(lacksLastEnd)!.value ? merged.value.replace(/\n$/, '') : merged.value;
  return { ...merged, value: mergeTrivially(isCrlf)!.value ? text.replace(/\r?\n/g, '\r\n') : text };
};
