import type { KubeObject } from '../../model/object.ts';
import { withChanges } from '../../policy/compare/compare.ts';
import { declaredContentOf } from '../../policy/compare/content.ts';
import type { Compared } from '../../policy/decide.ts';
import { reaches } from '../../policy/fields/field-set.ts';
import { isAppliedBy } from '../../policy/fields/ownership.ts';
import { mergeInto } from '../../policy/fields/shapes.ts';
import { droppedFields, withoutFields } from '../../policy/fields/take-ownership.ts';
import type { Target } from '../../policy/fields/target.ts';
import { predict } from '../repair.ts';

/** What a write would change, for whoever may send no dry run. No write rests on it, and it guesses at no refusal. */

/** The live object, with all in which the desired content differs from the manifest that it has followed. */
export function predictRepair(target: Target & Pick<Compared, 'comparison'>): KubeObject {
  const applied = predict(target);
  if (!target.comparison) return applied;
  const { apiVersion, kind, metadata, status } = applied;
  const content = withChanges(target.comparison, declaredContentOf(target.desired.content));
  return {
    ...(target.live.type !== undefined && { type: target.live.type }),
    ...content,
    apiVersion,
    kind,
    metadata,
    status,
  };
}

/** The object without the fields that this manager alone has, but for those in `content`. */
export function predictUnapply(live: KubeObject, content: KubeObject, manager: string): KubeObject {
  const entries = live.metadata.managedFields ?? [];
  const ours = entries.find((entry) => isAppliedBy(manager, entry));
  const going = droppedFields(live, content, ours?.fieldsV1).filter((steps) =>
    entries.every((entry) => entry === ours || !reaches(entry.fieldsV1, steps)),
  );
  return mergeInto(withoutFields(live, going), content) as KubeObject;
}
