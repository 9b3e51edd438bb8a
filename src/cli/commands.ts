import { FileSource } from '../bundle/file-source.ts';
import { warnOfLeftOut } from '../bundle/left-out.ts';
import { loadBundle, loadListing } from '../bundle/load.ts';
import { listFiles } from '../bundle/sources.ts';
import { migrate as migrateResource } from '../commands/migrate.ts';
import { once, plan } from '../commands/once.ts';
import { remove as removeBundle } from '../commands/remove.ts';
import { Instance } from '../commands/run.ts';
import { isTemplate, type Bundle } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { isChange, isFailure, type Report } from '../model/outcome.ts';
import { countOf, printable } from '../util/text.ts';
import type { Meter } from '../observe/meter.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { renderPlan, renderReport } from './render.ts';
import { checkPathNotForgotten, warnOfMisspeltTiers } from './mistakes.ts';

function exitCodeOf({ ok, standby, objects }: Report): number {
  if (ok) return EXIT.done;
  return standby && !objects.some(({ outcome }) => isFailure(outcome)) ? EXIT.differs : EXIT.failed;
}

/** A bar on a terminal. Elsewhere only a migration, which may take many minutes, logs its progress. */
function progressMeter({ console, logger }: Invocation): Meter {
  return {
    onProgress: (progress) => console.progress(progress, progress.activity === 'ensuring' ? undefined : logger),
  };
}

function warnOfBundle(invocation: Invocation, bundle: Bundle): void {
  warnOfLeftOut(invocation.logger, bundle);
  warnOfMisspeltTiers(invocation, bundle);
}

export async function onceOrPlan(command: 'once' | 'plan', invocation: Invocation): Promise<number> {
  const bundle = await loadBundle(invocation.paths, invocation.loadOptions);
  warnOfBundle(invocation, bundle);
  await checkPathNotForgotten(invocation, bundle);
  const report = await (command === 'plan' ? plan : once)(
    bundle,
    invocation.access(),
    invocation.options(progressMeter(invocation)),
  ).catch(failAs(invocation, { bundle: bundle.name, revision: bundle.revision, standby: false, objects: [] }));
  invocation.print(report, (paint) => (command === 'plan' ? renderPlan(paint, report) : renderReport(paint, report)));
  const differs =
    command === 'plan' && invocation.flags.exitCode && report.objects.some(({ outcome }) => isChange(outcome));
  return exitCodeOf(report) || (differs ? EXIT.differs : EXIT.done);
}

export async function run(invocation: Invocation): Promise<number> {
  const { flags, logger } = invocation;
  const source = new FileSource(invocation.paths, invocation.loadOptions);
  const bundle = await source.load();
  warnOfBundle(invocation, bundle);
  await checkPathNotForgotten(invocation, bundle);
  const metrics = flags.listen && (await import('../observe/metrics.ts')).createMetrics(bundle.name);
  const instance = new Instance(bundle, source, invocation.access(), invocation.options(metrics?.meter));
  metrics?.observe(() => instance.stats());
  const probes =
    metrics &&
    (await (await import('../observe/probes.ts')).serveProbes(flags.listen!, metrics.registry, () => instance.isReady));
  if (probes) logger.info({ port: probes.port }, `serving /livez, /readyz and /metrics on port ${probes.port}`);
  await instance.run().finally(() => probes?.close());
  return EXIT.done;
}

export async function validate(invocation: Invocation): Promise<number> {
  const bundle = await loadListing(listFiles(invocation.paths), invocation.loadOptions, { nameless: '' });
  warnOfBundle(invocation, bundle);
  const { name, revision, manifests } = bundle;
  const objects = manifests.map(({ apiVersion, kind, namespace, name, tier, mode, source, ...directions }) => {
    const { namespaceSelector, isOptional: optional, after, ready } = directions;
    return { apiVersion, kind, namespace, name, tier, mode, source, namespaceSelector, optional, after, ready };
  });
  const templates = manifests.filter(isTemplate).length;
  const mandatory = manifests.filter(({ tier }) => tier === 'mandatory').length;
  invocation.print({ bundle: name, revision, ok: true, objects }, () => [
    `${name || 'The bundle'} is valid: ${countOf(objects.length, 'object')} ` +
      `(${mandatory} mandatory, ${objects.length - mandatory} suggested), revision ${revision}`,
    ...(templates > 0
      ? [`Of those, ${templates} ${templates === 1 ? 'is' : 'are'} kept in every namespace that matches a selector.`]
      : []),
    'Only a server can check kinds and their fields: `kube-ensure plan` does.',
  ]);
  return EXIT.done;
}

export async function remove(invocation: Invocation): Promise<number> {
  const report = await removeBundle(invocation.location, invocation.access(), invocation.options(), invocation.flags);
  invocation.print(report, (paint) =>
    invocation.flags.dryRun ? renderPlan(paint, report, 'Dry run') : renderReport(paint, report),
  );
  return exitCodeOf(report);
}

export async function migrate(invocation: Invocation): Promise<number> {
  const [name] = invocation.operands;
  if (!name) throw new InputError('which resource? Name it like deployments.apps');
  const options = invocation.options(progressMeter(invocation));
  const { resource, migrated } = await migrateResource(name, invocation.access(), options).catch(
    failAs(invocation, { resource: name }),
  );
  invocation.print({ resource, ok: true, migrated }, () => [
    printable(`${resource}: migrated ${countOf(migrated, 'object')}`),
  ]);
  return EXIT.done;
}
