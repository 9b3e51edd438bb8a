import { warnOfLeftOut } from '../bundle/left-out.ts';
import type { Found } from '../bundle/read.ts';
import { memoryMibFor } from '../deploy/container.ts';
import { readHost, type Host } from '../deploy/inject.ts';
import { packBundle, type PackableBundle } from '../deploy/pack.ts';
import { readPodSpec } from '../deploy/pod-spec.ts';
import { keepsRunning, type Form, type PodSettings } from '../deploy/settings.ts';
import type { Manifest } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import type { FlagName } from './flags.ts';
import type { Invocation } from './invocation.ts';
import { warnOfMisspeltTiers } from './mistakes.ts';
import { checkOneStandardInput, rbacRequestOf } from './rbac.ts';

/** The paths and flags that `manifests` and `install` share. */
export interface PodRequest extends PackableBundle {
  settings: PodSettings;
  host: Host | undefined;
  previous: readonly Manifest[];
  podSpec: Found | undefined;
}

/** The flags that go into the pod. The bundle's settings travel with the bundle. */
const CARRIED: FlagName[] = [
  'wait',
  'adopt',
  'noPrune',
  'noHistory',
  'allowMassPrune',
  'allowDowngrade',
  'owner',
  'deadline',
  'concurrency',
  'requestTimeout',
  'migrationSettle',
];
const DEFAULT_REPLICAS = 2;

export async function readPodRequest(invocation: Invocation): Promise<PodRequest> {
  const { flags, logger } = invocation;
  const form = formOf(invocation);
  checkOneStandardInput([...invocation.operands, flags.inject, flags.podSpec, ...(flags.previous ?? [])]);
  const packable = await packBundle(invocation.paths, invocation.loadOptions);
  const { bundle } = packable;
  warnOfLeftOut(logger, bundle);
  warnOfMisspeltTiers(invocation, bundle);
  const host =
    flags.inject === undefined ? undefined : await readHost(flags.inject, bundle.name, flags.namespace ?? 'default');
  const podSpec = flags.podSpec === undefined ? undefined : await readPodSpec(flags.podSpec);
  const { previous, anyName, history, owner } = await rbacRequestOf(invocation, bundle);
  const { deadlineMs, wait, adopt, prune, allowMassPrune } = invocation.options();
  const settings: PodSettings = {
    ...{ form, anyName, history, owner, deadlineMs },
    image: flags.image,
    mirrors: (bundle.mirrors ?? []).map((mirrors) => [...mirrors]),
    flags: invocation.wordsFor([...CARRIED, keepsRunning(form) ? 'interval' : 'allowStandby']),
    tuning: {
      wait,
      adopt,
      prune,
      history,
      allowMassPrune,
      allowDowngrade: flags.allowDowngrade ?? keepsRunning(form),
      owner: flags.owner,
    },
    // To prune the release before, it reads those objects.
    memoryMib: flags.memory ?? Math.max(memoryMibFor(bundle.manifests), memoryMibFor(previous)),
    replicas: flags.replicas ?? DEFAULT_REPLICAS,
    hostNetwork: flags.hostNetwork ?? podSpec?.object.hostNetwork === true,
    apiServer: flags.apiServer,
    podSpec: podSpec?.object,
  };
  return { ...packable, settings, host, previous, podSpec };
}

function formOf({ flags, usesShippedBundle }: Invocation): Form {
  const { inject, replicas, form = inject === undefined ? 'deployment' : 'sidecar' } = flags;
  const isInjected = form === 'sidecar' || form === 'init-container';
  // The stock bundle would replace an installed one of the same name.
  if (usesShippedBundle) throw new InputError('which bundle? Name its folder, or - for standard input');
  if (isInjected && inject === undefined)
    throw new InputError(`--form ${form} needs --inject FILE, with your workload`);
  if (!isInjected && inject !== undefined)
    throw new InputError(`--form ${form} is a workload of its own: for --inject, use sidecar or init-container`);
  if (replicas !== undefined && form !== 'deployment') throw new InputError('--replicas is for --form deployment only');
  return form;
}
