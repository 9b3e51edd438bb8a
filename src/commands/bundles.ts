import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import { ClusterError } from '../model/errors.ts';
import {
  DEFAULT_STATE_NAMESPACE,
  hasUsualStateNamespace,
  inventoryNameOf,
  isDnsLabel,
  STATE_LABEL,
} from '../model/names.ts';
import type { StateLocation } from '../state/store.ts';
import { compareText, nearestTo } from '../util/text.ts';

/** Which bundles a cluster has. */

const MAX_NAMED = 10;
// A hint is not worth a long wait.
const HINT_MS = 3000;

const isFoundFrom = (stateNamespace: string, bundle: StateLocation): boolean =>
  stateNamespace === DEFAULT_STATE_NAMESPACE
    ? hasUsualStateNamespace(bundle)
    : bundle.stateNamespace === stateNamespace;

/** From metadata alone. Without a namespace, everywhere. */
export async function findBundles(client: Client, namespace: string | undefined): Promise<StateLocation[]> {
  const { items } = await client.list({ resource: CONFIG_MAPS, namespace, labelSelector: STATE_LABEL }, 'metadata');
  return items
    .flatMap(({ metadata }) => {
      const name = metadata.labels?.[STATE_LABEL] ?? '';
      // Shards, stored manifests and the history have the same label, and a longer name.
      const isHead = isDnsLabel(name) && metadata.name === inventoryNameOf(name);
      return isHead ? [{ name, stateNamespace: metadata.namespace! }] : [];
    })
    .sort(
      (left, right) => compareText(left.stateNamespace, right.stateNamespace) || compareText(left.name, right.name),
    );
}

/** Those that every command finds, or else those of one namespace. */
export async function findUsualBundles(client: Client, stateNamespace: string | undefined): Promise<StateLocation[]> {
  const all = stateNamespace === undefined ? await findBundles(client, undefined).catch(tolerate(403)) : undefined;
  return all?.filter(hasUsualStateNamespace) ?? findBundles(client, stateNamespace ?? DEFAULT_STATE_NAMESPACE);
}

/** Those that may be listed: everywhere, else in the state namespace, else none. */
export async function findVisibleBundles(client: Client, stateNamespace: string): Promise<StateLocation[]> {
  for (const namespace of [undefined, stateNamespace]) {
    try {
      return await findBundles(client.with({ timeoutMs: Math.min(client.timeoutMs, HINT_MS) }), namespace);
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
    }
  }
  return [];
}

/** The flags that name each, for someone who is looking in `stateNamespace`. */
export function describeChoices(bundles: readonly StateLocation[], stateNamespace: string): string {
  const flags = bundles.slice(0, MAX_NAMED).map((bundle) => {
    const where = isFoundFrom(stateNamespace, bundle) ? '' : ` --state-namespace ${bundle.stateNamespace}`;
    return `--name ${bundle.name}${where}`;
  });
  const others = bundles.length - flags.length;
  return [...flags, ...(others > 0 ? [`${others} more that \`kube-ensure list -A\` shows`] : [])].join(', or ');
}

/** What somebody may have meant by a bundle that is not installed. */
export function suggestBundles(wanted: StateLocation, all: readonly StateLocation[]): string | undefined {
  const others = all.filter(
    ({ name, stateNamespace }) => name !== wanted.name || stateNamespace !== wanted.stateNamespace,
  );
  const here = others.filter((other) => isFoundFrom(wanted.stateNamespace, other));
  const nearestIn = (some: StateLocation[]): StateLocation[] => {
    const nearest = nearestTo(
      wanted.name,
      some.map(({ name }) => name),
    );
    return some.filter(({ name }) => name === nearest);
  };
  const namesakes = others.filter(({ name }) => name === wanted.name);
  const meant = [[...namesakes, ...nearestIn(here)], nearestIn(others), here, others].find((some) => some.length > 0);
  return meant && `did you mean ${describeChoices(meant, wanted.stateNamespace)}?`;
}
