import type { JsonObject, Path } from '../../util/json.ts';
import type { Schema } from '../fields/schema.ts';
import { mergeTrivially, mergeWhole, type Kind, type Merged, type Place, type Sides } from './kind.ts';
import { mergeEnv } from './kinds/env.ts';
import { mergeFile } from './kinds/file.ts';
import { mergeCommandLine, mergeFlags } from './kinds/flags.ts';
import { mergeImage } from './kinds/image.ts';
import { mergeList } from './kinds/list.ts';
import { mergeMap } from './kinds/map.ts';
import { followRenames } from './kinds/renames.ts';
import { mergeRules } from './kinds/rules.ts';
import { mergeUnion } from './kinds/union.ts';
import { withMirrors } from './mirrors.ts';

/** The three-way merge. Each value that both sides changed goes to the first kind that knows it. */
const KINDS: Kind[] = [
  ...[followRenames, mergeCommandLine, mergeUnion, mergeMap],
  ...[mergeRules, mergeEnv, mergeFlags, mergeList],
  ...[mergeImage, mergeFile],
];

export interface MergeOptions {
  take?: Place['take'];
  /** Of the values in their object, if they are only a part of it. */
  path?: Path;
  /** These are tried before the usual ones. */
  kinds?: readonly Kind[];
}

export function mergeValues(sides: Sides, schema: Schema, { take, path = [], kinds = [] }: MergeOptions = {}): Merged {
  const all = [...kinds, ...KINDS];
  const merge: Place['merge'] = (values, place) => {
    let merged = mergeTrivially(values);
    for (const kind of all) merged ??= kind(values, place);
    return merged ?? mergeWhole(values, place);
  };
  return merge(sides, { path, schema, merge, take: take ?? (() => undefined) });
}

/** Merges a release with an operator's edits. What is new in the release gets the operator's mirrors. */
export function mergeRelease(
  sides: Sides<JsonObject>,
  schema: Schema,
  options?: MergeOptions,
): Merged & { value: JsonObject } {
  const { value, conflicts } = mergeValues(withMirrors(sides, schema), schema, options);
  return { value: (value ?? {}) as JsonObject, conflicts };
}
