import { hasCode } from '../kube/api-error.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { DEFAULT_STATE_NAMESPACE, labelOf } from '../model/names.ts';
import { keyOf, type Reference } from '../model/object.ts';
import { Store, type StateLocation } from '../state/store.ts';
import { describeChoices, findUsualBundles, findVisibleBundles } from './bundles.ts';
import { withConnection, type Connected } from './installed.ts';
import { findNamed, type Named } from './object-names.ts';
import type { Options } from './options.ts';

/** The bundle that keeps the named objects, or the only one in the state namespace. */
export function locate(
  given: string | undefined,
  named: Named,
  access: Access,
  options: Options,
): Promise<StateLocation> {
  const stateNamespace = given ?? DEFAULT_STATE_NAMESPACE;
  return withConnection(access, options, {}, async (connected) => {
    const { client } = connected.connection;
    const bundles = await connected
      .retry(() => findUsualBundles(client, given))
      .catch((error: unknown) => {
        if (!hasCode(error, 403)) throw error;
        throw new InputError(`which bundle? Name it with --name: those in ${stateNamespace} may not be listed`);
      });
    if (bundles.length === 0) {
      const elsewhere = describeChoices(await findVisibleBundles(client, stateNamespace), stateNamespace);
      const wayOut = elsewhere ? `did you mean ${elsewhere}?` : 'check --state-namespace and --context';
      throw new InputError(`the namespace ${stateNamespace} has no bundle: ${wayOut}`);
    }
    const choices = bundles.length > 1 && named.names.length > 0 ? await ownersOf(connected, bundles, named) : bundles;
    if (choices.length === 1) return choices[0]!;
    const question = choices === bundles ? 'which bundle?' : 'several bundles keep what is named, so which one?';
    throw new InputError(`${question} Pass ${describeChoices(choices, stateNamespace)}`);
  });
}

/** The inventories say what a name stands for, also if the object is missing. Its labels say whose it is now. */
async function ownersOf(
  { connection: { client, discovery }, retry }: Connected,
  bundles: StateLocation[],
  { names, namespace }: Named,
): Promise<StateLocation[]> {
  const unread: string[] = [];
  const inventories = await Promise.all(
    bundles.map(async (bundle) => {
      const stored = await retry(() => new Store(client, bundle).read()).catch((error: unknown) => {
        if (!(error instanceof InputError) && !hasCode(error, 403)) throw error;
      });
      if (!stored || stored.isDamaged) unread.push(bundle.name);
      return stored?.entries ?? new Map<string, Reference>();
    }),
  );
  const all = [...new Map<string, Reference>(inventories.flatMap((entries) => [...entries])).values()];
  const objects = await retry(() => findNamed(all, names, namespace, discovery, 'no bundle has')).catch(
    (error: unknown) => {
      if (!(error instanceof InputError) || unread.length === 0) throw error;
      throw new InputError([...error.problems, `the inventory of ${unread.sort().join(', ')} could not be read`]);
    },
  );

  async function labelsOf(object: Reference): Promise<Record<string, string | undefined> | undefined> {
    try {
      const resource = await discovery.findInAnyVersion(object);
      const { namespace, name } = object;
      return resource && (await client.get({ resource, namespace, name }, 'metadata'))?.metadata.labels;
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      return undefined;
    }
  }

  const owners = await Promise.all(
    objects.map(async (object) => {
      const labels = await labelsOf(object);
      const labelled = bundles.filter(({ name }) => labels?.[labelOf(name)] !== undefined);
      return labelled.length > 0 ? labelled : bundles.filter((_bundle, at) => inventories[at]!.has(keyOf(object)));
    }),
  );
  // Two bundles that write to one object both count: if only one were paused, the other would still write.
  return bundles.filter((bundle) => owners.some((some) => some.includes(bundle)));
}
