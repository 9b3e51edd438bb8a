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
import { notesOn, rbacRequestOf } from './rbac.ts';
import { asYaml } from './yaml.ts';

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
    program: flags.image === undefined ? packProgram(invocation.programFolder) : undefined,
    flags: invocation.wordsFor([...CARRIED, keepsRunning(form) ? 'interval' : 'allowStandby']),
    deadlineMs: invocation.options().deadlineMs,
    // To prune the release before, it reads those objects.
    memoryMib: flags.memory ?? Math.max(memoryMibFor(bundle.manifests), memoryMibFor(rights.previous)),
    replicas: flags.replicas ?? DEFAULT_REPLICAS,
    createsNamespaces: flags.createNamespace,
  };
  const { objects, rbac, serviceAccount, presumed } = objectsFor(request);

  const secrets = [...bundle.manifests, ...(host?.others ?? []).map(referenceTo)].filter(isSecret);
  const warnings = [
    secrets[0] &&
      `the output holds the values of ${secrets.length > 1 ? countOf(secrets.length, 'Secret') : describe(secrets[0])}, ` +
        'not encrypted: keep it out of version control and logs',
    presumed.length > 0 &&
      flags.createNamespace === undefined &&
      `these namespaces must exist before it is applied; if none does, pass --create-namespace: ${presumed.join(', ')}`,
    host &&
      !host.serviceAccount &&
      `the workload names no ServiceAccount, so it gets ${serviceAccount.name}, without the rights and pull secrets of default`,
    serviceAccount.name === 'default' &&
      `every pod in ${serviceAccount.namespace} that names no other ServiceAccount gets these rights too`,
  ];
  for (const warning of warnings) if (warning) logger.warn({}, warning);
  const comment = [
    `Revision ${bundle.revision} of the bundle ${bundle.name}. Apply it with kubectl apply --server-side.`,
    'Never give it to kubectl delete, which would delete its Namespaces with all that is in them.',
    'The apply takes from a Namespace the labels that an earlier one gave it. --create-namespace=false prints none.',
    '',
    ...notesOn({ ...request, serviceAccount }, rbac),
  ];
  invocation.print({ apiVersion: 'v1', kind: 'List', items: objects }, () => asYaml(comment, objects));
  return EXIT.done;
}

function formOf({ flags, operands, usesShippedBundle }: Invocation): Form {
  const { inject, replicas, form = inject === undefined ? 'deployment' : 'sidecar' } = flags;
  const isInjected = form === 'sidecar' || form === 'init-container';
  // The stock bundle would replace an installed one of the same name.
  if (usesShippedBundle) throw new InputError('which bundle? Name its folder, or - for standard input');
  if (isInjected && inject === undefined)
    throw new InputError(`--form ${form} needs --inject FILE, with your workload`);
  if (!isInjected && inject !== undefined)
    throw new InputError(`--form ${form} is a workload of its own: for --inject, use sidecar or init-container`);
  if (replicas !== undefined && form !== 'deployment') throw new InputError('--replicas is for --form deployment only');
  if ([operands.includes('-'), inject === '-', flags.previous === '-'].filter(Boolean).length > 1)
    throw new InputError('standard input can be read only once: put the others into files');
  return form;
}
