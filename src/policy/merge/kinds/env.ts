import { textAt, type Json } from '../../../util/json.ts';
import type { Kind, Sides } from '../kind.ts';
import { mergeList } from './list.ts';

/** The kubelet expands `$(NAME)` only if NAME comes earlier in the list. */
export const mergeEnv: Kind = (sides, place) =>
  place.path.at(-1) === 'env' ? mergeList(sides, place, afterReferences) : undefined;

const referencesIn = (variable: Json | undefined): string[] =>
  [...(textAt(variable, ['value']) ?? '').matchAll(/\$\$|\$\(([^()]+)\)/g)].flatMap(([, name]) => name ?? []);

function afterReferences(ids: string[], [, ...sides]: Sides<Map<string, Json>>): string[] {
  const idsByName = new Map(sides.flatMap((side) => [...side].map(([id, item]) => [textAt(item, ['name']), id])));
  const indexes = sides.map((side) => new Map([...side.keys()].map((id, at) => [id, at])));
  // A reference to a later variable stays text, and its author may mean that.
  const needsOf = (id: string): string[] =>
    sides.flatMap((side, which) => {
      const indexOf = (one: string): number => indexes[which]!.get(one) ?? -1;
      const referred = referencesIn(side.get(id)).flatMap((name) => idsByName.get(name) ?? []);
      return referred.filter((other) => indexOf(other) < indexOf(id));
    });
  const [seen, order] = [new Set<string>(), [] as string[]];
  function add(id: string): void {
    if (seen.has(id)) return;
    seen.add(id);
    needsOf(id).forEach(add);
    order.push(id);
  }
  ids.forEach(add);
  return order;
}
