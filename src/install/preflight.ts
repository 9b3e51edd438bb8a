import type { Connected } from '../commands/installed.ts';
import { rehearse } from '../commands/once.ts';
import type { Options } from '../commands/options.ts';
import { hasCode } from '../kube/api-error.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Bundle } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import type { KubeObject } from '../model/object.ts';
import type { ObjectReport, Report } from '../model/outcome.ts';
import { silentLogger } from '../observe/log.ts';
import { countOf } from '../util/text.ts';
import * as namespaces from './namespaces.ts';
import { apply } from './own-objects.ts';

/** An install that ends with some objects to report. */
export class InstallError extends ClusterError {
  readonly objects: ObjectReport[];

  constructor(message: string, objects: ObjectReport[] = []) {
    super('terminal', message);
    this.objects = objects;
  }
}

interface Intent {
  bundle: Bundle;
  objects: readonly KubeObject[];
  missing: readonly KubeObject[];
}

/** Dry runs of all that an install writes. Throws if the server would refuse any of it, and else gives the plan. */
export async function preflight(
  connected: Connected,
  { bundle, objects, missing }: Intent,
  access: Access,
  options: Options,
): Promise<Report> {
  const ignoring =
    (...codes: number[]) =>
    (error: Error): void => {
      if (!hasCode(error.cause, ...codes)) throw error;
    };
  try {
    for (const namespace of missing) await namespaces.create(connected, namespace, { dryRun: true });
    // A 404 is for a namespace or a role that is still to come. By then the caller's rights have been checked.
    for (const object of objects) await apply(connected, object, { dryRun: true }).catch(ignoring(404));
    const workload = objects.at(-1)!;
    if (missing.some(({ metadata }) => metadata.name === workload.metadata.namespace)) {
      const elsewhere = { ...workload, metadata: { ...workload.metadata, namespace: 'default' } };
      await apply(connected, elsewhere, { dryRun: true })
        .catch((error: Error) => {
          throw new ClusterError(
            'terminal',
            error.message.replace(' default/', ` ${workload.metadata.namespace}/`),
            error,
          );
        })
        .catch(ignoring(403, 404));
    }
  } catch (error) {
    throw error instanceof ClusterError ? new InstallError(`${error.message}; nothing was changed`) : error;
  }

  const coming = missing
    .filter((namespace) => !namespaces.isDeclared(namespace, bundle))
    .map(({ metadata }) => metadata.name);
  const { report, refused } = await rehearse(bundle, access, { ...options, logger: silentLogger }, coming);
  if (report.reason && !report.standby) throw new InstallError(`${report.reason}; nothing was changed`);
  if (refused.length > 0)
    throw new InstallError(
      `the server would refuse ${countOf(refused.length, 'object')}, so nothing was changed`,
      refused,
    );
  if (report.predicted)
    throw new InstallError(
      "you may not write all of the bundle's objects, so nothing was changed: get what `kube-ensure rbac` prints, or have an administrator run this command",
    );
  return report;
}
