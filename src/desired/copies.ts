import { MAX_OBJECTS } from '../bundle/limits.ts';
import { isTemplate, type Manifest } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { describe, keyIn } from '../model/object.ts';
import { matcherOf, type Labels } from '../model/selector.ts';
import { unique } from '../util/collections.ts';

/** For each selector, the namespaces that match it, sorted. */
export type Selected = Readonly<Record<string, string[]>>;

export function select(selectors: readonly string[], namespaces: ReadonlyMap<string, Labels>): Selected {
  const names = [...namespaces.keys()].sort();
  return Object.fromEntries(
    unique(selectors).map((selector) => {
      const isSelected = matcherOf(selector);
      return [selector, names.filter((name) => isSelected(namespaces.get(name)!))];
    }),
  );
}

/** Puts its copies in each template's place. A manifest that names an object outright wins over a copy. */
export function withCopies(manifests: readonly Manifest[], selected: Selected): Manifest[] {
  const named = new Set(manifests.map(({ key }) => key));
  const copies = new Map<string, Manifest>();
  let count = manifests.filter((manifest) => !isTemplate(manifest)).length;
  return manifests.flatMap((template) => {
    if (!isTemplate(template)) return [template];
    const namespaces = selected[template.namespaceSelector!]!;
    return namespaces.flatMap((namespace) => {
      const key = keyIn(template.key, namespace);
      const rival = copies.get(key);
      if (rival) rival.fault = `the selector of ${template.source} matches its namespace too: narrow one of the two`;
      if (rival || named.has(key)) return [];
      if (++count > MAX_OBJECTS) throw tooMany(template, namespaces.length);
      return copies.set(key, copyOf(template, namespace, key)).get(key)!;
    });
  });
}

/** It shares the template's content and fingerprint, so neither the revision nor the stored manifests grow. */
function copyOf(template: Manifest, namespace: string, key: string): Manifest {
  const { body, after } = template;
  return {
    ...template,
    key,
    namespace,
    body: { ...body, metadata: { ...body.metadata, namespace } },
    after: after?.map((target) => (target === keyIn(target, '*') ? keyIn(target, namespace) : target)),
  };
}

function tooMany(template: Manifest, count: number): InputError {
  return new InputError(
    `${template.source}: ${describe(template)}: with its copies for ${count} namespaces, the bundle has more than ` +
      '50,000 objects, which is the limit: split it, or narrow the selector',
  );
}
