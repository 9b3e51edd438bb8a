import type { Manifest } from '../model/bundle.ts';
import { isEqual, textAt, valueAt, without, type Json, type JsonObject, type Path } from '../util/json.ts';
import { isCustom } from '../model/kinds.ts';
import type { KubeObject } from '../model/object.ts';
import { isMark } from './content.ts';
import { fieldPathOf, locate, reaches } from './field-set.ts';
import { ignoredTokens, overlay } from './ignore.ts';
import type { Ownership } from './ownership.ts';
import { mergeInto } from './shapes.ts';

export interface Desired {
  /** The content that the object should have: the manifest's, with the live values wherever they are left alone. */
  content: KubeObject;
  /** Parts of that content that others manage and we do not. They stay without being sent, and so stay theirs. */
  unsent: Path[];
}

export function desiredOf(manifest: Manifest, live: KubeObject, { ours, claims }: Ownership): Desired {
  const ignored = ignoredTokens(manifest, live);
  const overlaid = ignored.reduce<Json | undefined>((body, tokens) => overlay(body, live, tokens), manifest.body);
  const declared = ignored.length > 0 ? withOurMetadata(overlaid as KubeObject, manifest.body, ours) : manifest.body;
  const content = withServiceAccountName(declared, live);

  // Aggregated rules prevail only for as long as the role stays aggregated.
  const aggregation = claims.filter(({ path }) => path[0] === 'aggregationRule');
  const staysAggregated =
    content.aggregationRule !== undefined || aggregation.some(({ standing }) => standing !== 'removable');
  const yielded = claims
    .filter(({ standing, steps }) => standing === 'prevailing' && !reaches(ours, steps))
    .filter(({ path }) => path[0] !== 'rules' || staysAggregated)
    .flatMap(({ steps, path }) => {
      const declaredAt = locate(content, steps);
      return declaredAt && !isEqual(valueAt(content, declaredAt), valueAt(live, path)) ? [declaredAt] : [];
    });
  const managedByOthers = ignored.filter((tokens) => {
    const steps = fieldPathOf(...tokens);
    return !reaches(ours, steps) && claims.some(({ entry }) => reaches(entry.fieldsV1, steps));
  });
  return { content: without(content, yielded), unsent: managedByOthers };
}

const POD_SPECS = [
  ['spec', 'template', 'spec'],
  ['spec', 'jobTemplate', 'spec', 'template', 'spec'],
  ['template', 'spec'],
];

/** The server copies the deprecated `serviceAccount` to `serviceAccountName`, and from then on goes by the copy. */
function withServiceAccountName(declared: KubeObject, live: KubeObject): KubeObject {
  for (const path of POD_SPECS) {
    const alias = textAt(declared, [...path, 'serviceAccount']);
    const [wanted, actual] = [declared, live].map((object) => textAt(object, [...path, 'serviceAccountName']));
    if (!alias || wanted !== undefined || actual === undefined || actual === alias || isCustom(declared)) continue;
    const patch = path.reduceRight<JsonObject>((inner, key) => ({ [key]: inner }), { serviceAccountName: alias });
    return mergeInto(declared, patch) as KubeObject;
  }
  return declared;
}

/** Ignoring all labels must not make other people's labels ours. */
function withOurMetadata(overlaid: KubeObject, declared: KubeObject, ours: Ownership['ours']): KubeObject {
  const foreign = (['labels', 'annotations'] as const).flatMap((field) =>
    Object.keys(overlaid.metadata[field] ?? {})
      .filter((key) => declared.metadata[field]?.[key] === undefined)
      .filter((key) => isMark(key) || !reaches(ours, fieldPathOf('metadata', field, key)))
      .map((key) => ['metadata', field, key]),
  );
  return without(overlaid, foreign);
}
