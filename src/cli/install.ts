import { packProgram } from '../deploy/pack.ts';
import { placeFault } from '../deploy/pod-spec.ts';
import { install as installBundle, type InstallRequest } from '../install/install.ts';
import { rollback as rollBack } from '../install/rollback.ts';
import { uninstall as uninstallBundle } from '../install/uninstall.ts';
import type { Report } from '../model/outcome.ts';
import { exitCodeOf } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { locate } from './locate.ts';
import { readPodRequest } from './pod.ts';
import { renderDryRun, renderReport } from './render.ts';

const commonOf = (invocation: Invocation): Pick<InstallRequest, 'program' | 'detach'> => ({
  program: () => packProgram(invocation.programFolder),
  detach: invocation.flags.detach ?? false,
});

function finish(invocation: Invocation, report: Report): number {
  // With no objects, the error has said it all.
  if (report.ok || report.objects.length > 0 || invocation.flags.output === 'json')
    invocation.print(report, (paint) =>
      invocation.flags.dryRun ? renderDryRun(paint, report, 'Dry run') : renderReport(paint, report),
    );
  return exitCodeOf(report);
}

export async function install(invocation: Invocation): Promise<number> {
  const request = { ...(await readPodRequest(invocation)), ...commonOf(invocation) };
  const options = invocation.options(invocation.progressMeter());
  return finish(
    invocation,
    await installBundle(request, invocation.access(), options).catch(placeFault(request.podSpec)),
  );
}

export async function rollback(invocation: Invocation): Promise<number> {
  const location = await locate(invocation);
  const request = { to: invocation.flags.to, ...commonOf(invocation) };
  const report = await rollBack(
    location,
    request,
    invocation.access(),
    invocation.options(invocation.progressMeter()),
  ).catch(failAs(invocation, { bundle: location.name }));
  return finish(invocation, report);
}

export async function uninstall(invocation: Invocation): Promise<number> {
  const options = invocation.options(invocation.progressMeter());
  return finish(invocation, await uninstallBundle(invocation.location, invocation.access(), options, invocation.flags));
}
