import { groupKindOf, type KubeObject } from '../../model/object.ts';
import { parseQuantity } from '../../model/quantity.ts';
import { valueAt } from '../../util/json.ts';

const SIZES = new Map([
  ['PersistentVolumeClaim', ['spec', 'resources', 'requests', 'storage']],
  ['PersistentVolume', ['spec', 'capacity', 'storage']],
]);

export const sizeFieldOf = (object: KubeObject): string[] | undefined => SIZES.get(groupKindOf(object));

/** The field of a volume's size, if it has grown beyond the declared one. */
export function grownSizes(declared: KubeObject, live: KubeObject): string[][] {
  const field = sizeFieldOf(live);
  const sizeOf = (object: KubeObject): number => {
    const size = valueAt(object, field!);
    return typeof size === 'object' ? NaN : parseQuantity(String(size));
  };
  return field && sizeOf(live) > sizeOf(declared) ? [field] : [];
}
