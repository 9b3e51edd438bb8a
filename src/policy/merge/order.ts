import type { Path } from '../../util/json.ts';
import type { Place, Sides } from './kind.ts';

/** Whether the items that both lists have are in another order. */
export function isReordered(original: readonly string[], changed: readonly string[]): boolean {
  const [inOriginal, inChanged] = [new Set(original), new Set(changed)];
  const before = original.filter((id) => inChanged.has(id));
  return changed.filter((id) => inOriginal.has(id)).some((id, index) => id !== before[index]);
}

/** The IDs of both sides' items, in the order of whichever side has changed that. */
export function mergeOrder(ids: Sides<string[]>, place: Place): { order: string[]; conflicts: Path[] } {
  const [base, ours, theirs] = ids;
  const isContested = isReordered(base, ours) && isReordered(base, theirs) && isReordered(ours, theirs);
  const side = isContested ? place.take(place.path) : undefined;
  return {
    order: orderOf(ids, isReordered(base, ours) && side !== 'theirs'),
    conflicts: isContested && !side ? [[]] : [],
  };
}

/** One side's order, with each of the other's own items behind its predecessor. The release's additions come first. */
export function orderOf([base, ours, theirs]: Sides<string[]>, keepsOurOrder: boolean): string[] {
  const [leading, other] = keepsOurOrder ? [ours, theirs] : [theirs, ours];
  const [isLeading, isKnown] = [new Set(leading), new Set([...base, ...other])];
  const behind = new Map<string | undefined, string[]>([[undefined, []]]);
  let predecessor: string | undefined;
  for (const id of other) {
    if (isLeading.has(id)) behind.set((predecessor = id), []);
    else behind.get(predecessor)!.push(id);
  }

  const order: string[][] = [];
  let waiting = behind.get(undefined)!;
  for (const id of leading) {
    const isTheirAddition = !keepsOurOrder && !isKnown.has(id);
    if (!isTheirAddition) order.push(waiting);
    order.push([id]);
    if (!isTheirAddition) waiting = behind.get(id) ?? [];
  }
  return [...order, waiting].flat();
}
