import { loadBundle } from '../bundle/load.ts';
import { isChange } from '../model/outcome.ts';
import { EXIT, exitCodeOf } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { checkPathNotForgotten, warnOfBundle } from './mistakes.ts';
import { renderPlan, renderReport } from './render.ts';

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
  invocation.print(report, (paint) => (command === 'plan' ? renderPlan(paint, report) : renderReport(paint, report)));
  const differs =
    command === 'plan' && invocation.flags.exitCode && report.objects.some(({ outcome }) => isChange(outcome));
  return exitCodeOf(report) || (differs ? EXIT.differs : EXIT.done);
}
