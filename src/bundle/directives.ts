import { distance } from 'fastest-levenshtein';
import { MODES, TIERS, type Directives, type Manifest, type Tier } from '../model/bundle.ts';
import { traitsOf } from '../model/kinds.ts';
import {
  AFTER,
  BASE,
  CONFLICTS,
  IGNORE,
  isMerge,
  MERGE,
  MODE,
  NAMESPACE_SELECTOR,
  OPTIONAL,
  parseBool,
  parseSwitch,
  PREFIX,
  PRUNE,
  READY,
  RECREATE,
  SWITCH,
  TIER,
} from '../model/names.ts';
import { groupKindOf, type Kind } from '../model/object.ts';
import { parseSelector } from '../model/selector.ts';
import { parsePointer, splitPointers } from '../util/pointer.ts';
import { nearestTo, quote, suggest } from '../util/text.ts';
import { hookOf } from '../model/hooks.ts';
import { Problem } from './problem.ts';

const KNOWN = [TIER, MODE, IGNORE, PRUNE, RECREATE, SWITCH, NAMESPACE_SELECTOR, OPTIONAL, AFTER, READY];
// As the API server checks a condition's type.
const CONDITION_TYPE = /^([a-z\d][-a-z\d.]*\/)?[a-z\d]([-\w.]*[a-z\d])?$/i;

/** `after` can be read only once all the objects are known. */
type AllDirections = Omit<Directives, 'after' | 'namespaceId'> &
  Pick<Manifest, 'recreate' | 'createdAsOperators' | 'shipsMerge' | 'ready'>;

/** Reads a manifest's `kube-ensure.io/` annotations, adding what is wrong with them to `problems`. */
export function readDirectives(
  kind: Kind,
  annotations: Record<string, string>,
  inheritedTier: Tier,
  problems: Problem[],
  mergesByDefault = false,
): AllDirections {
  const complain = (key: string, message: string): undefined => {
    problems.push(new Problem(message, ['metadata', 'annotations', key]));
  };
  const choice = <T extends string>(key: string, choices: readonly T[]): T | undefined => {
    const text = annotations[key];
    if (text === undefined || choices.includes(text as T)) return text as T | undefined;
    return complain(key, `${key} cannot be ${quote(text)}: ${suggest(text, choices)}`);
  };
  const flag = (key: string): boolean | undefined => {
    const text = annotations[key];
    if (text === undefined) return undefined;
    return parseBool(text) ?? complain(key, `${key} cannot be ${quote(text)}: use "true" or "false"`);
  };

  for (const key of Object.keys(annotations).filter(isMisspelt)) {
    const name = key.slice(key.indexOf('/') + 1);
    const names = KNOWN.map((known) => known.slice(PREFIX.length));
    const nearest = nearestTo(name, names) ?? names.find((known) => known.startsWith(name));
    const wayOut = nearest ? `did you mean ${PREFIX}${nearest}?` : `use one of ${KNOWN.join(', ')}`;
    complain(key, `${quote(key)} is not an annotation of kube-ensure: ${wayOut}`);
  }

  const { exact, holdsData } = traitsOf(kind);
  const tier = choice(TIER, TIERS) ?? inheritedTier;
  const isExact = exact === 'always' || (exact === 'if-mandatory' && tier === 'mandatory');
  const mode = choice(MODE, MODES) ?? (isExact ? 'exact' : 'default');
  const ignore = splitPointers(annotations[IGNORE]);
  for (const pointer of ignore.filter((text) => !parsePointer(text))) {
    complain(
      IGNORE,
      `${IGNORE}: ${quote(pointer)} is not a JSON Pointer: write it like /spec/replicas, with ~1 for a / in a key`,
    );
  }
  const text = annotations[SWITCH];
  if (text !== undefined && parseSwitch(text) === undefined)
    complain(SWITCH, `${SWITCH} cannot be ${quote(text)}: use "true", "false" or "${MERGE}"`);
  const createdAsOperators = parseBool(text) === false;
  const hasSwitch = tier !== 'mandatory' && mode !== 'patch';
  if (!hasSwitch && (createdAsOperators || isMerge(text))) {
    const subject = mode === 'patch' ? 'a patch' : 'a mandatory object';
    complain(
      SWITCH,
      `${subject} cannot be created ${createdAsOperators ? "as the operator's" : `with ${MERGE}`}: remove ${SWITCH}`,
    );
  }
  const shipsMerge = hasSwitch && (text === undefined ? mergesByDefault : isMerge(text));
  // A Job's template is immutable, and Helm and Argo CD too replace a hook on an upgrade.
  const isHookJob = groupKindOf(kind) === 'Job.batch' && hookOf({ metadata: { annotations } }) !== undefined;
  const recreate = (flag(RECREATE) ?? isHookJob) && !holdsData && mode !== 'patch';

  const namespaceSelector = annotations[NAMESPACE_SELECTOR]?.trim();
  const requirements = namespaceSelector === undefined ? [] : parseSelector(namespaceSelector);
  if (typeof requirements === 'string') complain(NAMESPACE_SELECTOR, `${NAMESPACE_SELECTOR}: ${requirements}`);
  const ready = annotations[READY]?.trim();
  if (ready !== undefined && (!CONDITION_TYPE.test(ready) || parseBool(ready) !== undefined))
    complain(READY, `${READY} cannot be ${quote(ready)}: name the type of one condition, like Available`);
  return {
    tier,
    mode,
    ignore,
    prune: flag(PRUNE),
    recreate,
    createdAsOperators,
    shipsMerge,
    ...(namespaceSelector !== undefined && { namespaceSelector }),
    ...(flag(OPTIONAL) && { isOptional: true }),
    ...(ready !== undefined && { ready }),
  };
}

/** Undefined if there are none. */
export function directivesIn(annotations: Record<string, string>): Record<string, string> | undefined {
  const present = KNOWN.filter((key) => annotations[key] !== undefined);
  return present.length > 0 ? Object.fromEntries(present.map((key) => [key, annotations[key]!])) : undefined;
}

function isMisspelt(key: string): boolean {
  // The last two come along in a dump of a merged object.
  if (KNOWN.includes(key) || key === CONFLICTS || key.startsWith(BASE)) return false;
  const domain = key.slice(0, key.indexOf('/') + 1).toLowerCase();
  return domain.replace(/[^a-z]/g, '').replace(/io$/, '') === 'kubeensure' || (domain.length > 11 && isNearPrefix(key));
}

/** A slip in the domain counts only before one of our own names, since other projects have similar domains. */
function isNearPrefix(key: string): boolean {
  const [domain = '', name] = key.split('/');
  return KNOWN.includes(PREFIX + name) && distance(`${domain}/`, PREFIX) <= 2;
}
