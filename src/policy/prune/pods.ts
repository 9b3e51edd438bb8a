import type { KubeObject } from '../../model/object.ts';
import { isObject, textAt, valueAt } from '../../util/json.ts';
import { isWorkload } from './data.ts';
import { hasPodSpec, referencesOf } from './references.ts';

export const runsPods = (object: KubeObject): boolean =>
  isWorkload(object) || (object.kind !== 'PodTemplate' && hasPodSpec(object));

/** A terminating pod counts, as its containers may still run. */
export function podUses(pod: KubeObject, key: string): boolean {
  return !['Succeeded', 'Failed'].includes(textAt(pod.status, ['phase']) ?? '') && referencesOf(pod).has(key);
}

/** False if the selector is not a plain set of labels. The pod's owners tell then. */
export function selectsPod(workload: KubeObject, { metadata: { labels = {} } }: KubeObject): boolean {
  const selector = valueAt(workload.spec, ['selector']);
  const wanted = valueAt(selector, ['matchLabels']) ?? selector;
  const pairs = isObject(wanted) && !valueAt(selector, ['matchExpressions']) ? Object.entries(wanted) : [];
  return pairs.length > 0 && pairs.every(([key, value]) => labels[key] === value);
}
