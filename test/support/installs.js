import { object } from './objects.js';
import { kubeEnsure } from './product.js';

export const RBAC = 'rbac.authorization.k8s.io/v1';
const KINDS = [
  ...['Secret', 'ServiceAccount'].map((kind) => ['v1', kind]),
  ...['Role', 'RoleBinding', 'ClusterRole', 'ClusterRoleBinding'].map((kind) => [RBAC, kind]),
  ['apps/v1', 'Deployment'],
  ['batch/v1', 'Job'],
];

export function installsOn(cluster) {
  const command = (s, ...words) =>
    kubeEnsure([
      words[0],
      '--name',
      s.name,
      '--kubeconfig',
      s.kubeconfig,
      '--deadline',
      '60s',
      '-o',
      'json',
      ...words.slice(1),
    ]);
  const errorsOf = ({ code, logs }) => ({ code, errors: logs.filter(({ level }) => level === 'error') });
  async function succeed(...words) {
    const result = await command(...words);
    expect(errorsOf(result)).toEqual({ code: 0, errors: [] });
    return result;
  }

  /** All that has the labels of the bundle's pod. */
  async function madeFor({ name }, only) {
    const query = `labelSelector=app.kubernetes.io/instance=${name}`;
    const lists = KINDS.filter(([, kind]) => kind === (only ?? kind)).map(async ([apiVersion, kind]) =>
      (await cluster.api.list({ apiVersion, kind }, query)).map((item) => ({ ...item, apiVersion, kind })),
    );
    return (await Promise.all(lists)).flat();
  }

  return {
    command,
    succeed,
    madeFor,
    homeOf: ({ name }) => object('v1', 'Namespace', `kube-ensure-${name}`),
    install(s, objects, ...flags) {
      s.ship(objects);
      return succeed(s, 'install', s.folder, ...flags);
    },
    revisionsOf: async (s, kind) =>
      [
        ...new Set(
          (await madeFor(s, kind)).flatMap(({ metadata }) => metadata.labels['kube-ensure.io/revision'] ?? []),
        ),
      ].sort(),
  };
}
