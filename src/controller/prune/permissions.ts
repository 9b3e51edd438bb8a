import { describe, groupOf, keyOf, type KubeObject } from '../../model/object.ts';
import { canUse, referencesOf } from '../../policy/prune/references.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { objectsAt, textAt } from '../../util/json.ts';
import { deferred, type Observed, type PrunePass } from './context.ts';

const RBAC = 'rbac.authorization.k8s.io';

/** A workload that waits for a conflict keeps its ServiceAccount, so it needs that account's bindings and roles. */
export async function grantsToWaiting({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (groupOf(entry.apiVersion) !== RBAC) return undefined;
  const user = (await pass.once('users of permissions', () => usersOfPermissions(pass))).get(key);
  return user === undefined ? undefined : deferred(`${user} still uses it`);
}

async function usersOfPermissions({ waitingForConflict, observed, cluster }: PrunePass): Promise<Map<string, string>> {
  const workloads = waitingForConflict.filter(canUse);
  const lives = await Promise.all(workloads.map((workload) => cluster.read(workload)));
  const references = lives.map((live) => live && referencesOf(live));
  const users = new Map<string, string>();
  for (const [key, binding] of observed) {
    const accounts = accountsOf(binding);
    const user = workloads.find((_, at) => accounts.some((account) => references[at]?.has(account)));
    if (user) for (const needed of [key, roleOf(binding)]) users.set(needed, describe(user));
  }
  return users;
}

function accountsOf(binding: KubeObject): string[] {
  return objectsAt(binding, ['subjects'])
    .filter(({ kind }) => kind === 'ServiceAccount')
    .map((subject) => {
      const namespace = textAt(subject, ['namespace']) ?? binding.metadata.namespace ?? '';
      return keyOf({ apiVersion: 'v1', kind: 'ServiceAccount', namespace, name: textAt(subject, ['name']) ?? '' });
    });
}

function roleOf(binding: KubeObject): string {
  const [kind = '', name = ''] = ['kind', 'name'].map((field) => textAt(binding, ['roleRef', field]));
  const namespace = kind === 'Role' ? (binding.metadata.namespace ?? '') : '';
  return keyOf({ apiVersion: `${RBAC}/v1`, kind, namespace, name });
}
