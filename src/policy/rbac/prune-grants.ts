import type { Manifest } from '../../model/bundle.ts';
import { groupOf, isCrd, isNamespace, type Kind } from '../../model/object.ts';
import { dataKindsIn, WORKLOADS } from '../prune/data.ts';
import { runsPods } from '../prune/pods.ts';
import { guessPlural, type ResourceOf } from './resources.ts';

interface Look {
  namespace: string;
  group: string;
  resource: string;
  verbs: string[];
}

const POD = { apiVersion: 'v1', kind: 'Pod' };

const looksAt = (kinds: readonly Kind[], verb: string, namespace: string): Look[] =>
  kinds.map(({ apiVersion, kind }) => ({
    namespace,
    group: groupOf(apiVersion),
    resource: guessPlural(kind),
    verbs: [verb],
  }));

/** What it takes to see that deleting the object loses nothing, and which objects its pods still use. */
export function pruneGrants(manifest: Manifest, { resourceOf }: { resourceOf: ResourceOf }): Look[] {
  const namespace = resourceOf(manifest).scope === 'Namespaced' ? manifest.namespace : '';
  const ofPods = runsPods(manifest.body)
    ? [...looksAt([POD], 'list', namespace), ...looksAt(WORKLOADS, 'get', namespace)]
    : [];
  if (manifest.mode === 'patch' || manifest.prune === false) return ofPods;
  // A Role in that namespace alone, as it covers Secrets.
  if (isNamespace(manifest))
    return manifest.prune ? [{ namespace: manifest.name, group: '*', resource: '*', verbs: ['list'] }] : [];
  if (isCrd(manifest) && !manifest.prune) return [];
  return [...ofPods, ...looksAt(dataKindsIn(namespace), 'list', namespace), ...looksAt(WORKLOADS, 'get', namespace)];
}
