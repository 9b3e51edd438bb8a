import { withConnection, withInstalled, type Installed } from '../commands/installed.ts';
import { liveInstances } from '../commands/instances.ts';
import { once } from '../commands/once.ts';
import type { Options } from '../commands/options.ts';
import { listWorkloads } from '../commands/pods.ts';
import { bundleSecretOf, podSpecOf, type Host } from '../deploy/inject.ts';
import { objectsFor } from '../deploy/objects.ts';
import type { PackableBundle, Program } from '../deploy/pack.ts';
import type { PodSettings } from '../deploy/settings.ts';
import { hasCode } from '../kube/api-error.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Manifest } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { describe, isSecret, keyOf, referenceTo, type KubeObject } from '../model/object.ts';
import { isChange, OUTCOMES, type ObjectReport, type Report } from '../model/outcome.ts';
import { readinessOf } from '../policy/readiness.ts';
import { describeSelection, select } from '../policy/selection.ts';
import { clearAway } from './clear-away.ts';
import * as namespaces from './namespaces.ts';
import { apply, causeOf, discard, FIELD_MANAGER, read } from './own-objects.ts';
import { InstallError, preflight } from './preflight.ts';
import { listReleases, markFailed, markLatest, releaseWith, type InstallRecord } from './releases.ts';
import { findApiServer, isOpenShift, placeState } from './site.ts';
import { awaitRollout } from './wait.ts';

export interface InstallRequest extends PackableBundle {
  settings: PodSettings;
  program(): Program;
  host: Host | undefined;
  previous: readonly Manifest[];
  detach: boolean;
}

/** Applies what `manifests` prints. Each step can be repeated, so a second run finishes one that was cut off. */
export async function install(request: InstallRequest, access: Access, given: Options): Promise<Report> {
  const options = { ...given, ...request.settings.tuning };
  const { name, revision } = request.bundle;
  let applied: Report | undefined;
  try {
    const bundle = await withConnection(access, options, {}, (connected) => placeState(connected, request.bundle));
    /** Each has the whole deadline, as has each pass over the bundle. */
    const step = <T>(work: (installed: Installed) => Promise<T>): Promise<T> =>
      withInstalled(bundle, access, options, work, FIELD_MANAGER);

    const { objects, missing, plan, isRunning } = await step((installed) =>
      prepare(installed, { ...request, bundle }, access, options),
    );
    if (!isRunning) {
      await step(async (installed) => {
        for (const namespace of missing)
          if (!namespaces.isDeclared(namespace, bundle)) await namespaces.create(installed, namespace);
      });
      options.logger.info({}, `no instance is running, so ${describeSelection(bundle)} is applied from here`);
      applied = await once(bundle, access, options);
    }
    return await step(async (installed) => {
      for (const namespace of missing) await namespaces.create(installed, namespace);
      const { selection } = installed.state.inventory;
      if (applied && !applied.standby && selection && selection.revision !== revision)
        throw new InstallError(
          `another install has applied ${describeSelection(selection)} meanwhile: run this one again to replace it`,
        );
      const { secret, record } = await deliver(installed, { ...request, bundle }, objects);
      if (applied && !applied.ok && !applied.standby) return applied;
      if (!request.detach) {
        await awaitRollout(installed, objects.at(-1)!, revision).catch(async (error: unknown) => {
          if (!options.signal?.aborted) await step((later) => markFailed(later, secret, record)).catch(() => undefined);
          throw error;
        });
        // It reports what the pods have done, and prunes without their delay.
        if (!applied?.ok) applied = withChangesOf(plan, await once(bundle, access, options));
      }
      const report = applied ?? leftToPods(plan);
      const hasObsolete = report.objects.some(({ source, outcome }) => !source && !isChange(outcome));
      await clearAway(installed, { objects, isDetached: request.detach, hasObsolete });
      return report;
    });
  } catch (error) {
    options.signal?.throwIfAborted();
    if (!(error instanceof ClusterError)) throw error;
    const mayMove = hasCode(error, 403) && request.bundle.isStateNamespaceAssumed;
    const reason = causeOf(error) + (mayMove ? ', or name a namespace of yours with --state-namespace' : '');
    options.logger.error({}, reason);
    const objects = error instanceof InstallError ? error.objects : (applied?.objects ?? []);
    return { bundle: name, revision, ok: false, standby: false, reason, objects };
  }
}

interface Prepared {
  objects: KubeObject[];
  /** Namespaces. */
  missing: KubeObject[];
  plan: Report;
  isRunning: boolean;
}

/** It writes nothing. */
async function prepare(
  installed: Installed,
  request: InstallRequest,
  access: Access,
  options: Options,
): Promise<Prepared> {
  const { bundle, host } = request;
  const { selection } = installed.state.inventory;
  if (select(selection, { ...bundle, id: '', allowDowngrade: options.allowDowngrade }, []).role === 'create-only')
    throw new InstallError(
      `the cluster has the higher ${describeSelection(selection!)}, so nothing was changed: pass --allow-downgrade to go back`,
    );

  const settings = await completed(installed, request);
  const { objects, warnings } = objectsFor({
    ...{ ...request, settings, createsNamespaces: false },
    parts: request.partsFor(bundle.stateNamespace),
    program: settings.image === undefined ? request.program() : undefined,
    isOpenShift: await isOpenShift(installed),
  });
  for (const warning of warnings) options.logger.warn({}, warning);
  const missing = await namespaces.findMissing(installed, objects, bundle, settings.hostNetwork && !host);
  const plan = await preflight(installed, { bundle, objects, missing }, access, options);
  return { objects, missing, plan, isRunning: (await liveInstances(installed, installed.state.leases)).length > 0 };
}

/** The settings, with what the cluster tells of the network. */
async function completed(installed: Installed, { settings, host }: InstallRequest): Promise<PodSettings> {
  const { client, options } = installed.connection;
  // An apply leaves a field that somebody has patched in, and on the host's network a port would stop the rollout.
  const isPatchedIn = ({ kind, metadata }: KubeObject): boolean =>
    kind === 'Deployment' &&
    (metadata.managedFields ?? []).some(
      ({ manager, fieldsV1 }) => manager !== FIELD_MANAGER && JSON.stringify(fieldsV1).includes('"f:hostNetwork"'),
    );
  const workloads = host ? [] : await installed.retry(() => listWorkloads(client, installed.location));
  const hostNetwork =
    settings.hostNetwork || workloads.some((it) => isPatchedIn(it) && podSpecOf(it).hostNetwork === true);
  if (settings.apiServer || !(hostNetwork || (host && podSpecOf(host.workload).hostNetwork === true)))
    return { ...settings, hostNetwork };
  const apiServer = await findApiServer(installed);
  options.logger.info({}, `the pods will reach the API server at ${apiServer}; --api-server names another address`);
  return { ...settings, hostNetwork, apiServer };
}

/** Writes the pod's objects. The release is recorded first, and the workload comes last. */
async function deliver(
  installed: Installed,
  { bundle, settings, host }: InstallRequest,
  objects: KubeObject[],
): Promise<{ secret: KubeObject; record: InstallRecord }> {
  const { connection, location, retry } = installed;
  const workload = objects.at(-1)!;
  const secrets = objects.filter((object) => isSecret(object) && object.immutable && !host?.others.includes(object));
  const [first] = secrets as [KubeObject];
  const program = settings.image === undefined ? secrets.at(-1)!.metadata.name : undefined;
  const record = {
    stateNamespace: bundle.stateNamespace,
    version: bundle.version,
    settings,
    program,
    host: host && referenceTo(workload),
  };

  const live = await read(installed, workload);
  const known = await listReleases(installed, location, [workload.metadata.namespace!]);
  await apply(installed, first);
  await markLatest(
    installed,
    known,
    first,
    record,
    live && releaseWith(known.releases, bundleSecretOf(podSpecOf(live))),
  );
  for (const object of objects) if (object !== first && object !== workload) await apply(installed, object);

  // A Job that has ended does not run again, and a retry of an earlier one would bring its release back.
  const hasEnded = (job: KubeObject): boolean => job.kind === 'Job' && readinessOf(job).state !== 'pending';
  for (const other of await retry(() => listWorkloads(connection.client, location)))
    if (keyOf(referenceTo(other)) !== keyOf(referenceTo(workload)) || hasEnded(other)) await discard(installed, other);
  await apply(installed, workload);
  connection.options.logger.info({}, `${describe(referenceTo(workload))} has ${describeSelection(bundle)}`);
  return { secret: first, record };
}

const foreseen = (object: ObjectReport): ObjectReport => {
  const { apiVersion, kind, namespace, name, tier, source, outcome, reason, overwritten, recreated } = {
    ...object,
    ...object.whenSelected,
  };
  return { apiVersion, kind, namespace, name, tier, source, outcome, reason, overwritten, recreated };
};

/** The last pass finds an object as it should be. The plan says what had to change for that. */
function withChangesOf(plan: Report, last: Report): Report {
  const changes = new Map(
    plan.objects
      .map(foreseen)
      .filter(({ outcome }) => isChange(outcome))
      .map((it) => [keyOf(it), it]),
  );
  const objects = last.objects.map((object) => {
    const change = changes.get(keyOf(object));
    changes.delete(keyOf(object));
    return change && object.outcome === 'unchanged' ? { ...object, ...change } : object;
  });
  const gone = last.reason ? [] : [...changes.values()].filter(({ source }) => !source);
  const rankOf = ({ outcome }: ObjectReport): number => OUTCOMES.indexOf(outcome);
  return { ...last, objects: [...objects, ...gone].sort((left, right) => rankOf(left) - rankOf(right)) };
}

/** With `--detach`, nobody has seen the release arrive. */
function leftToPods({ bundle, revision, objects }: Report): Report {
  const deferred = (object: ObjectReport): ObjectReport =>
    object.outcome === 'unchanged'
      ? object
      : { ...object, outcome: 'deferred', reason: 'left to the pods', overwritten: undefined, recreated: undefined };
  return { bundle, revision, ok: true, standby: false, objects: objects.map(foreseen).map(deferred) };
}
