import { traitsOf } from '../model/kinds.ts';
import { INJECTED_LABEL, inventoryNameOf, REVISION_LABEL } from '../model/names.ts';
import { describe, isNamespace, referenceTo, type KubeObject, type Metadata } from '../model/object.ts';
import { rbacFor, type Rbac, type RbacRequest } from '../policy/rbac/rbac.ts';
import { labelsFor } from '../policy/rbac/roles.ts';
import type { ContainerRequest } from './container.ts';
import { inject, type Host } from './inject.ts';
import type { Part, Program } from './pack.ts';
import type { PodSettings } from './settings.ts';
import { deploymentFor, jobFor } from './workloads.ts';

export interface DeployRequest extends Pick<RbacRequest, 'bundle' | 'previous'> {
  settings: PodSettings;
  parts: readonly Part[];
  /** Absent if the settings name an image. */
  program: Program | undefined;
  host: Host | undefined;
  createsNamespaces: boolean;
  isOpenShift: boolean;
}

export interface Deployable {
  /** In an order in which they can be applied. */
  objects: KubeObject[];
  rbac: Rbac;
  serviceAccount: RbacRequest['serviceAccount'];
  warnings: string[];
}

/** All that it takes to keep a bundle from a pod. */
export function objectsFor(request: DeployRequest): Deployable {
  const { bundle, previous, settings, parts, program, host, isOpenShift } = request;
  const name = inventoryNameOf(bundle.name);
  const labels = labelsFor(bundle.name);
  const metadata = { name, namespace: host?.namespace ?? bundle.stateNamespace, labels };
  // Without an account of its own, a workload has the one that every other pod in its namespace may have too.
  const serviceAccount = { namespace: metadata.namespace, name: host?.serviceAccount ?? name };
  const constraint = isOpenShift && settings.hostNetwork && !host ? 'hostnetwork-v2' : undefined;
  const rbac = rbacFor({ ...settings, bundle, previous, serviceAccount, constraint, revision: bundle.revision });

  const secretNameOf = ({ id }: Part): string => `${name}-${id}`;
  const container: ContainerRequest = {
    ...settings,
    isOpenShift,
    bundleSecrets: parts.map(secretNameOf),
    program: program && { secret: secretNameOf(program), digest: program.digest },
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
      ? inject(host, container, serviceAccount.name, {
          [INJECTED_LABEL]: bundle.name,
          [REVISION_LABEL]: bundle.revision,
        })
      : settings.form === 'job'
        ? jobFor(container, metadata)
        : deploymentFor(container, metadata),
  ];
  // A `kubectl delete` of the output must not reach these.
  const leftOut = others.filter((object) => traitsOf(object).holdsData && !namespaces.includes(object));
  const warnings = [
    leftOut.length > 0 &&
      'these hold data, so they are left out of the output, and you have to apply them yourself: ' +
        leftOut.map((object) => describe(referenceTo(object))).join(', '),
    host &&
      !host.serviceAccount &&
      `the workload names no ServiceAccount, so it gets ${serviceAccount.name}, without the rights and pull secrets of default`,
    serviceAccount.name === 'default' &&
      `every pod in ${serviceAccount.namespace} that names no other ServiceAccount gets these rights too`,
  ].filter((warning) => typeof warning === 'string');
  return { objects, rbac, serviceAccount, warnings };

  /** The file may be the output of an earlier injection. */
  function isOurs({ metadata: { labels: present = {} } }: KubeObject): boolean {
    return Object.entries(labels).every(([key, value]) => present[key] === value);
  }
}

function secretOf({ files }: Part, metadata: Metadata): KubeObject {
  const data = Object.fromEntries(Object.entries(files).map(([key, bytes]) => [key, bytes.toString('base64')]));
  return { apiVersion: 'v1', kind: 'Secret', metadata, immutable: true, data };
}
