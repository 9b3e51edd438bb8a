import { keyOf, type Reference } from '../model/object.ts';
import type { EventRecorder } from '../observe/events.ts';
import type { Inventory } from '../state/inventory.ts';

/** An Event on each object, or for the whole bundle on its inventory. */
export function recordPause(
  events: EventRecorder | undefined,
  inventory: Inventory,
  objects: readonly Reference[] | undefined,
  reason: 'Paused' | 'Resumed',
  message: string,
): void {
  const subjects = objects?.map((object) => ({ ...object, uid: inventory.entry(keyOf(object))?.uid }));
  for (const about of subjects ?? [inventory.reference]) events?.record({ about, type: 'Normal', reason, message });
}
