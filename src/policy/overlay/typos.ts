import { distance } from 'fastest-levenshtein';
import { isCustom } from '../../model/kinds.ts';
import { isCrd, type KubeObject } from '../../model/object.ts';
import { podSpecPathOf } from '../../model/pod-spec.ts';
import { childOf, isObject, valueAt, type Json, type JsonObject, type Path, type Value } from '../../util/json.ts';
import { quote, suggest } from '../../util/text.ts';
import { OverlayFault } from './fault.ts';
import { indexOfCounterpart } from './keys.ts';

/** Only a server knows every field. These mistakes show without one. */

const METADATA = ['name', 'namespace', 'labels', 'annotations', 'finalizers', 'ownerReferences', 'creationTimestamp'];
const TOP_LEVEL = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
const CONTAINERS = ['containers', 'initContainers'];
const OF_POD = [
  ...CONTAINERS,
  ...'affinity tolerations nodeSelector volumes imagePullSecrets priorityClassName serviceAccountName'.split(' '),
  ...'securityContext topologySpreadConstraints hostNetwork hostAliases dnsConfig dnsPolicy'.split(' '),
];
const OF_CONTAINER = [
  ...'image imagePullPolicy command args env envFrom ports resources volumeMounts securityContext'.split(' '),
  ...'livenessProbe readinessProbe startupProbe lifecycle'.split(' '),
];
const OF_SPEC = ['replicas', 'strategy', 'updateStrategy', 'template', 'selector'];
const OF_RULE = ['apiGroups', 'resources', 'resourceNames', 'nonResourceURLs', 'verbs'];
/** Their keys are anybody's to choose. */
const FREE_MAPS =
  /^(labels|annotations|(string|binary)?data|(node)?selector|matchLabels|hard|capacity|default(Request)?|m(in|ax)|\w*(parameters|attributes|options)|limits|requests)$/i;
/** Both the one and the many are fields. */
const HAS_PLURAL = /(IP|CIDR)s?$/;

/** Throws at the first field of `set` that the manifest lacks, and cannot have been meant. What `was` has is no slip. */
export function checkFields(manifest: KubeObject, set: JsonObject, was: JsonObject = {}): void {
  for (const key of Object.keys(isObject(set.metadata) ? set.metadata : {})) {
    if (!METADATA.includes(key) && manifest.metadata[key] === undefined)
      throw new OverlayFault(`${quote(key)} is not a field of metadata: ${suggest(key, METADATA)}`, ['metadata', key]);
  }
  if (isCustom(manifest) || isCrd(manifest)) return;
  const podPath = podSpecPathOf(manifest);
  const pod = podPath && valueAt(manifest, podPath);

  function visit(own: Value, given: Value, old: Value, path: Path): void {
    const isContainer = path.length === (podPath?.length ?? NaN) + 2 && CONTAINERS.includes(path.at(-2) as string);
    if (isContainer && (own ?? old) === undefined && childOf(given, 'image') === undefined) {
      const names = (childOf(pod, path.at(-2)!) ?? []) as JsonObject[];
      const known = names.length > 0 ? `name one of ${names.map(({ name }) => name as string).join(', ')}, or ` : '';
      throw new OverlayFault(`the manifest has no such container: ${known}give the new one an image`, path);
    }
    if (Array.isArray(given)) {
      const counterpart = (list: Value, item: Json): Value =>
        Array.isArray(list) ? list[indexOfCounterpart(list, item, path.at(-1))] : undefined;
      for (const [at, item] of given.entries())
        if (isObject(item)) visit(counterpart(own, item), item, counterpart(old, item), [...path, at]);
    }
    if (path.at(-2) === 'env' && ['number', 'boolean'].includes(typeof childOf(given, 'value')))
      throw new OverlayFault('a variable is not a string: quote it', [...path, 'value']);
    const isRule = manifest.kind.endsWith('Role') && path.length === 2 && path[0] === 'rules';
    if (isRule) own ??= {};
    if (!isObject(given) || !isObject(own) || FREE_MAPS.test(String(path.at(-1)))) return;
    const usual = usualFieldsOf(own, isContainer, isRule);
    for (const [key, child] of Object.entries(given)) {
      const isNew = [own, old].every((side) => childOf(side, key) === undefined);
      const wayOut = isNew && !usual.includes(key) && correct(key, own, usual, path);
      if (wayOut) throw new OverlayFault(`${quote(key)} is not a field here: ${wayOut}`, [...path, key]);
      visit(childOf(own, key), child, childOf(old, key), [...path, key]);
    }
  }

  function usualFieldsOf(own: JsonObject, isContainer: boolean, isRule: boolean): string[] {
    if (isContainer || isRule) return isRule ? OF_RULE : OF_CONTAINER;
    return own === pod ? OF_POD : pod && own === manifest.spec ? OF_SPEC : [];
  }

  function correct(key: string, own: JsonObject, usual: string[], path: Path): string | undefined {
    const meant = [...Object.keys(own), ...usual].find((field) => isSlipFor(key, field));
    if (meant) return `did you mean ${meant}?`;
    if (podPath && path.length < podPath.length && OF_POD.includes(key)) return `it belongs in ${podPath.join('.')}`;
    if (own === pod && OF_CONTAINER.includes(key) && key !== 'resources') return 'it belongs in a container';
    return path.length === 0 && own.spec && !TOP_LEVEL.includes(key) ? 'it belongs in spec, or in metadata' : undefined;
  }

  visit(manifest, set, was, []);
}

/** One letter is wrong, missing or extra, or two have changed places. */
function isSlipFor(typed: string, field: string): boolean {
  if (HAS_PLURAL.test(typed) || HAS_PLURAL.test(field)) return false;
  const [one, other] = [typed.toLowerCase(), field.toLowerCase()];
  const isShuffled = (): boolean => [...one].sort().join('') === [...other].sort().join('');
  return distance(one, other) <= 1 || (distance(one, other) === 2 && isShuffled());
}
