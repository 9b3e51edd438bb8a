import { isUtf8 } from 'node:buffer';
import { InputError } from '../../model/errors.ts';

/** UTF-8, or UTF-16 with a byte order mark. Anything else is refused, since a guess could alter values. */
export function decodeText(bytes: Buffer, file: string): string {
  const mark = bytes.length >= 2 ? bytes.readUInt16BE() : 0;
  const encoding = mark === 0xfffe ? 'utf-16le' : mark === 0xfeff ? 'utf-16be' : undefined;
  const refuse = (line: number): never => {
    throw new InputError(
      `${file}:${line}: this is not UTF-8 text, nor UTF-16 with a byte order mark: save it as UTF-8`,
    );
  };
  if (encoding) {
    try {
      const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
      return text.includes('\0') ? refuse(1) : text;
    } catch {
      return refuse(1);
    }
  }
  const text = bytes.toString('utf8');
  if (!isUtf8(bytes)) refuse(1 + countLines(text, 0, text.indexOf('\ufffd')));
  if (text.includes('\0')) refuse(1 + countLines(text, 0, text.indexOf('\0')));
  return text.startsWith('\ufeff') ? text.slice(1) : text;
}

/** The line breaks between two offsets. */
export function countLines(text: string, from: number, to: number): number {
  let count = 0;
  for (let at = text.indexOf('\n', from); at !== -1 && at < to; at = text.indexOf('\n', at + 1)) count += 1;
  return count;
}
