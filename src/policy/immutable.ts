import { groupKindOf, type KubeObject } from '../model/object.ts';
import { textAt } from '../util/json.ts';

/** A field that the server keeps when it is left out, and that no update can change. */
export function retainedField(live: KubeObject, desired: KubeObject): string | undefined {
  const asksForAddress = (field: string): boolean =>
    !textAt(desired.spec, field === 'clusterIP' ? [field] : [field, 0]);
  const isHeadless = groupKindOf(live) === 'Service' && textAt(live.spec, ['clusterIP']) === 'None';
  const needsAddress =
    textAt(desired.spec, ['type']) !== 'ExternalName' && ['clusterIP', 'clusterIPs'].every(asksForAddress);
  return isHeadless && needsAddress ? 'spec.clusterIP' : undefined;
}
