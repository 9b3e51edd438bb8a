import { inventoryNameOf, SYSTEM_NAMESPACES } from '../model/names.ts';
import { isNamespace, type KubeObject, type Metadata } from '../model/object.ts';
import { rbacFor, type Rbac, type RbacRequest } from '../policy/rbac/rbac.ts';
import { unique } from '../util/collections.ts';
import type { ContainerRequest } from './container.ts';
import { inject, type Host } from './inject.ts';
import type { Part } from './pack.ts';
import { deploymentFor, jobFor } from './workloads.ts';

interface DeployRequest extends Omit<ContainerRequest, 'secrets'>, Omit<RbacRequest, 'serviceAccount'> {
  parts: readonly Part[];
  program: Part | undefined;
  replicas: number;
  host: Host | undefined;
  /** True prints all that are needed, and false none. Else, the state namespace and the bundle's own. */
  createsNamespaces: boolean | undefined;
}

interface Deployable {
  /** In an order in which they can be applied. */
  objects: KubeObject[];
  rbac: Rbac;
  serviceAccount: RbacRequest['serviceAccount'];
  /** The namespaces that the objects need, and that are not among them. */
  presumed: string[];
}

/** All that it takes to keep a bundle from a pod. */
export function objectsFor(request: DeployRequest): Deployable {
  const { bundle, parts, program, host, form } = request;
  const name = inventoryNameOf(bundle.name);
  const labels = { 'app.kubernetes.io/name': 'kube-ensure', 'app.kubernetes.io/instance': bundle.name };
  const metadata = { name, namespace: host?.namespace ?? bundle.stateNamespace, labels };
  // Without an account of its own, a workload has the one that every other pod in its namespace may have too.
  const serviceAccount = { namespace: metadata.namespace, name: host?.serviceAccount ?? name };
  const rbac = rbacFor({ ...request, serviceAccount });

  const secretNameOf = ({ id }: Part): string => `${name}-${id}`;
  const container = {
    ...request,
    secrets: { bundle: parts.map(secretNameOf), program: program && secretNameOf(program) },
  };
  const namespaced = [
    ...(serviceAccount.name === name ? [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata }] : []),
    ...rbac.objects
      .filter((object) => !isNamespace(object))
      .map((object) => ({ ...object, metadata: { ...object.metadata, labels } })),
    ...[...parts, ...(program ? [program] : [])].map((part) =>
      secretOf(part, { ...metadata, name: secretNameOf(part) }),
    ),
    ...(host
      ? [
          ...host.others.filter((object) => !isNamespace(object) && !isOurs(object)),
          inject(host, container, serviceAccount.name),
        ]
      : [form === 'job' ? jobFor(container, metadata) : deploymentFor(container, metadata, request.replicas)]),
  ];

  const theirs = host?.others.filter(isNamespace) ?? [];
  const isTheirs = ({ metadata: { name: own } }: KubeObject): boolean =>
    theirs.some((other) => other.metadata.name === own);
  const namespaces = [
    ...theirs,
    ...(request.createsNamespaces === false
      ? []
      : rbac.objects.filter((object) => isNamespace(object) && !isTheirs(object))),
  ];
  const known = [...SYSTEM_NAMESPACES, ...namespaces.map((object) => object.metadata.name)];
  const presumed = unique(namespaced.flatMap((object) => object.metadata.namespace ?? [])).filter(
    (it) => !known.includes(it),
  );
  // Only on request: an apply of a bare Namespace takes off the labels that an earlier apply put on it.
  const added = request.createsNamespaces ? presumed.splice(0) : [];
  const bare = added.map((it) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: it } }));
  return { objects: [...namespaces, ...bare, ...namespaced], rbac, serviceAccount, presumed };

  /** The file may be the output of an earlier injection. */
  function isOurs({ metadata: { labels: present = {} } }: KubeObject): boolean {
    return Object.entries(labels).every(([key, value]) => present[key] === value);
  }
}

function secretOf({ files }: Part, metadata: Metadata): KubeObject {
  const data = Object.fromEntries(Object.entries(files).map(([key, bytes]) => [key, bytes.toString('base64')]));
  return { apiVersion: 'v1', kind: 'Secret', metadata, immutable: true, data };
}
