import { FileSource } from '../bundle/file-source.ts';
import { Instance } from '../commands/run.ts';
import { EXIT } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { checkPathNotForgotten, warnOfBundle } from './mistakes.ts';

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
  if (probes)
    logger.info(
      { port: probes.port },
      `serving /livez, /readyz and /metrics on ${probes.port ? `port ${probes.port}` : 'a socket'}`,
    );
  await instance.run().finally(() => probes?.close());
  return EXIT.done;
}
