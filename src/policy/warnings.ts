import type { Manifest } from '../model/bundle.ts';
import { IGNORE, isMerge, MERGE, parseBool, parseSwitch, SWITCH } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { parsePointer, splitPointers } from '../util/pointer.ts';
import { quote } from '../util/text.ts';
import { isBuiltIn } from './apf.ts';
import { ignoredTokens } from './fields/ignore.ts';
import { hasOptedOut } from './prune/protection.ts';
import { expand } from './fields/shapes.ts';

interface AnnotationWarning {
  message: string;
  /** True if the annotation stays on the object, and false if our next write corrects it. */
  isLasting: boolean;
}

/** Warns of annotations on a live object that do not do what the operator is likely to expect. */
export function annotationWarnings(manifest: Manifest, live: KubeObject): AnnotationWarning[] {
  if (manifest.tier === 'suggested') return warningsForSuggested(manifest, live);
  // The annotations of a patched object may be meant for the bundle that owns it.
  return manifest.mode === 'patch' ? [] : warningsForMandatory(live);
}

function warningsForMandatory(live: KubeObject): AnnotationWarning[] {
  const { [SWITCH]: text, [IGNORE]: ignore } = live.metadata.annotations ?? {};
  const wayOut = 'has no effect on a mandatory object: change the bundle, or make the object suggested there';
  const isOff = text === undefined ? isBuiltIn(live) && hasOptedOut(live) : parseBool(text) !== true;
  const warnings: AnnotationWarning[] = [];
  if (isOff) {
    const what = isMerge(text) ? `${SWITCH}=${MERGE}` : `an opt-out with ${SWITCH}`;
    warnings.push({ message: `${what} ${wayOut}`, isLasting: false });
  }
  if (splitPointers(ignore).length > 0) warnings.push({ message: `${IGNORE} ${wayOut}`, isLasting: true });
  return warnings;
}

function warningsForSuggested(manifest: Manifest, live: KubeObject): AnnotationWarning[] {
  const { [SWITCH]: text, [IGNORE]: ignore } = live.metadata.annotations ?? {};
  const warnings: AnnotationWarning[] = [];
  if (text !== undefined && parseSwitch(text) === undefined) {
    const message = `${quote(text)} is not a value of ${SWITCH}: write ${SWITCH}=false to keep your edits, merge to take new releases too, or true to follow the bundle`;
    warnings.push({ message, isLasting: manifest.mode === 'patch' });
  }
  for (const pointer of splitPointers(ignore).filter((candidate) => parsePointer(candidate))) {
    const all = ignoredTokens({ tier: 'mandatory', mode: manifest.mode, ignore: [pointer] }, live);
    if (all.some((tokens) => [live, manifest.body].some((object) => expand(object, tokens).length > 0))) continue;
    const wayOut =
      'write the path as `kubectl get -o json` shows it, with an index or * for a list item and ~1 for a / in a key';
    warnings.push({ message: `${quote(pointer)} in ${IGNORE} matches no field: ${wayOut}`, isLasting: true });
  }
  return warnings;
}
