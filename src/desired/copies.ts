import { MAX_OBJECTS } from '../bundle/limits.ts';
import type { Manifest } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { describe, keyIn } from '../model/object.ts';
import { matcherOf, type ActiveNamespaces } from '../model/selector.ts';
import { unique } from '../util/collections.ts';
import { LayeredMap } from '../util/layered-map.ts';

export interface Copies {
  /** By the key of each template, its copies by namespace. */
  byTemplate: ReadonlyMap<string, LayeredMap<string, Manifest>>;
  /** How much of the namespaces' `changed` they have taken in. */
  seen: { changed: readonly string[] | undefined; length: number };
  /** Set if these are all that differs from the copies before. */
  added?: readonly Manifest[];
}

const MAX_LAYERED = 256;

/** Gives `before` back if nothing changes. It looks only at the namespaces that have changed since, if that is known. */
export function copiesFor(
  templates: readonly Manifest[],
  namespaces: ActiveNamespaces,
  stateNamespace: string,
  before: Copies | undefined,
): Copies {
  const { changed } = namespaces;
  const news = changed && before?.seen.changed === changed ? unique(changed.slice(before.seen.length)) : undefined;
  const matching = new Map(
    unique(templates.map(({ namespaceSelector }) => namespaceSelector!)).map((selector) => {
      const isSelected = matcherOf(selector, stateNamespace);
      const names = (news ?? [...namespaces.keys()]).filter(
        (name) => namespaces.has(name) && isSelected(namespaces.get(name)!.labels),
      );
      return [selector, new Set(names)];
    }),
  );
  const byTemplate = new Map<string, LayeredMap<string, Manifest>>();
  const added: Manifest[] = [];
  let [count, hasLost] = [0, false];
  for (const template of templates) {
    const names = matching.get(template.namespaceSelector!)!;
    const known = before?.byTemplate.get(template.key) ?? new LayeredMap();
    // Before they are made: a thousand templates for a thousand namespaces would take a gigabyte.
    if ((count += names.size) > 2 * MAX_OBJECTS) throw tooMany(template);
    const changes = new Map<string, Manifest | null>();
    for (const name of news ?? known.keys()) if (known.has(name) && !names.has(name)) changes.set(name, null);
    for (const name of names) {
      const [copy, namespaceId] = [known.get(name), namespaces.get(name)!.uid?.slice(0, 8)];
      if (!copy || copy.namespaceId !== namespaceId) changes.set(name, copyOf(template, name, namespaceId));
    }
    for (const [name, copy] of changes) {
      if (known.has(name)) hasLost = true;
      else added.push(copy!);
    }
    const copies = changes.size > 0 ? known.with(changes) : known;
    byTemplate.set(template.key, copies.changes.size > MAX_LAYERED ? copies.flattened() : copies);
  }
  if (before && !hasLost && added.length === 0) return before;
  return { byTemplate, seen: { changed, length: changed?.length ?? 0 }, added: before && !hasLost ? added : undefined };
}

/** It shares the template's content and fingerprint, so neither the revision nor the stored manifests grow. */
function copyOf(template: Manifest, namespace: string, namespaceId: string | undefined): Manifest {
  const { body, after } = template;
  // A spread that adds a field makes every later pass over thousands of copies slower.
  return Object.assign({}, template, {
    key: keyIn(template.key, namespace),
    namespace,
    namespaceId,
    body: { ...body, metadata: { ...body.metadata, namespace } },
    after: after?.map((target) => (target === keyIn(target, '*') ? keyIn(target, namespace) : target)),
  });
}

export function tooMany(template: Manifest): InputError {
  return new InputError(
    `${template.source}: ${describe(template)}: with the copies for its namespaces, the bundle has more than ` +
      '50,000 objects, which is the limit: split it, or narrow the selector',
  );
}
