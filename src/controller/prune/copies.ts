import { isCopy } from '../../model/bundle.ts';
import { describe, groupKindOf, type Reference } from '../../model/object.ts';
import { isChange } from '../../model/outcome.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { textAt } from '../../util/json.ts';
import { held, type Observed, type PrunePass } from './context.ts';

const RBAC = 'rbac.authorization.k8s.io';

/** A copy that is behind holds nothing outside its namespace, but it may still be bound to the old ClusterRole. */
export async function boundByCopy({ entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (groupKindOf(entry) !== `ClusterRole.${RBAC}`) return undefined;
  const bindings = await pass.once('bindings of copies', () => {
    const isLeft = (key: string): boolean => !isChange(pass.results.get(key)?.outcome ?? 'pruned');
    const behind = [
      ...[...pass.failed.values(), ...pass.blocked.values()].flat().map(({ manifest }) => manifest),
      ...[...pass.obsolete].filter(([key]) => isLeft(key)).map(([, obsolete]) => obsolete),
    ].filter((object) => isCopy(object) && groupKindOf(object) === `RoleBinding.${RBAC}`);
    return Promise.all(behind.map(async (copy: Reference) => ({ copy, live: await pass.cluster.read(copy) })));
  });
  const binding = bindings.find(
    ({ live }) => textAt(live, ['roleRef', 'kind']) === entry.kind && textAt(live, ['roleRef', 'name']) === entry.name,
  );
  return binding && held(`${describe(binding.copy)} is still bound to it`);
}
