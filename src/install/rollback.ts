import { loadPacked } from '../bundle/load.ts';
import { withConnection, type Connected } from '../commands/installed.ts';
import type { Options } from '../commands/options.ts';
import { listWorkloads } from '../commands/pods.ts';
import { memoryMibFor } from '../deploy/container.ts';
import { bundleSecretOf, hostAmong, podSpecOf, type Host } from '../deploy/inject.ts';
import type { Part } from '../deploy/pack.ts';
import { keepsRunning } from '../deploy/settings.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Bundle } from '../model/bundle.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { describe, type KubeObject, type Reference } from '../model/object.ts';
import type { Report } from '../model/outcome.ts';
import { describeSelection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { unique } from '../util/collections.ts';
import { quote } from '../util/text.ts';
import { install, type InstallRequest } from './install.ts';
import { read } from './own-objects.ts';
import { listReleases, readParts, releaseWith, type Release } from './releases.ts';
import { placeState } from './site.ts';

interface RollbackRequest extends Pick<InstallRequest, 'program' | 'detach'> {
  /** The start of a revision, or a version. */
  to: string | undefined;
}

/** Installs an earlier bundle again, with the pod's settings of that time and today's program. */
export async function rollback(
  given: StateLocation,
  request: RollbackRequest,
  access: Access,
  options: Options,
): Promise<Report> {
  const earlier = await withConnection(access, options, {}, async (connected): Promise<InstallRequest> => {
    const location = await placeState(connected, given);
    const { releases } = await listReleases(connected, location);
    const latest = releases.findLast(({ record }) => record)?.record;
    if (!latest) {
      const wayOut = 'check --name, or use `kubectl rollout undo` on a workload that `manifests` printed';
      throw new ClusterError(
        'terminal',
        `the namespace ${location.stateNamespace} has no release of ${location.name} that \`install\` made: ${wayOut}`,
      );
    }
    const workloads = latest.host
      ? [await readHost(connected, latest.host)]
      : await connected.retry(() => listWorkloads(connected.connection.client, location));
    const running = workloads
      .map((workload) => releaseWith(releases, bundleSecretOf(podSpecOf(workload))))
      .find(Boolean);
    const { release, bundle, parts } = await choose(connected, releases, running ?? releases.at(-1)!, request.to);
    if (bundle.name !== location.name || bundle.stateNamespace !== location.stateNamespace)
      throw new ClusterError(
        'terminal',
        `the Secret ${release.secrets[0]!.metadata.name} holds another bundle: install that release from its files`,
      );

    const { settings, host: reference } = release.record ?? latest;
    const memoryMib = release.record
      ? settings.memoryMib
      : Math.max(settings.memoryMib, memoryMibFor(bundle.manifests));
    const flags = keepsRunning(settings.form) ? settings.flags : unique([...settings.flags, '--allow-downgrade']);
    const tuning = {
      ...settings.tuning,
      allowDowngrade: true,
      allowMassPrune: settings.tuning.allowMassPrune || options.allowMassPrune,
    };
    const host: Host | undefined =
      reference &&
      hostAmong(
        [{ object: await readHost(connected, reference), folderTier: undefined, placeOf: () => 'the cluster' }],
        '',
        bundle.name,
        '',
      );
    options.logger.info({}, `going back to ${describeSelection(bundle)}`);
    return {
      ...request,
      bundle,
      partsFor: () => parts,
      settings: { ...settings, memoryMib, flags, tuning },
      host,
      previous: [],
    };
  });
  return install(earlier, access, options);
}

async function readHost(connected: Connected, host: Reference): Promise<KubeObject> {
  const live = await read(connected, { ...host, metadata: { namespace: host.namespace, name: host.name } });
  if (!live)
    throw new ClusterError('terminal', `${describe(host)} no longer exists: install that release from its files`);
  return live;
}

async function choose(
  connected: Connected,
  releases: Release[],
  current: Release,
  to: string | undefined,
): Promise<{ release: Release; bundle: Bundle; parts: Part[] }> {
  const open = async (release: Release): ReturnType<typeof choose> => {
    const parts = await readParts(connected, release);
    const bytes = Buffer.concat(parts.flatMap(({ files }) => Object.values(files)));
    return { release, parts, bundle: await loadPacked(bytes, `Secret ${release.secrets[0]!.metadata.name}`) };
  };
  if (to === undefined) {
    const before = releases.slice(0, releases.indexOf(current)).findLast(({ hasFailed }) => !hasFailed);
    if (!before) throw new ClusterError('terminal', 'the cluster has no earlier release: install one from its files');
    return open(before);
  }
  const known = await Promise.all(
    releases.toReversed().map(async (release) => {
      const { revision, version } = release.record
        ? { ...release.record, revision: release.revision! }
        : (await open(release)).bundle;
      return { release, revision, version };
    }),
  );
  const matches = known.filter(
    ({ revision, version }) => version === to || (to.length >= 4 && revision.startsWith(to)),
  );
  if (unique(matches.map(({ revision }) => revision)).length === 1)
    return open((matches.find(({ release }) => !release.hasFailed) ?? matches[0]!).release);
  const fault = matches.length > 1 ? 'names several releases' : 'is not among the releases that are kept';
  throw new InputError(
    `--to: ${quote(to)} ${fault}: name one of ${unique((matches.length > 1 ? matches : known).map(describeSelection)).join(', ')}`,
  );
}
