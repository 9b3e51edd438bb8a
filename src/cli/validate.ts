import { loadListing } from '../bundle/load.ts';
import { listFiles } from '../bundle/sources.ts';
import { isTemplate, type Manifest } from '../model/bundle.ts';
import { MERGE, SWITCH, TIER } from '../model/names.ts';
import { isSecret, type Metadata } from '../model/object.ts';
import { maskValues } from '../observe/redact.ts';
import { sortKeys, type JsonObject } from '../util/json.ts';
import { countOf } from '../util/text.ts';
import { EXIT } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { warnOfBundle } from './mistakes.ts';
import { asYaml } from './yaml.ts';

export async function validate(invocation: Invocation): Promise<number> {
  const bundle = await loadListing(listFiles(invocation.paths), invocation.loadOptions, { nameless: '' });
  warnOfBundle(invocation, bundle);
  const { name, revision, manifests } = bundle;
  if (invocation.flags.print) {
    const items = manifests.map(asPrinted);
    const heading = `Revision ${revision}${name && ` of the bundle ${name}`}. The values of Secrets are masked.`;
    invocation.print({ apiVersion: 'v1', kind: 'List', items }, () => asYaml([heading], items));
    return EXIT.done;
  }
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

/** With its directives as annotations, also those that a folder or the Bundle document gave it. */
function asPrinted({ body, written, tier, shipsMerge, apiVersion, kind, name }: Manifest): JsonObject {
  const [shown] = isSecret(body) ? maskValues(body, body) : [body];
  const { annotations, ...metadata } = shown.metadata as Metadata;
  const directives = { ...written, [TIER]: tier, ...(shipsMerge && { [SWITCH]: MERGE }) };
  const { namespace } = body.metadata;
  const whole = {
    ...shown,
    metadata: { ...metadata, name, namespace, annotations: { ...annotations, ...directives } },
  };
  // In one order, so that two outputs can be compared.
  const { metadata: sorted, ...content } = sortKeys(whole) as JsonObject;
  return Object.assign({ apiVersion, kind, metadata: sorted }, content, { apiVersion, kind });
}
