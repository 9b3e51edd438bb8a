import { hasCode, isStale } from '../kube/api-error.ts';
import { preconditionsOf, type Address, type Client } from '../kube/client.ts';
import { isEqual, valueAt, without, type Path } from '../util/json.ts';
import { MANAGER_PREFIX } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { unwantedFields, type Target } from '../policy/fields/target.ts';
import { locate, type FieldPath } from '../policy/fields/field-set.ts';
import {
  droppedFields,
  planTakeOwnership,
  withoutFields,
  type OwnershipTransfer,
} from '../policy/fields/take-ownership.ts';
import { withMarks } from '../policy/fields/marks.ts';
import { parseManagedFields, type Ownership } from '../policy/fields/ownership.ts';
import { mergeInto } from '../policy/fields/shapes.ts';
import { fieldsInTheWay } from '../policy/fields/union.ts';

// One for the usual case, one after `before-first-apply` has appeared, and one after a union was cleared.
const MAX_ROUNDS = 3;

/**
 * Gives an existing object its desired content, and returns it as it then is. Every request carries the UID and the
 * resourceVersion that the decision rests on, or those that our own last write left. `onWritten` is called after
 * each step that may have changed content, as a later one can still fail.
 */
export async function repair(
  client: Client,
  address: Address,
  target: Target,
  onWritten: () => void,
): Promise<KubeObject> {
  let { live } = target;
  let isApplied = false;
  for (let round = 0; round < MAX_ROUNDS; round += 1) {
    const transfer = transferOf(target, live);
    if (isApplied && !transfer) break;
    if (transfer)
      live = await client.patchAsRead(address, live, { metadata: { managedFields: transfer.managedFields } });
    try {
      live = await apply(client, address, target, live);
      isApplied = true;
    } catch (error) {
      const blocking = inTheWay(target, live, error);
      if (blocking.length === 0) throw error;
      live = await replace(client, address, predict(target, live, blocking), error);
    }
    onWritten();
  }
  return live;
}

/**
 * Dry runs cannot build on each other, so what taking ownership would remove is taken out here, and a PUT brings the
 * defaults back.
 */
export async function preview(client: Client, address: Address, target: Target): Promise<KubeObject> {
  const { live } = target;
  const transfer = transferOf(target, live);
  let applied: KubeObject;
  try {
    applied = await apply(client, address, target, live);
  } catch (error) {
    const blocking = inTheWay(target, live, error);
    if (!hasCode(error, 422) || isStale(error) || (!transfer && blocking.length === 0)) throw error;
    return replace(client, address, predict(target, live, blocking), error);
  }
  const removed = [
    ...unwantedFields(target, applied),
    ...(transfer?.removed ?? []),
    ...(transferOf(target, applied)?.removed ?? []),
  ];
  return removed.length > 0 ? client.replace(address, withoutFields(applied, removed)) : applied;
}

/** What a repair comes to, worked out without the server, and so without defaults. */
export function predict(target: Target, live = target.live, blocking: Path[] = []): KubeObject {
  const marked = markedContentOf(target);
  const going: FieldPath[] = [
    ...droppedFields(live, marked, ownershipOf(target, live).ours),
    ...(transferOf(target, live)?.removed ?? []),
  ];
  const paths = going.map((steps) => locate(live, steps)).filter((path) => path !== undefined);
  return mergeInto(without(live, [...paths, ...blocking]), marked) as KubeObject;
}

function apply(client: Client, address: Address, target: Target, live: KubeObject): Promise<KubeObject> {
  const body = without(markedContentOf(target), target.desired.unsent);
  return client.apply(address, { ...body, metadata: { ...body.metadata, ...preconditionsOf(live) } });
}

/** If a PUT is refused too, the apply's own error says more about the manifest. */
function replace(client: Client, address: Address, object: KubeObject, refusal: unknown): Promise<KubeObject> {
  return client.replace(address, object).catch((error: unknown) => {
    throw hasCode(error, 400, 422) && !isStale(error) ? refusal : error;
  });
}

function inTheWay(target: Target, live: KubeObject, error: unknown): Path[] {
  if (!hasCode(error, 422) || target.ownership.mode === 'patch') return [];
  const fields = error.causes.flatMap(({ field }) => field ?? []);
  const { content } = target.desired;
  // An apply that removes the last field of a custom resource's map leaves null there, which the schema refuses.
  const emptied = error.causes
    .filter(({ message }) => message?.includes('must be of type object: "null"'))
    .map(({ field = '' }) => field.split('.'))
    .filter((path) => isEqual(valueAt(content, path), {}));
  return [...emptied, ...fieldsInTheWay(live, content, fields, ownershipOf(target, live))];
}

function markedContentOf({ desired, marks }: Target): KubeObject {
  return withMarks(desired.content, marks);
}

function ownershipOf({ live: decidedOn, ownership }: Target, live: KubeObject): Ownership {
  return live === decidedOn
    ? ownership
    : parseManagedFields(live, ownership.manager.slice(MANAGER_PREFIX.length), ownership, ownership.isAdopting);
}

function transferOf(target: Target, live: KubeObject): OwnershipTransfer | undefined {
  return planTakeOwnership(live, markedContentOf(target), ownershipOf(target, live), unwantedFields(target, live));
}
