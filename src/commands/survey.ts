import type { Access } from '../kube/auth/credentials.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { bareReference, isSecret, keyOf, type Reference } from '../model/object.ts';
import { mayBeSecret } from '../observe/redact.ts';
import { describeSelection, type Selection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { compareText } from '../util/text.ts';
import { findExpected } from './expected.ts';
import { notInstalled, withInstalled } from './installed.ts';
import { findNamed, type Named } from './object-names.ts';
import type { Options } from './options.ts';
import { Reader } from './reader.ts';

export interface Survey<T> extends Selection {
  bundle: string;
  /** Whether every object could be compared. */
  ok: boolean;
  compared: number;
  /** Those that differ from the bundle. */
  objects: T[];
  /** Those that could not be compared. */
  unknown: (Reference & { reason: string })[];
}

/** `stored` is undefined for an object that has left the bundle. */
type Visit<T> = (reader: Reader, entry: Entry, stored: StoredManifest | undefined) => Promise<T | undefined>;

const byKey = (left: Reference, right: Reference): number => compareText(keyOf(left), keyOf(right));

/** Visits objects with their manifests in the selected revision, from the cluster alone. */
export function survey<T>(
  location: StateLocation,
  scope: Named,
  access: Access,
  options: Options,
  visit: Visit<T>,
): Promise<Survey<T>> {
  return withInstalled(location, access, options, async (installed) => {
    const { connection, state, retry } = installed;
    const { selection } = state.inventory;
    if (!selection) throw notInstalled(location);
    const { entries, releases, warnings } = await findExpected(installed, { withManifests: true });
    for (const warning of warnings) options.logger.warn({}, warning);

    const { names, namespace } = scope;
    const wanted =
      names.length > 0
        ? await retry(() => findNamed(entries, names, namespace, connection.discovery))
        : entries.filter((entry) => entry.namespace === (namespace ?? entry.namespace));
    if (wanted.length === 0 && namespace !== undefined)
      throw new InputError(`the bundle has no object in the namespace ${namespace}: leave -n out to compare them all`);
    if (!(await releases())) {
      throw new ClusterError(
        'terminal',
        `cannot tell what differs: the manifests of ${describeSelection(selection)} are not stored in the namespace ` +
          `${installed.location.stateNamespace}, or may not be read. \`once\` and \`run\` store them, unless --no-history is ` +
          'given or RBAC forbids it. With the files, `kube-ensure plan` shows the differences',
      );
    }

    const reader = new Reader(installed, location.name, wanted, releases);
    const unknown: Survey<T>['unknown'] = [];
    async function visitOne(entry: Entry): Promise<T | undefined> {
      const stored = await reader.release(entry);
      if (!stored && !isSecret(entry) && mayBeSecret({ kind: entry.kind }))
        throw new ClusterError('terminal', 'its manifest is not stored, as it may hold secrets');
      return visit(reader, entry, stored);
    }
    const found = await Promise.all(
      wanted.map((entry) =>
        visitOne(entry).catch((error: unknown) => {
          if (!(error instanceof ClusterError)) throw error;
          unknown.push({ ...bareReference(entry), reason: error.message });
        }),
      ),
    );
    return {
      bundle: location.name,
      ...selection,
      ok: unknown.length === 0,
      compared: wanted.length - unknown.length,
      objects: found.filter((object) => object !== undefined),
      unknown: unknown.sort(byKey),
    };
  });
}
