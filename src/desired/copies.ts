import { MAX_OBJECTS } from '../bundle/limits.ts';
import { isTemplate, type Manifest } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { describe, keyIn } from '../model/object.ts';
import { matcherOf, type ActiveNamespaces } from '../model/selector.ts';
import { unique } from '../util/collections.ts';

/** By the key of each template, its copies by namespace. */
export type Copies = ReadonlyMap<string, ReadonlyMap<string, Manifest>>;

/**
 * Gives `before` back if nothing changes. Else it keeps the copies that stay, so that a new namespace is little work.
 */
export function copiesFor(
  templates: readonly Manifest[],
  namespaces: ActiveNamespaces,
  stateNamespace: string,
  before: Copies | undefined,
): Copies {
  const matching = new Map(
    unique(templates.map(({ namespaceSelector }) => namespaceSelector!)).map((selector) => {
      const isSelected = matcherOf(selector, stateNamespace);
      return [selector, [...namespaces.keys()].filter((name) => isSelected(namespaces.get(name)!.labels)).sort()];
    }),
  );
  const copies = new Map<string, Map<string, Manifest>>();
  let [count, isSame] = [0, true];
  for (const template of templates) {
    const names = matching.get(template.namespaceSelector!)!;
    const known = before?.get(template.key);
    // Before they are made: a thousand templates for a thousand namespaces would take a gigabyte.
    if ((count += names.length) > 2 * MAX_OBJECTS) throw tooMany(template);
    const own = new Map<string, Manifest>();
    isSame &&= known?.size === names.length;
    for (const name of names) {
      const [copy, namespaceId] = [known?.get(name), namespaces.get(name)!.uid?.slice(0, 8)];
      const stays = copy !== undefined && copy.namespaceId === namespaceId;
      isSame &&= stays;
      own.set(name, stays ? copy : copyOf(template, name, namespaceId));
    }
    copies.set(template.key, own);
  }
  return isSame && before ? before : copies;
}

/** Puts its copies in each template's place. A manifest that names an object outright wins over a copy. */
export function withCopies(manifests: readonly Manifest[], copies: Copies): Manifest[] {
  const named = new Set(manifests.map(({ key }) => key));
  const byKey = new Map<string, Manifest>();
  for (const manifest of manifests) {
    if (!isTemplate(manifest)) byKey.set(manifest.key, manifest);
    for (const copy of copies.get(manifest.key)?.values() ?? []) {
      if (named.has(copy.key)) continue;
      const rival = byKey.get(copy.key);
      byKey.set(
        copy.key,
        rival
          ? { ...rival, fault: `the selector of ${manifest.source} matches its namespace too: narrow one of the two` }
          : copy,
      );
    }
  }
  if (byKey.size > MAX_OBJECTS) throw tooMany(manifests.findLast(isTemplate)!);
  return [...byKey.values()];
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

function tooMany(template: Manifest): InputError {
  return new InputError(
    `${template.source}: ${describe(template)}: with the copies for its namespaces, the bundle has more than ` +
      '50,000 objects, which is the limit: split it, or narrow the selector',
  );
}
