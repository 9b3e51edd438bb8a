import { isImageField, looksLikeImage, parseImage } from '../../model/image.ts';
import { isCustom } from '../../model/kinds.ts';
import type { Kind } from '../../model/object.ts';
import { podSpecPathOf } from '../../model/pod-spec.ts';
import { isEqual, isObject, textAt, type JsonObject, type Value } from '../../util/json.ts';
import { parseCommandLines } from '../merge/command-line.ts';

/** What a workload runs: its containers, their programs, and the images in any field, flag or variable. */

export const mayRunPods = (kind: Kind): boolean => podSpecPathOf(kind) !== undefined || isCustom(kind);

export const runTheSame = (left: JsonObject, right: JsonObject): boolean => isEqual(runBy(left), runBy(right));

const runBy = ({ spec, template }: JsonObject): string[] => [spec, template].flatMap((it) => find(it, '', '')).sort();

/** `place` names list items, so that their order makes no difference. */
function find(value: Value, field: string, place: string): string[] {
  if (typeof value === 'string') {
    const image = parseImage(value);
    return image && (isImageField(field) || looksLikeImage(image)) ? [`${place} ${value}`] : [];
  }
  if (Array.isArray(value)) {
    if (!value.every((item) => typeof item === 'string')) return value.flatMap((item) => find(item, field, place));
    return parseCommandLines([value])[0]!.flatMap((flag) => find(flag.value, flag.name, `${place}/${flag.name}`));
  }
  if (!isObject(value)) return [];
  const name = textAt(value, ['name']) ?? '';
  const isContainer = field === 'containers' || field === 'initContainers';
  return [
    ...(isContainer ? [`${place}/${name} ${textAt(value, ['command', 0]) ?? ''}`] : []),
    ...Object.entries(value).flatMap(([key, child]) => {
      // A custom resource may give an image in parts.
      if (isImageField(field) && ['registry', 'repository', 'tag', 'digest'].includes(key))
        return `${place}/${key} ${JSON.stringify(child)}`;
      return find(child, key === 'value' ? name : key, `${place}/${name}/${key}`);
    }),
  ];
}
