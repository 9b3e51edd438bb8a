import { loadListing } from '../bundle/load.ts';
import { listFiles } from '../bundle/sources.ts';
import { isTemplate } from '../model/bundle.ts';
import { countOf } from '../util/text.ts';
import { EXIT } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { warnOfBundle } from './mistakes.ts';

export async function validate(invocation: Invocation): Promise<number> {
  const bundle = await loadListing(listFiles(invocation.paths), invocation.loadOptions, { nameless: '' });
  warnOfBundle(invocation, bundle);
  const { name, revision, manifests } = bundle;
  const objects = manifests.map(({ apiVersion, kind, namespace, name, tier, mode, source, ...directives }) => {
    const { namespaceSelector, isOptional: optional, after, ready } = directives;
    return { apiVersion, kind, namespace, name, tier, mode, source, namespaceSelector, optional, after, ready };
  });
  const templates = manifests.filter(isTemplate).length;
  const mandatory = manifests.filter(({ tier }) => tier === 'mandatory').length;
  invocation.print({ bundle: name, revision, ok: true, objects }, () => [
    `${name || 'The bundle'} is valid: ${countOf(objects.length, 'object')} ` +
      `(${mandatory} mandatory, ${objects.length - mandatory} suggested), revision ${revision}`,
    ...(templates > 0
      ? [`Of those, ${templates} ${templates === 1 ? 'is' : 'are'} kept in every namespace that matches a selector.`]
      : []),
    'Only a server can check kinds and their fields: `kube-ensure plan` does.',
  ]);
  return EXIT.done;
}
