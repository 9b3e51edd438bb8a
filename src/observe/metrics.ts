import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { isChange, OUTCOMES } from '../model/outcome.ts';
import type { Meter, Stats } from './meter.ts';

export interface Metrics {
  meter: Meter;
  contentType: string;
  render(stats: Stats): Promise<string>;
}

const PREFIX = 'kube_ensure_';

export function createMetrics(bundle: string): Metrics {
  const registry = new Registry();
  registry.setDefaultLabels({ bundle });
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const define = (
    name: string,
    help: string,
    ...labelNames: string[]
  ): ConstructorParameters<typeof Counter>[0] & { collect?: undefined } => ({
    name: PREFIX + name,
    help,
    labelNames,
    registers: [registry],
  });

  const objects = new Gauge(define('objects', 'Objects by state.', 'state'));
  const queueDepth = new Gauge(define('queue_depth', 'Objects waiting to be looked at.'));
  const lastSuccess = new Gauge(
    define('last_success_timestamp_seconds', 'When every object was last known to be right.'),
  );
  const bundleValid = new Gauge(define('bundle_valid', 'Whether the bundle files load.'));
  const standby = new Gauge(define('standby', 'Whether another revision is selected.'));
  const standbyInfo = new Gauge(define('standby_info', 'The instance that a standby waits for.', 'waiting_for'));
  const writes = new Counter(define('writes_total', 'Objects changed, and failures to do so.', 'outcome'));
  const requests = new Counter(define('requests_total', 'Requests to the API server.', 'verb', 'code'));
  const migrated = new Counter(define('migrated_objects_total', 'Objects rewritten in a storage version migration.'));
  const repairs = new Histogram({
    ...define('repair_duration_seconds', 'From the watch event to the end of the repair.'),
    buckets: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15, 60],
  });
  // A series that starts at zero lets rate() see its first increase.
  for (const outcome of [...OUTCOMES.filter(isChange), 'failed']) writes.inc({ outcome }, 0);

  return {
    contentType: registry.contentType,
    meter: {
      onResponse: (verb, code) => requests.inc({ verb, code }),
      onWrite: (outcome) => writes.inc({ outcome }),
      onRepair: (seconds) => repairs.observe(seconds),
      onMigrated: () => migrated.inc(),
    },
    render(stats) {
      for (const [state, count] of Object.entries(stats.objects)) objects.set({ state }, count);
      queueDepth.set(stats.queueDepth);
      lastSuccess.set((stats.lastSuccessAt?.getTime() ?? 0) / 1000);
      bundleValid.set(Number(stats.isBundleValid));
      standby.set(Number(stats.isStandby));
      standbyInfo.reset();
      if (stats.waitingFor) standbyInfo.set({ waiting_for: stats.waitingFor }, 1);
      return registry.metrics();
    },
  };
}
