import { isCopy, type Manifest } from '../../model/bundle.ts';
import { describe, keyOf, type KubeObject } from '../../model/object.ts';
import { isFailure } from '../../model/outcome.ts';
import { isWorkload } from '../../policy/prune/data.ts';
import { hasOptedOut } from '../../policy/prune/protection.ts';
import { isContainer } from '../../policy/prune/prune.ts';
import { canBeUsed, canUse, referencesOf, usersOf } from '../../policy/prune/references.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { findOrphan, held, stays, type Observed, type Obsolete, type PrunePass } from './context.ts';

/** The guards for an object that another one still refers to. */

const inUse = (user: string | undefined, { whileInUse }: PrunePass): Obstacle | undefined =>
  user === undefined ? undefined : { outcome: whileInUse, reason: `${user} still uses it` };

export async function usedByOrphan({ key, entry }: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const orphan = isContainer(entry) ? undefined : await findOrphan(entry, pass, (live) => referencesOf(live).has(key));
  return inUse(orphan && describe(orphan), pass);
}

export async function usedByCachedWorkload({ key }: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const users = pass.once('cached users', () =>
    usersAmong(pass.desired().manifests, (manifest) => pass.cluster.peek(manifest)),
  );
  return inUse((await users).get(key), pass);
}

export async function usedByWorkload({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (!canBeUsed(entry)) return undefined;
  const isNear = (manifest: Manifest): boolean =>
    (!entry.namespace || manifest.namespace === entry.namespace) && canUse(manifest);
  const users = pass.once(`users in ${entry.namespace}`, () =>
    usersAmong(pass.desired().manifests.filter(isNear), (manifest) => pass.cluster.read(manifest)),
  );
  return inUse((await users).get(key), pass);
}

/** For each key, a desired object that refers to it because of something that the operator has kept. */
async function usersAmong(
  manifests: readonly Manifest[],
  read: (manifest: Manifest) => KubeObject | undefined | Promise<KubeObject | undefined>,
): Promise<Map<string, string>> {
  const lives = await Promise.all(manifests.map(async (manifest) => read(manifest)));
  const users = new Map<string, string>();
  for (const [index, manifest] of manifests.entries()) {
    const live = lives[index];
    if (!live) continue;
    const declared = manifest.tier === 'suggested' && hasOptedOut(live) ? new Set() : referencesOf(manifest.body);
    for (const key of referencesOf(live)) if (!declared.has(key)) users.set(key, describe(manifest));
  }
  return users;
}

/** Keeps an object that another obsolete object uses, if that one is deferred, held or orphaned. */
export async function usedByObsoleteObject({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  const { users, unread } = await pass.once(`staying at stage ${pass.order.stages.get(key)}`, async () => {
    const { observed, results } = pass;
    const unobserved = [...results].flatMap(([other, result]) =>
      result && !observed.has(other) && result.kind !== 'ConfigMap' ? [result] : [],
    );
    const postponed = await Promise.all(
      unobserved.filter(({ outcome }) => outcome === 'deferred').map((result) => pass.cluster.read(result)),
    );
    const staying = [...[...observed].filter(([other]) => stays(other, pass)).map(([, live]) => live), ...postponed];
    return {
      users: usersOf(
        staying.filter((live) => live !== undefined),
        observed,
      ),
      unread: unobserved.filter(({ outcome }) => isFailure(outcome)).map((result) => pass.obsolete.get(keyOf(result))!),
    };
  });
  if (users.has(key) || !canBeUsed(entry)) return inUse(users.get(key), pass);
  const user = unread.find(
    (other) => !isCopy(other) || other.namespace === entry.namespace || (!entry.namespace && isWorkload(other)),
  );
  return user && held(`it stays until ${describe(user)}, which may use it, has been pruned`);
}
