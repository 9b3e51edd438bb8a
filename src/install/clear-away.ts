import type { Installed } from '../commands/installed.ts';
import { REVISION_LABEL } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { DIGEST_LABEL } from '../policy/rbac/roles.ts';
import { unique } from '../util/collections.ts';
import { bundleSecretOf, podSpecOf } from '../deploy/inject.ts';
import { discard, listRbac, read } from './own-objects.ts';
import { listReleases, releaseWith, secretsOf, type Release } from './releases.ts';

const KEPT_RELEASES = 5;
const KEPT_RBAC = 2;

interface Done {
  /** What has just been applied. */
  objects: readonly KubeObject[];
  /** The pods of the release before may still run. */
  isDetached: boolean;
  /** Something has yet to be pruned, for which the pod needs the rights of an earlier release. */
  hasObsolete: boolean;
}

/** All installs of the last bundles. */
function lastOf(releases: readonly Release[], count: number): Release[] {
  const idOf = ({ revision, secrets }: Release): string => revision ?? secrets[0]!.metadata.name;
  const ids = unique(releases.map(idOf).reverse()).slice(0, count);
  return releases.filter((release) => ids.includes(idOf(release)));
}

/** Deletes the Secrets and the RBAC of old releases. */
export async function clearAway(installed: Installed, { objects, isDetached, hasObsolete }: Done): Promise<void> {
  const { location, state, retry } = installed;
  const workload = objects.at(-1)!;
  const home = workload.metadata.namespace!;
  // Another install records its release before it makes any of these. So in this order, none is taken for a stray.
  const namespaces = unique(objects.flatMap(({ metadata }) => metadata.namespace ?? []));
  const rbac = hasObsolete ? [] : await listRbac(installed, location.name, [home, location.stateNamespace], namespaces);
  const { releases, programs } = await listReleases(installed, location, [home]);
  const live = await read(installed, workload);
  await retry(() => state.inventory.refresh());

  const selected = releases.findLast(({ revision }) => revision === state.inventory.selection?.revision);
  const inUse = [selected, live && releaseWith(releases, bundleSecretOf(podSpecOf(live)))].filter(
    (it) => it !== undefined,
  );
  const kept = [...lastOf(releases, KEPT_RELEASES), ...inUse];
  // A release of 0.1.0 has no revision on its Secrets, and neither have its roles.
  const revisions = [...lastOf(releases, KEPT_RBAC), ...inUse].map(({ revision }) => revision);
  const { labels: own = {} } = objects.find(({ metadata }) => metadata.labels?.[DIGEST_LABEL])!.metadata;
  const isReplaced = ({ metadata: { labels = {} } }: KubeObject): boolean =>
    !isDetached && labels[REVISION_LABEL] === own[REVISION_LABEL] && labels[DIGEST_LABEL] !== own[DIGEST_LABEL];
  const isUnused = ({ metadata }: KubeObject): boolean =>
    kept.every(({ record }) => record && record.program !== metadata.name);
  const old = [
    ...rbac.filter((object) => !revisions.includes(object.metadata.labels?.[REVISION_LABEL]) || isReplaced(object)),
    ...(isDetached ? [] : programs.filter(isUnused)),
    ...secretsOf(releases.filter(({ secrets }) => !kept.some((release) => release.secrets === secrets))),
  ];
  for (const object of old) await discard(installed, object);
}
