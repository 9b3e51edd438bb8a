import { fingerprint } from '../util/json.ts';

/** The names that stand on objects in users' clusters. They can never change. */

export const PREFIX = 'kube-ensure.io/';
export const TIER = `${PREFIX}tier`;
export const MODE = `${PREFIX}mode`;
export const IGNORE = `${PREFIX}ignore`;
export const PRUNE = `${PREFIX}prune`;
export const RECREATE = `${PREFIX}recreate`;
export const NAMESPACE_SELECTOR = `${PREFIX}namespace-selector`;
export const OPTIONAL = `${PREFIX}optional`;
export const AFTER = `${PREFIX}after`;
export const READY = `${PREFIX}ready`;
export const SWITCH = `${PREFIX}autoupdate-spec`;
/**
 * The fingerprint of the manifest that an object last followed, under `merge` or `after`; and the pointers in conflict.
 */
export const BASE = `${PREFIX}base`;
export const CONFLICTS = `${PREFIX}conflicts`;
/** On an orphan under `merge` or `false`: its base manifest, gzipped. */
export const BASE_MANIFEST = `${BASE}-manifest`;
/** On a Namespace that `rbac` or `install` made only so that other objects have a place. The value is the bundle's name. */
export const PLACEHOLDER = `${PREFIX}placeholder`;
export const APF_SWITCH = 'apf.kubernetes.io/autoupdate-spec';

// Bookkeeping that comes along in a dump. Declaring it would start a fight with whoever keeps it.
export const BOOKKEEPING = new Set([
  APF_SWITCH,
  'kubectl.kubernetes.io/last-applied-configuration',
  'deployment.kubernetes.io/revision',
  'deprecated.daemonset.template.generation',
]);

export const DEFAULT_STATE_NAMESPACE = 'kube-ensure';

export const LABEL_PREFIX = 'bundle.kube-ensure.io/';
export const MANAGER_PREFIX = 'kube-ensure/';

/** On a bundle's inventory and Leases, with the bundle's name as the value. */
export const STATE_LABEL = `${PREFIX}bundle`;

/** On a pod that kube-ensure was injected into, with the bundle's name as the value. */
export const INJECTED_LABEL = `${PREFIX}injected`;
/** On a release's Secrets and RBAC, and on such a pod. */
export const REVISION_LABEL = `${PREFIX}revision`;

/** On the stored manifests of a revision that has templates. */
export const TEMPLATES_LABEL = `${PREFIX}templates`;

export const labelOf = (bundleName: string): string => LABEL_PREFIX + bundleName;
export const managerOf = (bundleName: string): string => MANAGER_PREFIX + bundleName;
export const inventoryNameOf = (bundleName: string): string => `kube-ensure-${bundleName}`;
export const historyNameOf = (bundleName: string): string => `${inventoryNameOf(bundleName)}.history`;
/** The Secret that keeps the values that were replaced in other Secrets. */
export const replacedValuesNameOf = (bundleName: string): string => `${inventoryNameOf(bundleName)}.replaced`;

/** The state namespace that `install` gives a new bundle. */
export function ownStateNamespaceOf(bundleName: string): string {
  const name = inventoryNameOf(bundleName);
  return name.length <= 63 ? name : `${name.slice(0, 54)}-${fingerprint(bundleName).slice(0, 8)}`;
}

/** Whether every command finds it with no `--state-namespace`. */
export const hasUsualStateNamespace = ({ name, stateNamespace }: { name: string; stateNamespace: string }): boolean =>
  stateNamespace === DEFAULT_STATE_NAMESPACE || stateNamespace === ownStateNamespaceOf(name);

export function isDnsLabel(text: string): boolean {
  return /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text);
}

/** As Go's strconv.ParseBool; undefined for anything that it refuses. */
export function parseBool(text: string | undefined): boolean | undefined {
  if (text === undefined) return undefined;
  if (['1', 't', 'T', 'true', 'True', 'TRUE'].includes(text)) return true;
  if (['0', 'f', 'F', 'false', 'False', 'FALSE'].includes(text)) return false;
  return undefined;
}

/** The switch's third value. */
export const MERGE = 'merge';

export const isMerge = (text: string | undefined): boolean => text === MERGE || text === 'Merge' || text === 'MERGE';

/** Whether the switch lets new releases in; undefined if it is invalid. */
export const parseSwitch = (text: string | undefined): boolean | undefined => isMerge(text) || parseBool(text);

/** kube-apiserver makes these itself, a moment after it starts to answer. */
export const SYSTEM_NAMESPACES = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];
