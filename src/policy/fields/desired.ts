import type { Entry, Manifest, Prevailing } from '../../model/bundle.ts';
import { IGNORE } from '../../model/names.ts';
import type { KubeObject } from '../../model/object.ts';
import {
  isEmpty,
  isEqual,
  isObject,
  objectsAt,
  textAt,
  valueAt,
  without,
  type Json,
  type Path,
} from '../../util/json.ts';
import { formatPointer } from '../../util/pointer.ts';
import { isMark } from './content.ts';
import { fieldPathOf, locate, reaches, type FieldPath } from './field-set.ts';
import { ignoredTokens, withIgnored } from './ignore.ts';
import { ADDED_SELECTOR_KEY, NAMESPACE_SELECTOR, partyOf } from './managers.ts';
import { mutatedFields } from './mutation.ts';
import { REPLICAS, type Claim, type Ownership } from './ownership.ts';
import { describeAutoscaler, replicasUnlessAutoscaled } from './replicas.ts';
import { droppedServiceAccount, withServiceAccountName } from './service-account-alias.ts';
import { isWithin, mergeInto } from './shapes.ts';
import { INSTALL_HOOK, VOLUME_EXPANSION } from '../../model/outcome.ts';
import { readinessOf } from '../readiness.ts';
import { isInstallHook } from '../runs-once.ts';
import { savedAndDue, stillReplaced, withReplacedValues } from './replaced.ts';
import { withOthersItems } from './sets.ts';
import { grownSizes } from './volume-size.ts';
import type { Observed } from './observed.ts';

export interface Desired {
  /** The content that the object should have: the manifest's, with the live values wherever they are left alone. */
  content: KubeObject;
  /** Parts of that content that others manage and we do not. They stay without being sent, and so stay theirs. */
  unsent: Path[];
  /** Fields that must go, whoever manages them. */
  unwanted: FieldPath[];
  /** The declared fields that keep another value on purpose. */
  prevailing: Prevailing[];
  /** What the inventory must remember, once the object has that content. */
  record: Pick<Entry, 'sets' | 'replaced'>;
}

export function desiredOf(manifest: Manifest, observed: Observed): Desired {
  const { live, ownership, autoscaler = 'unknown' } = observed;
  const { ours, claims } = ownership;
  const hasRun = isInstallHook(manifest.body) && readinessOf(live).state !== 'failed';
  const kept = [
    ...ignoredTokens(manifest, live).map((tokens) => ({ tokens, party: IGNORE })),
    ...grownSizes(manifest.body, live).map((tokens) => ({ tokens, party: VOLUME_EXPANSION })),
    ...(hasRun ? [{ tokens: ['spec'], party: INSTALL_HOOK }] : []),
  ];
  const ignored = kept.map(({ tokens }) => tokens);
  const overlaid = withIgnored(manifest.body, live, ignored);
  const declared = ignored.length > 0 ? withOurMetadata(overlaid, manifest.body, ours) : manifest.body;
  const shared = withWhatIsOthers(withServiceAccountName(declared, live), observed);
  let { content } = shared;
  let yielded = yieldedFields(content, live, ownership);

  const replicas = autoscaler === 'unknown' ? undefined : replicasUnlessAutoscaled(manifest, live, ownership);
  if (replicas !== undefined) {
    yielded = yielded.filter(({ path }) => !isWithin(path, REPLICAS));
    if (typeof autoscaler !== 'object') content = mergeInto(content, { spec: { replicas } }) as KubeObject;
    else if (valueAt(content, REPLICAS) !== undefined)
      yielded.push({ path: REPLICAS, party: describeAutoscaler(autoscaler) });
  }

  const managedByOthers = ignored.filter((tokens) => {
    const steps = fieldPathOf(...tokens);
    return !reaches(ours, steps) && claims.some(({ entry }) => reaches(entry.fieldsV1, steps));
  });
  const overridden = (declared === manifest.body ? [] : mutatedFields(manifest.body, declared)).map((path) => ({
    path,
    party: kept.find(({ tokens }) => isWithin(path, tokens))?.party ?? IGNORE,
  }));
  return {
    content: without(
      content,
      yielded.map(({ path }) => path),
    ),
    unsent: managedByOthers,
    unwanted: manifest.mode === 'patch' ? [] : droppedServiceAccount(content, ours),
    prevailing: [...yielded, ...overridden].flatMap(({ path, party }) =>
      party ? [{ field: formatPointer(path), party }] : [],
    ),
    record: shared.record,
  };
}

/** Adds others' items to the declared sets, and gives back what a patch has replaced and no longer declares. */
export function withWhatIsOthers(declared: KubeObject, observed: Observed): Pick<Desired, 'content' | 'record'> {
  const { content, sets } = withOthersItems(declared, observed);
  const replaced = stillReplaced(declared, observed);
  // Once a Secret has its value back, there is nothing more to look up.
  const due = savedAndDue(declared, replaced);
  const recorded = replaced.map((one) => (due.includes(one) ? { field: one.field } : one));
  return {
    content: withReplacedValues(content, replaced, observed),
    record: { sets, replaced: recorded.length > 0 ? recorded : undefined },
  };
}

/** The declared fields that are not sent. One has no party if it only asks to be filled in. */
function yieldedFields(
  content: KubeObject,
  live: KubeObject,
  { ours, claims }: Ownership,
): { path: Path; party?: string }[] {
  // Aggregated rules prevail only for as long as the role stays aggregated.
  const staysAggregated =
    content.aggregationRule !== undefined ||
    claims.some(({ path, standing }) => path[0] === 'aggregationRule' && standing !== 'removable');
  return claims.flatMap((claim) => {
    const path = claim.isFilledIn && !reaches(ours, claim.steps) && locate(content, claim.steps);
    if (!path || (path[0] === 'rules' && !staysAggregated)) return [];
    const [declared, actual] = [valueAt(content, path), valueAt(live, claim.path)];
    if (isEqual(declared, actual)) return [];
    if (asksToBeFilledIn(declared, claim)) return [{ path }];
    // Adding to a list item or a map does not make a manager the owner of its value.
    const isValue = !isObject(actual) || isEmpty(valueAt(claim.entry.fieldsV1, claim.steps));
    const prevails =
      claim.standing === 'prevailing' &&
      isValue &&
      (!isWithin(path, NAMESPACE_SELECTOR) || isOnlyExtended(declared, actual));
    return prevails ? [{ path, party: claim.entry.manager ?? 'an unnamed manager' }] : [];
  });
}

function asksToBeFilledIn(declared: Json | undefined, { entry, path }: Claim): boolean {
  const isBlank =
    declared === '' ||
    (Array.isArray(declared) && declared.length === 0) ||
    (declared === 0 && !isWithin(path, REPLICAS));
  return isBlank && partyOf(entry) !== 'person';
}

/** Platforms keep webhooks away from their own namespaces. The rest of the selector is still the bundle's to change. */
function isOnlyExtended(declared: Json | undefined, actual: Json | undefined): boolean {
  const own = (selector: Json | undefined): Json => [
    valueAt(selector, ['matchLabels']) ?? {},
    objectsAt(selector, ['matchExpressions']).filter((term) => !ADDED_SELECTOR_KEY.test(textAt(term, ['key']) ?? '')),
  ];
  const terms = objectsAt(actual, ['matchExpressions']);
  const hasAll = objectsAt(declared, ['matchExpressions']).every((wanted) =>
    terms.some((term) => isEqual(term, wanted)),
  );
  return hasAll && isEqual(own(declared), own(actual));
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
