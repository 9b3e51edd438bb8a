import type { Tier } from '../model/bundle.ts';
import { AFTER, NAMESPACE_SELECTOR } from '../model/names.ts';
import type { Kind, KubeObject } from '../model/object.ts';
import { isObject, textAt, valueAt, type JsonObject, type Path } from '../util/json.ts';
import { checkObject } from './check.ts';
import { readDirectives } from './directives.ts';
import type { Problem } from './problem.ts';

/** A checked object that waits for the settings and the Overlays, which may come in a later file. */
export interface Draft {
  written: KubeObject;
  folderTier: Tier | undefined;
  /** `file:line` of the object, and then of what has changed it. */
  sources: string[];
  /** `file:line` of those annotations that can be checked only later. */
  places?: Record<string, string>;
  /** Its directives have been complained about already. */
  isFaulty: boolean;
}

export const kindOf = (object: JsonObject): Kind => ({
  apiVersion: textAt(object, ['apiVersion']) ?? '',
  kind: textAt(object, ['kind']) ?? '',
});

export function checkDirectives(object: JsonObject, folderTier: Tier | undefined): Problem[] {
  const annotations = valueAt(object, ['metadata', 'annotations']);
  if (!isObject(annotations)) return [];
  const texts = Object.entries(annotations).filter((entry): entry is [string, string] => typeof entry[1] === 'string');
  const faults: Problem[] = [];
  readDirectives(kindOf(object), Object.fromEntries(texts), folderTier ?? 'suggested', faults);
  return faults;
}

export const checkDraft = (object: JsonObject, folderTier: Tier | undefined): Problem[] => [
  ...checkObject(object),
  ...checkDirectives(object, folderTier),
];

export function placesOf(object: JsonObject, placeOf: (at: Path) => string): Draft['places'] {
  const paths = [AFTER, NAMESPACE_SELECTOR].map((key) => ['metadata', 'annotations', key]);
  const present = paths.filter((path) => valueAt(object, path) !== undefined);
  return present.length > 0 ? Object.fromEntries(present.map((path) => [path[2]!, placeOf(path)])) : undefined;
}
