import { objectsFor } from '../deploy/objects.ts';
import { packProgram } from '../deploy/pack.ts';
import { placeFault } from '../deploy/pod-spec.ts';
import { describe, isSecret, referenceTo } from '../model/object.ts';
import { countOf } from '../util/text.ts';
import { EXIT } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { readPodRequest, type PodRequest } from './pod.ts';
import { printObjects } from './printed.ts';
import { notesOn } from './rbac.ts';

export async function manifests(invocation: Invocation): Promise<number> {
  const request = await readPodRequest(invocation);
  try {
    print(invocation, request);
  } catch (error) {
    placeFault(request.podSpec)(error);
  }
  return EXIT.done;
}

function print(invocation: Invocation, request: PodRequest): void {
  const { flags, logger } = invocation;
  const { bundle, settings, host } = request;
  const { objects, rbac, serviceAccount, warnings } = objectsFor({
    ...request,
    parts: request.partsFor(bundle.stateNamespace),
    program: settings.image === undefined ? packProgram(invocation.programFolder) : undefined,
    createsNamespaces: flags.createNamespace ?? false,
    isOpenShift: false,
  });

  const secrets = [...bundle.manifests, ...(host?.others ?? []).map(referenceTo)].filter(isSecret);
  if (secrets[0]) {
    const which = secrets.length > 1 ? countOf(secrets.length, 'Secret') : describe(secrets[0]);
    logger.warn({}, `the output holds the values of ${which}, not encrypted: keep it out of version control and logs`);
  }
  if (settings.hostNetwork && !settings.apiServer)
    logger.warn({}, "with no --api-server, the pod needs kube-proxy to reach the API server's Service");
  for (const warning of warnings) logger.warn({}, warning);
  const comment = [
    `Revision ${bundle.revision} of the bundle ${bundle.name}. Apply it with kubectl apply --server-side.`,
    '',
    ...notesOn({ ...settings, ...request, serviceAccount }, rbac),
  ];
  printObjects(invocation, bundle, comment, objects);
}
