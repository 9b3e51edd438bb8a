import { warnOfLeftOut } from '../bundle/left-out.ts';
import { keepsRunning, memoryMibFor, type Form } from '../deploy/container.ts';
import { readHost } from '../deploy/inject.ts';
import { objectsFor } from '../deploy/objects.ts';
import { packBundle, packProgram } from '../deploy/pack.ts';
import { InputError } from '../model/errors.ts';
import { describe, isSecret, referenceTo } from '../model/object.ts';
import { countOf } from '../util/text.ts';
import { EXIT } from './exit.ts';
import type { FlagName } from './flags.ts';
import type { Invocation } from './invocation.ts';
import { warnOfMisspeltTiers } from './mistakes.ts';
import { printObjects } from './printed.ts';
import { checkOneStandardInput, notesOn, rbacRequestOf } from './rbac.ts';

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

export async function manifests(invocation: Invocation): Promise<number> {
  const { flags, logger } = invocation;
  const form = formOf(invocation);
  checkOneStandardInput([...invocation.operands, flags.inject, ...(flags.previous ?? [])]);
  const { bundle, parts } = await packBundle(invocation.paths, invocation.loadOptions);
  warnOfLeftOut(logger, bundle);
  warnOfMisspeltTiers(invocation, bundle);
  const host =
    flags.inject === undefined ? undefined : await readHost(flags.inject, bundle.name, flags.namespace ?? 'default');
  const rights = await rbacRequestOf(invocation, bundle);
  const request = {
    ...rights,
    form,
    host,
    parts,
    image: flags.image,
    mirrors: bundle.mirrors,
    program: flags.image === undefined ? packProgram(invocation.programFolder) : undefined,
    flags: invocation.wordsFor([...CARRIED, keepsRunning(form) ? 'interval' : 'allowStandby']),
    deadlineMs: invocation.options().deadlineMs,
    // To prune the release before, it reads those objects.
    memoryMib: flags.memory ?? Math.max(memoryMibFor(bundle.manifests), memoryMibFor(rights.previous)),
    replicas: flags.replicas ?? DEFAULT_REPLICAS,
    createsNamespaces: flags.createNamespace ?? false,
  };
  const { objects, rbac, serviceAccount, leftOut } = objectsFor(request);

  const secrets = [...bundle.manifests, ...(host?.others ?? []).map(referenceTo)].filter(isSecret);
  const warnings = [
    secrets[0] &&
      `the output holds the values of ${secrets.length > 1 ? countOf(secrets.length, 'Secret') : describe(secrets[0])}, ` +
        'not encrypted: keep it out of version control and logs',
    leftOut.length > 0 &&
      'these hold data, so they are left out of the output, and you have to apply them yourself: ' +
        leftOut.map((object) => describe(referenceTo(object))).join(', '),
    host &&
      !host.serviceAccount &&
      `the workload names no ServiceAccount, so it gets ${serviceAccount.name}, without the rights and pull secrets of default`,
    serviceAccount.name === 'default' &&
      `every pod in ${serviceAccount.namespace} that names no other ServiceAccount gets these rights too`,
  ];
  for (const warning of warnings) if (warning) logger.warn({}, warning);
  const comment = [
    `Revision ${bundle.revision} of the bundle ${bundle.name}. Apply it with kubectl apply --server-side.`,
    '',
    ...notesOn({ ...request, serviceAccount }, rbac),
  ];
  printObjects(invocation, bundle, comment, objects);
  return EXIT.done;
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
