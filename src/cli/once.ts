import { loadBundle } from '../bundle/load.ts';
import { differs } from '../model/outcome.ts';
import { EXIT, exitCodeOf } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { checkPathNotForgotten, warnOfBundle } from './mistakes.ts';
import { renderPlan, renderPlanSummary, renderReport } from './render.ts';

export async function onceOrPlan(command: 'once' | 'plan', invocation: Invocation): Promise<number> {
  const bundle = await loadBundle(invocation.paths, invocation.loadOptions);
  warnOfBundle(invocation, bundle);
  await checkPathNotForgotten(invocation, bundle);
  // Loaded only now, to keep it out of the peak: with a Secret, the revision's scrypt briefly takes 16 MiB.
  const { once, plan } = await import('../commands/once.ts');
  const report = await (command === 'plan' ? plan : once)(
    bundle,
    invocation.access(),
    invocation.options(invocation.progressMeter()),
  ).catch(failAs(invocation, { bundle: bundle.name, revision: bundle.revision, standby: false, objects: [] }));
  const { summary, exitCode } = invocation.flags;
  const render = command === 'once' ? renderReport : summary ? renderPlanSummary : renderPlan;
  invocation.print(report, (paint) => render(paint, report));
  const isDifferent = command === 'plan' && exitCode && report.objects.some(differs);
  return exitCodeOf(report) || (isDifferent ? EXIT.differs : EXIT.done);
}
