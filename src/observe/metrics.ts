import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { isChange, OUTCOMES } from '../model/outcome.ts';
import { VERSION } from '../model/version.ts';
import type { Meter, Stats } from './meter.ts';

interface Metrics {
  meter: Meter;
  registry: Registry;
  /** The gauges are read from `stats` at each scrape, until the returned function is called. */
  observe(stats: () => Stats): () => void;
}

/** A registry takes each name once, so the bundles in it share these. */
interface Shared {
  observed: Set<{ bundle: string; stats: () => Stats }>;
  /** The bundles whose series are registered. */
  started: Set<string>;
  writes: Counter;
  requests: Counter;
  migrated: Counter;
  repairs: Histogram;
}

type Sample = [labels: Record<string, string>, value: number];

const PREFIX = 'kube_ensure_';
// Keyed by one of the metrics, as a registry that was cleared needs new ones.
const sharedByMetric = new WeakMap<object, Shared>();

/** A caller's registry gets the kube_ensure_* metrics and nothing else. */
export function createMetrics(bundle: string, registry: Registry = ownRegistry(bundle)): Metrics {
  const known = registry.getSingleMetric(`${PREFIX}objects`);
  const { observed, started, writes, requests, migrated, repairs } =
    (known && sharedByMetric.get(known)) ?? register(registry);

  // A series that starts at zero lets rate() see its first increase.
  for (const outcome of [...OUTCOMES.filter(isChange), 'failed']) writes.inc({ outcome, bundle }, 0);
  migrated.inc({ bundle }, 0);
  if (!started.has(bundle)) repairs.zero({ bundle });
  started.add(bundle);

  return {
    registry,
    meter: {
      onResponse: (verb, code) => requests.inc({ verb, code, bundle }),
      onWrite: (outcome) => writes.inc({ outcome, bundle }),
      onRepair: (seconds) => repairs.observe({ bundle }, seconds),
      onMigrated: () => migrated.inc({ bundle }),
    },
    observe(stats) {
      const entry = { bundle, stats };
      observed.add(entry);
      return () => void observed.delete(entry);
    },
  };
}

function ownRegistry(bundle: string): Registry {
  const registry = new Registry();
  registry.setDefaultLabels({ bundle });
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  return registry;
}

function register(registry: Registry): Shared {
  const observed: Shared['observed'] = new Set();
  const define = (
    name: string,
    help: string,
    ...labels: string[]
  ): { name: string; help: string; labelNames: string[]; registers: Registry[] } => ({
    name: PREFIX + name,
    help,
    labelNames: [...labels, 'bundle'],
    registers: [registry],
  });
  const gauge = (definition: ReturnType<typeof define>, samplesOf: (stats: Stats) => Sample[]): Gauge =>
    new Gauge({
      ...definition,
      collect() {
        this.reset();
        for (const { bundle, stats } of observed) {
          for (const [labels, value] of samplesOf(stats())) this.set({ ...labels, bundle }, value);
        }
      },
    });

  const objects = gauge(define('objects', 'Objects by state.', 'state'), (stats) =>
    Object.entries(stats.objects).map(([state, count]) => [{ state }, count]),
  );
  gauge(define('conflicts', "Fields in which an operator's edit conflicts with a release."), (stats) => [
    [{}, stats.conflicts],
  ]);
  gauge(define('paused', 'Objects that are paused.'), (stats) => [[{}, stats.paused]]);
  gauge(define('unhealthy', 'Objects whose own status reports a failure, such as a stuck rollout.'), (stats) => [
    [{}, stats.unhealthy],
  ]);
  gauge(define('build_info', "The program's version.", 'version'), () => [[{ version: VERSION }, 1]]);
  gauge(define('bundle_info', 'The bundle that this instance has loaded.', 'revision', 'version'), ({ release }) => [
    [{ revision: release.revision, version: release.version ?? '' }, 1],
  ]);
  gauge(define('ready', 'Whether startup has succeeded.'), (stats) => [[{}, Number(stats.isReady)]]);
  gauge(define('queue_depth', 'Objects waiting to be looked at.'), (stats) => [[{}, stats.queueDepth]]);
  gauge(define('last_success_timestamp_seconds', 'When every object was last known to be right.'), (stats) => [
    [{}, (stats.lastSuccessAt?.getTime() ?? 0) / 1000],
  ]);
  gauge(define('bundle_valid', 'Whether the bundle files load.'), (stats) => [[{}, Number(stats.isBundleValid)]]);
  gauge(define('standby', 'Whether another revision is selected.'), (stats) => [[{}, Number(stats.isStandby)]]);
  gauge(define('standby_info', 'The instance that a standby waits for.', 'waiting_for'), ({ waitingFor }) =>
    waitingFor ? [[{ waiting_for: waitingFor }, 1]] : [],
  );
  const shared: Shared = {
    observed,
    started: new Set(),
    writes: new Counter(define('writes_total', 'Objects changed, and failures to do so.', 'outcome')),
    requests: new Counter(define('requests_total', 'Requests to the API server.', 'verb', 'code')),
    migrated: new Counter(define('migrated_objects_total', 'Objects rewritten in a storage version migration.')),
    repairs: new Histogram({
      ...define('repair_duration_seconds', 'From the watch event to the end of the repair.'),
      buckets: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15, 60],
    }),
  };
  sharedByMetric.set(objects, shared);
  return shared;
}
