import { isObject, type Json, type JsonObject, type Path } from '../util/json.ts';
import { isDnsLabel } from '../model/names.ts';
import { quote } from '../util/text.ts';
import { mayBeSecret } from '../observe/redact.ts';
import { lookAlikeIn } from './yaml/pasted.ts';
import { Problem } from './problem.ts';

const API_VERSION = /^([a-z0-9][-a-z0-9.]*\/)?[a-z0-9][-a-z0-9]*$/;
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const QUOTE_IT = 'is not a string: quote it';
const NO_VALUE = 'has no value: put a space after the colon, quote a value with a comma, or write ""';

/** What makes a document unfit to be sent, as far as that shows without a cluster. The document's own text is always in quotes. */
export function checkObject(object: JsonObject): Problem[] {
  const problems: Problem[] = [];
  const complain = (path: Path, message: string): void => void problems.push(new Problem(message, path));

  function checkText(path: Path, value: Json | undefined, faultOf: (text: string) => string | false): void {
    if (typeof value === 'string' && value && !value.includes('{{') && !faultOf(value)) return;
    const field = path.join('.');
    if (value === undefined || value === null || value === '') return complain(path, `${field} is missing`);
    if (typeof value !== 'string') return complain(path, `${field} ${QUOTE_IT}`);
    const fault = value.includes('{{') ? 'looks like an unrendered template: render it first' : faultOf(value);
    const lookAlike = lookAlikeIn(value);
    complain(path, `${field} ${quote(value)} ${lookAlike ? `has ${lookAlike}` : fault}`);
  }

  function checkStrings(path: Path, map: Json | undefined, faultOf?: (text: string) => string | false): void {
    if (map === undefined || map === null) return;
    if (!isObject(map)) return complain(path, `${path.join('.')} must be a map of strings`);
    for (const [key, value] of Object.entries(map)) {
      const fault = typeof value === 'string' ? faultOf?.(value) : QUOTE_IT;
      if (!fault) continue;
      const field = path.join('.');
      // In `{password: a,b}` the end of the value is read as a key without one.
      if (value === null)
        complain([...path, key], `${field}: ${mayBeSecret(object) ? 'a key' : quote(key)} ${NO_VALUE}`);
      else complain([...path, key], `${field}: the value of ${quote(key)} ${fault}`);
    }
  }

  checkText(['apiVersion'], object.apiVersion, (text) => !API_VERSION.test(text) && 'is not like v1 or apps/v1');
  checkText(['kind'], object.kind, (text) => !/^[A-Za-z][-A-Za-z0-9]*$/.test(text) && 'is not the name of a kind');

  const { name, generateName, namespace, labels, annotations, ownerReferences } = isObject(object.metadata)
    ? object.metadata
    : ({} as JsonObject);
  if (generateName && !name) {
    complain(['metadata', 'generateName'], 'generateName makes a new object on every run: give it a metadata.name');
  } else if (typeof name === 'string' && /\s/.test(name) && !name.includes('{{') && mayBeSecret(object)) {
    // A line that is indented too far continues the name, which every report shows.
    complain(['metadata', 'name'], 'metadata.name has a space in it: check the indentation of the next line');
  } else {
    checkText(['metadata', 'name'], name, (text) => isUnsafeInUrl(text) && 'is not safe in a URL: leave out / and %');
  }
  if (namespace !== undefined && namespace !== null && namespace !== '') {
    const wayOut = 'is not a namespace name: use at most 63 lower-case letters, digits and dashes';
    checkText(['metadata', 'namespace'], namespace, (text) => !isDnsLabel(text) && wayOut);
  }
  checkStrings(['metadata', 'labels'], labels);
  checkStrings(['metadata', 'annotations'], annotations);
  if (ownerReferences && !(Array.isArray(ownerReferences) && ownerReferences.every(isObject))) {
    complain(['metadata', 'ownerReferences'], 'metadata.ownerReferences must be a list of references');
  }

  if (object.apiVersion === 'v1' && object.kind === 'Secret') {
    checkStrings(['stringData'], object.stringData);
    checkStrings(['data'], object.data, (text) => !isBase64(text) && 'is not base64: encode it, or use stringData');
  }
  return problems;
}

function isUnsafeInUrl(name: string): boolean {
  return name === '.' || name === '..' || /[/%\p{Cc}\p{Surrogate}]/u.test(name);
}

function isBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, '');
  return joined.length % 4 === 0 && BASE64.test(joined);
}
