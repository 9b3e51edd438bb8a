import { isCustom } from '../../model/kinds.ts';
import type { KubeObject } from '../../model/object.ts';
import { textAt, valueAt, type JsonObject } from '../../util/json.ts';
import { fieldPathOf, reaches, type FieldPath, type FieldSet } from './field-set.ts';
import { mergeInto } from './shapes.ts';

/** The server keeps the deprecated `serviceAccount` and `serviceAccountName` alike, and no manager holds the copy. */

const FIELDS = ['serviceAccount', 'serviceAccountName'];
const POD_SPECS = [
  ['spec', 'template', 'spec'],
  ['spec', 'jobTemplate', 'spec', 'template', 'spec'],
  ['template', 'spec'],
];
const POD_SPEC_FIELDS = POD_SPECS.map((path) => fieldPathOf(...path));

const hasPodSpec = (object: KubeObject): boolean =>
  POD_SPECS.some((path) => valueAt(object, path)) && !isCustom(object);

/** The server goes by `serviceAccountName`, so a change of the alias alone would do nothing. */
export function withServiceAccountName(declared: KubeObject, live: KubeObject): KubeObject {
  if (!hasPodSpec(declared)) return declared;
  for (const path of POD_SPECS) {
    const alias = textAt(declared, [...path, 'serviceAccount']);
    if (!alias) continue;
    const [wanted, actual] = [declared, live].map((object) => textAt(object, [...path, 'serviceAccountName']));
    if (wanted !== undefined || actual === undefined || actual === alias) continue;
    const patch = path.reduceRight<JsonObject>((inner, key) => ({ [key]: inner }), { serviceAccountName: alias });
    return mergeInto(declared, patch) as KubeObject;
  }
  return declared;
}

/** Both fields, if the manifest has dropped the one that it had: the copy would bring it back. */
export function droppedServiceAccount(declared: KubeObject, ours: FieldSet | undefined): FieldPath[] {
  if (isCustom(declared) || !POD_SPEC_FIELDS.some((steps) => reaches(ours, steps))) return [];
  const path = POD_SPECS.find((spec) => FIELDS.some((field) => reaches(ours, fieldPathOf(...spec, field))));
  if (!path || FIELDS.some((field) => textAt(declared, [...path, field]))) return [];
  return FIELDS.map((field) => fieldPathOf(...path, field));
}
