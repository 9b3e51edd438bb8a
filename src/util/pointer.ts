import type { Path } from './json.ts';

/** The tokens of a JSON Pointer (RFC 6901), or undefined if it is none. The empty pointer counts as none. */
export function parsePointer(text: string): string[] | undefined {
  if (!text.startsWith('/') || /~(?![01])/.test(text)) return undefined;
  return text
    .slice(1)
    .split('/')
    .map((token) => token.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function formatPointer(path: Path): string {
  return path.map((step) => `/${String(step).replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

// A key may have a space or a semicolon in it, so those separate only where the next pointer starts.
const SEPARATOR = /[,\r\n]|\s(?=\/)|;(?=\s*(?:\/|$))/;

/** The pointers in an annotation that lists some. */
export function splitPointers(annotation: string | undefined): string[] {
  return (annotation?.split(SEPARATOR) ?? []).map((pointer) => pointer.trim()).filter(Boolean);
}
