import { withConnection, withInstalled, type Installed } from '../commands/installed.ts';
import { liveInstances } from '../commands/instances.ts';
import type { Options } from '../commands/options.ts';
import { listIfAllowed, listInjectedPods, listWorkloads } from '../commands/pods.ts';
import { remove, type Removal } from '../commands/remove.ts';
import { bundleSecretOf, podSpecOf } from '../deploy/inject.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { LEASES, PODS, SECRETS, SERVICE_ACCOUNTS } from '../kube/resources.ts';
import { ClusterError } from '../model/errors.ts';
import { inventoryNameOf, replacedValuesNameOf, STATE_LABEL } from '../model/names.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import type { ObjectReport, Outcome, Report } from '../model/outcome.ts';
import { podSpecPathOf } from '../model/pod-spec.ts';
import { explainPause } from '../policy/pause.ts';
import { isOver } from '../policy/pod-problem.ts';
import { selectorFor } from '../policy/rbac/roles.ts';
import type { StateLocation } from '../state/store.ts';
import * as clock from '../util/clock.ts';
import { unique } from '../util/collections.ts';
import { deleteIfEmpty, findCreated } from './namespaces.ts';
import { causeOf, discard, listLabelled, listRbac, read } from './own-objects.ts';
import { listReleases, secretsOf, type Releases } from './releases.ts';
import { placeState } from './site.ts';
import { until } from './wait.ts';

// A pod on a dead node never goes.
const TERMINATION_MS = 45_000;
const MADE = 'install made it';

const reportOf = (object: KubeObject, outcome: Outcome, reason: string): ObjectReport => ({
  ...referenceTo(object),
  tier: 'mandatory',
  outcome,
  reason,
});

/** Stops the pods, removes the bundle, and deletes what `install` made. After a failure, the rest stays for a second run. */
export async function uninstall(
  given: StateLocation,
  access: Access,
  options: Options,
  removal: Removal,
): Promise<Report> {
  let report: Report = { bundle: given.name, revision: '', ok: true, standby: false, objects: [] };
  const own: ObjectReport[] = [];
  const erase = async (installed: Installed, objects: readonly KubeObject[]): Promise<void> => {
    for (const object of objects) {
      if (!removal.dryRun) await discard(installed, object);
      // The Secrets and the RBAC would push the bundle's own objects off the screen.
      if (removal.dryRun || podSpecPathOf(object)) own.push(reportOf(object, 'pruned', MADE));
    }
  };
  try {
    const location = await withConnection(access, options, {}, (connected) => placeState(connected, given));
    const namespaces = await withInstalled(location, access, options, async (installed) => {
      await checkFree(installed, await listReleases(installed, location));
      await erase(installed, await installed.retry(() => listWorkloads(installed.connection.client, location)));
      if (!removal.dryRun) await awaitStop(installed, own.length > 0);
      return unique([
        location.stateNamespace,
        ...[...installed.state.inventory.entries().values()].map(({ namespace }) => namespace),
      ]);
    });
    // The instances that a dry run of `remove` would object to are those that are stopped first.
    report = { ...(await remove(location, access, options, removal)), ...(own.length > 0 && { refusal: undefined }) };
    if (report.ok) {
      await withInstalled(location, access, options, async (installed) => {
        await erase(installed, await findMade(installed, namespaces.filter(Boolean)));
        own.push(...(await findLeft(installed, removal)));
      });
    }
  } catch (error) {
    options.signal?.throwIfAborted();
    if (!(error instanceof ClusterError)) throw error;
    report = { ...report, ok: false, reason: causeOf(error) };
    options.logger.error({}, report.reason!);
  }
  return { ...report, objects: [...report.objects, ...own] };
}

/** What would stop the removal must not be found only after the pods have gone. */
async function checkFree(installed: Installed, { releases }: Releases): Promise<void> {
  const { connection, location, state, retry } = installed;
  const [pause] = state.inventory.pauses.inForce;
  if (pause) throw new ClusterError('terminal', `${explainPause(pause)}: resume it first`);
  const reference = releases.at(-1)?.record?.host;
  const host =
    reference &&
    (await read(installed, { ...reference, metadata: { namespace: reference.namespace, name: reference.name } }));
  const [user] =
    host && bundleSecretOf(podSpecOf(host))
      ? [host]
      : await retry(() => listInjectedPods(connection.client, location.name));
  if (user)
    throw new ClusterError(
      'terminal',
      `${describe(referenceTo(user))} has kube-ensure in it: apply your workload without it first`,
    );
}

function awaitStop(installed: Installed, hadWorkloads: boolean): Promise<void> {
  const { connection, location, state, retry } = installed;
  const pods = { resource: PODS, namespace: location.stateNamespace, labelSelector: selectorFor(location.name) };
  const patientUntil = clock.now() + Math.min(TERMINATION_MS, connection.options.deadlineMs / 2);
  return until(installed, 'waiting for the pods to stop', async () => {
    const left = await retry(() => listIfAllowed(connection.client, pods));
    // One that is still starting has no Lease yet, and one that is terminating may need the bundle's CNI.
    const pod = left.find((it) => !isOver(it) || (it.metadata.deletionTimestamp && clock.now() < patientUntil));
    if (pod) return { reason: `${describe(referenceTo(pod))} has not been deleted: delete it` };
    if (!hadWorkloads && left.length === 0) return undefined;
    const [instance] = await liveInstances(installed, state.leases);
    return (
      instance && { reason: `the instance ${instance.id} is running, and would put everything back: stop it first` }
    );
  });
}

/** In the order of their deletion. The Secrets and the account tell a second run where to look, so they come last. */
async function findMade(installed: Installed, namespaces: readonly string[]): Promise<KubeObject[]> {
  const { connection, location, retry } = installed;
  const { name, stateNamespace } = location;
  const { releases, programs } = await listReleases(installed, location);
  const secrets = [...programs, ...secretsOf(releases)];
  const homes = unique([stateNamespace, ...secrets.map(({ metadata }) => metadata.namespace!)]);
  const accounts = await listLabelled(installed, SERVICE_ACCOUNTS, name, homes, 'metadata');
  const leases = { resource: LEASES, namespace: stateNamespace, labelSelector: `${STATE_LABEL}=${name}` };
  return [
    ...(await listRbac(installed, name, homes, unique([...homes, ...namespaces]))),
    ...(await retry(() => listIfAllowed(connection.client, leases, 'metadata'))),
    ...secrets,
    ...accounts.filter(
      ({ metadata }) => homes.includes(metadata.namespace!) && metadata.name === inventoryNameOf(name),
    ),
  ];
}

/** Deletes the namespaces that are empty now, and reports what stays. */
async function findLeft(installed: Installed, { dryRun }: Removal): Promise<ObjectReport[]> {
  const { connection, location, retry } = installed;
  const replaced = {
    resource: SECRETS,
    namespace: location.stateNamespace,
    fieldSelector: `metadata.name=${replacedValuesNameOf(location.name)}`,
  };
  const values = await retry(() => listIfAllowed(connection.client, replaced, 'metadata'));
  const reports = values.map((secret) =>
    reportOf(secret, 'orphaned', 'it has the last values of deleted or changed Secrets'),
  );
  for (const namespace of await findCreated(installed, location.name)) {
    const obstacle = dryRun ? undefined : await deleteIfEmpty(installed, namespace);
    const reason = obstacle ?? (dryRun ? `${MADE}, and it goes unless something else is in it` : MADE);
    reports.push(reportOf(namespace, obstacle ? 'orphaned' : 'pruned', reason));
  }
  return reports;
}
