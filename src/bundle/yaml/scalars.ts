import { toInteger } from '../../util/json.ts';

export type Scalar = null | boolean | number | bigint | string;

const spellings = (value: Scalar, words: string): [string, Scalar][] => words.split(' ').map((word) => [word, value]);

const WORDS = new Map<string, Scalar>([
  ...spellings(true, 'y Y yes Yes YES on On ON true True TRUE'),
  ...spellings(false, 'n N no No NO off Off OFF false False FALSE'),
  ...spellings(null, ' ~ null Null NULL'),
  ...spellings(NaN, '.nan .NaN .NAN'),
  ...spellings(Infinity, '.inf .Inf .INF +.inf +.Inf +.INF -.inf -.Inf -.INF'),
]);

const INTEGER = /^([-+]?)(0[xX][\da-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9]\d*)$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const FRACTION = /^\.\d+(_\d+)*([eE][-+]?\d+(_\d+)*)?$/;

/** What an unquoted scalar means to kubectl, whose YAML library follows neither 1.1 nor 1.2. */
export function resolvePlain(text: string): Scalar {
  const word = text.length <= 5 ? WORDS.get(text) : undefined;
  if (word !== undefined) return word;
  // Numbers start with a sign, a dot or a digit, all of which come before the letters.
  if (text[0]! > '9') return text;
  const integer = resolveInteger(text);
  return integer === undefined ? (resolveFloat(text) ?? text) : toInteger(integer);
}

function resolveInteger(text: string): bigint | undefined {
  if (!/^[-+\d]/.test(text)) return undefined;
  // Go's library hands what follows `0b` to ParseInt, which takes a sign there too.
  const plain = text.replaceAll('_', '').replace(/^0b([-+])(?=[01]+$)/, '$10b');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits === undefined || digits.replace(/^0[xob]?0*/i, '').length > 64) return undefined;
  const magnitude = BigInt(digits.replace(/^0(?=\d)/, '0o'));
  const value = sign === '-' ? -magnitude : magnitude;
  return value >= -(2n ** 63n) && value < 2n ** (sign ? 63n : 64n) ? value : undefined;
}

function resolveFloat(text: string): number | undefined {
  if (!/^[-+.\d]/.test(text)) return undefined;
  const plain = text.replaceAll('_', '');
  const isFloat = text.startsWith('.') ? FRACTION.test(text) : FLOAT.test(plain);
  return isFloat && Number.isFinite(Number(plain)) ? Number(plain) + 0 : undefined;
}

/** An unquoted key as kubectl turns it into a string, or undefined where it would alter or refuse it. */
export function resolvePlainKey(text: string): string | undefined {
  const value = resolvePlain(text);
  if (typeof value === 'string' || typeof value === 'boolean') return String(value);
  const integer = resolveInteger(text);
  if (integer !== undefined) return integer < 2n ** 63n ? String(integer) : undefined;
  // kubectl rounds a float to 32 bits and prints it in Go's way; only short ones come out as JavaScript's do.
  return value !== null && value !== 0 && /^-?(?=.{1,7}$)\d{1,5}(\.\d{1,4})?$/.test(String(value))
    ? String(value)
    : undefined;
}
