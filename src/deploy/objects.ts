import { traitsOf } from '../model/kinds.ts';
import { inventoryNameOf } from '../model/names.ts';
import { isNamespace, type KubeObject, type Metadata } from '../model/object.ts';
import { rbacFor, type Rbac, type RbacRequest } from '../policy/rbac/rbac.ts';
import { labelsFor, REVISION_LABEL } from '../policy/rbac/roles.ts';
import type { ContainerRequest } from './container.ts';
import { inject, type Host } from './inject.ts';
import type { Part } from './pack.ts';
import { deploymentFor, jobFor } from './workloads.ts';

interface DeployRequest extends Omit<ContainerRequest, 'secrets'>, Omit<RbacRequest, 'serviceAccount'> {
  parts: readonly Part[];
  program: Part | undefined;
  replicas: number;
  host: Host | undefined;
  createsNamespaces: boolean;
}

interface Deployable {
  /** In an order in which they can be applied. */
  objects: KubeObject[];
  rbac: Rbac;
  serviceAccount: RbacRequest['serviceAccount'];
  /** Objects of the host's file that hold data, which a `kubectl delete` of the output must not reach. */
  leftOut: KubeObject[];
}

/** All that it takes to keep a bundle from a pod. */
export function objectsFor(request: DeployRequest): Deployable {
  const { bundle, parts, program, host, form } = request;
  const name = inventoryNameOf(bundle.name);
  const labels = labelsFor(bundle.name);
  const metadata = { name, namespace: host?.namespace ?? bundle.stateNamespace, labels };
  // Without an account of its own, a workload has the one that every other pod in its namespace may have too.
  const serviceAccount = { namespace: metadata.namespace, name: host?.serviceAccount ?? name };
  const rbac = rbacFor({ ...request, serviceAccount, revision: bundle.revision });

  const secretNameOf = ({ id }: Part): string => `${name}-${id}`;
  const container = {
    ...request,
    secrets: { bundle: parts.map(secretNameOf), program: program && secretNameOf(program) },
  };
  const ofRelease = { ...metadata, labels: { ...labels, [REVISION_LABEL]: bundle.revision } };
  const others = host?.others.filter((object) => !isOurs(object)) ?? [];
  const namespaces = request.createsNamespaces ? others.filter(isNamespace) : [];
  const objects = [
    ...namespaces,
    ...(serviceAccount.name === name ? [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata }] : []),
    ...rbac.objects,
    ...parts.map((part) => secretOf(part, { ...ofRelease, name: secretNameOf(part) })),
    ...(program ? [secretOf(program, { ...metadata, name: secretNameOf(program) })] : []),
    ...others.filter((object) => !traitsOf(object).holdsData),
    host
      ? inject(host, container, serviceAccount.name)
      : form === 'job'
        ? jobFor(container, metadata)
        : deploymentFor(container, metadata, request.replicas),
  ];
  const leftOut = others.filter((object) => traitsOf(object).holdsData && !namespaces.includes(object));
  return { objects, rbac, serviceAccount, leftOut };

  /** The file may be the output of an earlier injection. */
  function isOurs({ metadata: { labels: present = {} } }: KubeObject): boolean {
    return Object.entries(labels).every(([key, value]) => present[key] === value);
  }
}

function secretOf({ files }: Part, metadata: Metadata): KubeObject {
  const data = Object.fromEntries(Object.entries(files).map(([key, bytes]) => [key, bytes.toString('base64')]));
  return { apiVersion: 'v1', kind: 'Secret', metadata, immutable: true, data };
}
