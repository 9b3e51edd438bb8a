import { fullRepository, namesRegistry, parseImage, type Mirrors } from '../../model/image.ts';
import { isObject, type Json, type JsonObject, type Path, type Value } from '../../util/json.ts';
import { quote, suggest } from '../../util/text.ts';
import { Problem } from '../problem.ts';
import type { Found } from '../read.ts';
import { API_VERSION, isOurGroup } from '../settings.ts';

export interface Overlay {
  entries: OverlayEntry[];
  mirrors: Mirrors;
  placeOf: Found['placeOf'];
}

export interface OverlayEntry {
  target: string;
  /** Absent if the target is dropped. */
  set?: JsonObject;
  was?: JsonObject;
  /** `file:line` of the entry, or of a value in it. */
  placeOf(at?: Path): string;
}

type Complain = (message: string, ...at: Path) => void;

const FIELDS = ['apiVersion', 'kind', 'metadata', 'images', 'objects'];
const ENTRY_FIELDS = ['target', 'set', 'was', 'drop'];

/** Also one with a slip in its apiVersion or kind, so that it gets the right error. */
export function isOverlay(object: JsonObject): boolean {
  const hasContent = object.objects !== undefined || object.images !== undefined;
  return object.kind === 'Overlay' ? isOurGroup(object) || hasContent : isOurGroup(object) && hasContent;
}

export function readOverlay(found: Found, problems: Problem[]): Overlay {
  const { object } = found;
  const complain: Complain = (message, ...at) => void problems.push(new Problem(message, at));
  checkKeys(object, FIELDS, complain);
  if (object.apiVersion !== API_VERSION) complain(`apiVersion must be ${API_VERSION}`, 'apiVersion');
  if (object.kind !== 'Overlay') complain('kind must be Overlay, as it has objects or images', 'kind');
  const objects = object.objects ?? [];
  if (!Array.isArray(objects)) complain('objects must be a list: put a dash before each target', 'objects');
  const entries = (Array.isArray(objects) ? objects : []).flatMap((written, index) => {
    const entry = readEntry(written, (message, ...at) => complain(message, 'objects', index, ...at));
    return entry ? [{ ...entry, placeOf: (at: Path = []) => found.placeOf(['objects', index, ...at]) }] : [];
  });
  const mirrors = readImages(object.images, (message, ...at) => complain(message, 'images', ...at));
  return { entries, mirrors, placeOf: (at) => found.placeOf(at) };
}

function checkKeys(map: JsonObject, known: string[], complain: Complain): boolean {
  const strays = Object.keys(map).filter((key) => !known.includes(key));
  for (const key of strays) complain(`${quote(key)} is not a field: ${suggest(key, known)}`, key);
  return strays.length === 0;
}

function readEntry(written: Json, complain: Complain): Omit<OverlayEntry, 'placeOf'> | void {
  if (!isObject(written)) return complain('an entry must be a map, with a target and either set or drop');
  if (!checkKeys(written, ENTRY_FIELDS, complain)) return;
  const { target, set, was, drop = false } = written;
  if (typeof target !== 'string' || target.trim() === '')
    return complain('an entry needs one target: write it like Deployment/web, or as a kind alone', 'target');
  if (typeof drop !== 'boolean') return complain('drop is not a boolean: use true, without quotes', 'drop');
  if (drop && (set !== undefined || was !== undefined))
    return complain('an entry with drop can have neither set nor was', 'drop');
  if (drop) return { target: target.trim() };
  if (!isObject(set)) return complain('an entry needs drop: true, or set with a map of fields under it', 'set');
  if (was !== undefined && !isObject(was)) return complain('was must be a map of fields: write {} for none', 'was');
  return { target: target.trim(), set, was };
}

function readImages(images: Value, complain: Complain): Mirrors {
  const mirrors = new Map<string, string>();
  if (images !== undefined && images !== null && !isObject(images))
    complain('images must be a map, like registry.k8s.io: mirror.example/k8s');
  for (const [written, value] of Object.entries(isObject(images) ? images : {})) {
    const [from, to] = [written, value].map((text) =>
      typeof text === 'string' ? text.trim().replace(/\/+$/, '') : '',
    );
    const stray = [from!, to!].find((prefix) => parseImage(`${prefix}/image`)?.repository !== `${prefix}/image`);
    if (stray !== undefined) {
      const fault = stray === '' ? `${quote(written)} has no mirror` : `${quote(stray)} is no registry or repository`;
      complain(`images: ${fault}: write it like mirror.example/k8s, with no scheme, tag or *`, written);
    } else for (const prefix of prefixesOf(from!)) mirrors.set(prefix, to!);
  }
  return mirrors;
}

/** On Docker Hub, one word is an organisation or an official image. */
function prefixesOf(written: string): string[] {
  const asFolder = fullRepository(`${written}/a/b`).slice(0, -'/a/b'.length);
  const isRegistry = !written.includes('/') && namesRegistry(`${written}/`);
  return isRegistry ? [asFolder] : [asFolder, fullRepository(written)];
}
