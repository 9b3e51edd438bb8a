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

/** The pointers in an `ignore` annotation. */
export function splitPointers(annotation: string | undefined): string[] {
  return (annotation?.split(',') ?? []).map((pointer) => pointer.trim()).filter(Boolean);
}
