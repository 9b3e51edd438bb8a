import { remove as removeBundle } from '../commands/remove.ts';
import { exitCodeOf } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { renderDryRun, renderReport } from './render.ts';

export async function remove(invocation: Invocation): Promise<number> {
  const report = await removeBundle(invocation.location, invocation.access(), invocation.options(), invocation.flags);
  invocation.print(report, (paint) =>
    invocation.flags.dryRun ? renderDryRun(paint, report, 'Dry run') : renderReport(paint, report),
  );
  return exitCodeOf(report);
}
