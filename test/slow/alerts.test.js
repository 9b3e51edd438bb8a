import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { VERSION } from '../../src/model/version.ts';
import { findPrometheus } from '../support/binaries.js';
import { SWITCH } from '../support/objects.js';
import { eventually, freePort, start } from '../support/processes.js';
import { kubeEnsure, ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const RULES = path.join(ROOT, 'deploy/alerts.rules');
const ALERTS = [...fs.readFileSync(RULES, 'utf8').matchAll(/alert: KubeEnsure(\w+)/g)].map(([, name]) => name);

// In promtool's notation, with a sample every 5 minutes for 30 hours.
const always = (value) => `${value}x360`;
const until = (minutes, value, then) => `${value}x${minutes / 5} ${then}`;
const HEALTHY = {
  standby: always(0),
  ready: always(1),
  bundle_valid: always(1),
  paused: always(0),
  conflicts: always(0),
  unhealthy: always(0),
  last_success_timestamp_seconds: '0+300x360',
  repair_duration_seconds_count: '0+1x360',
  'objects,state="failed"': always(0),
  'objects,state="obsolete"': always(0),
  'build_info,version="1"': always(1),
};
const GONE = Object.fromEntries(Object.keys(HEALTHY).map((name) => [name, undefined]));
const STOPS = { ...GONE, standby: until(30, 0, 'stale') };
const NEWER = { 'build_info,version="1"': undefined, 'build_info,version="2"': always(1) };
const STANDBY = { standby: always(1), last_success_timestamp_seconds: always(0) };
const OTHER = { bundle: 'b' };

/** Each has its instances, as they differ from a healthy one of the bundle `a`, and all that fires at some times. */
const CASES = {
  'healthy instances': [[{}, {}, { ...OTHER, ...NEWER }], { '25h': [] }],
  'a failing object': [[{ 'objects,state="failed"': always(1) }, {}], { '5m': [], '15m': ['ObjectsFailing'] }],
  'a stuck rollout': [[{ unhealthy: always(1) }, {}], { '5m': [], '15m': ['ObjectsUnhealthy'] }],
  'only standbys': [[STANDBY], { '5m': [], '30m': ['NobodyEnforcing'] }],
  'one standby': [[STANDBY, {}], { '55m': [], '65m': ['RolloutStuck'] }],
  'no success': [[{ last_success_timestamp_seconds: always(0) }], { '20m': [], '35m': ['NoRecentSuccess'] }],
  'broken files': [[{ bundle_valid: until(20, 0, always(1)) }], { '10m': ['BundleInvalid'], '30m': [] }],
  'held pruning': [[{ 'objects,state="obsolete"': always(1) }], { '55m': [], '65m': ['PruneHeld'] }],
  'a fight': [[{ repair_duration_seconds_count: '0+9x360' }], { '25m': [], '50m': ['Fighting'] }],
  'a conflict through a restart': [
    [{ conflicts: until(600, 1, `0 ${always(1)}`) }],
    { '23h': [], '25h': ['Conflicts'] },
  ],
  'a short pause that defers pruning': [
    [{ paused: until(120, 1, always(0)), 'objects,state="obsolete"': always(1) }],
    { '115m': [], '7h': ['PruneHeld'] },
  ],
  'a long pause': [[{ paused: until(420, 1, always(0)) }], { '5h': [], '7h': ['PausedLong'], '8h': [] }],
  'a failure beside a pause': [
    [{ paused: always(1), 'objects,state="failed"': always(1) }],
    { '15m': ['ObjectsFailing'] },
  ],
  'two versions': [[{}, NEWER], { '55m': [], '65m': ['VersionSkew'] }],
  'one instance of two stops': [[STOPS, {}], { '2h': [] }],
  'one bundle of two stops': [[STOPS, OTHER], { '40m': [], '50m': ['Down'], '23h': ['Down'] }],
  'the only bundle stops': [[STOPS], { '50m': ['Down'], '25h': ['Absent'] }],
  'a crash loop': [[{ ...GONE, standby: '0 stale '.repeat(6), ready: '0 stale '.repeat(6) }], { '30m': ['Down'] }],
  'no series at all': [[], { '5m': [], '15m': ['Absent'] }],
};

function seriesOf({ bundle = 'a', ...changes }, instance) {
  return Object.entries({ ...HEALTHY, ...changes }).flatMap(([key, values]) => {
    const [name, ...labels] = key.split(',');
    const series = `kube_ensure_${name}{${[...labels, `bundle="${bundle}"`, `instance="${instance}"`]}}`;
    return values ? [{ series, values: values.trim() }] : [];
  });
}

test('each alert fires when it should, and no other does', () => {
  const tests = Object.entries(CASES).map(([name, [instances, firing]]) => ({
    name,
    interval: '5m',
    input_series: instances.flatMap(seriesOf),
    promql_expr_test: Object.entries(firing).map(([time, alerts]) => ({
      expr: 'count by (alertname, bundle) (ALERTS{alertstate="firing"})',
      eval_time: time,
      exp_samples: alerts.map((alert) => ({
        labels: `{alertname="KubeEnsure${alert}"${alert === 'Absent' ? '' : ',bundle="a"'}}`,
        value: 1,
      })),
    })),
  }));
  const folder = writeFiles({
    'tests.json': JSON.stringify({ rule_files: [RULES], evaluation_interval: '5m', tests }),
  });
  const { status, stdout, stderr } = spawnSync(findPrometheus('promtool'), ['test', 'rules', `${folder}/tests.json`]);
  expect({ status, output: `${stdout}${stderr}` }).toEqual({ status: 0, output: expect.stringContaining('SUCCESS') });
  const fired = Object.values(CASES).flatMap(([, firing]) => Object.values(firing).flat());
  expect(new Set(fired)).toEqual(new Set(ALERTS));
});

describe('a Prometheus that scrapes `run`', () => {
  const cluster = useCluster();

  async function startPrometheus(target) {
    const config = {
      global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
      rule_files: [RULES],
      scrape_configs: [{ job_name: 'kube-ensure', static_configs: [{ targets: [target] }] }],
    };
    const folder = writeFiles({ 'prometheus.yml': JSON.stringify(config) });
    const address = `127.0.0.1:${await freePort()}`;
    const flags = [`--config.file=${folder}/prometheus.yml`, `--storage.tsdb.path=${folder}/data`];
    cluster.track(
      start(findPrometheus('prometheus'), [...flags, `--web.listen-address=${address}`], { stdio: 'ignore' }),
    );
    return async (route) => (await (await fetch(`http://${address}/api/v1/${route}`)).json()).data;
  }

  test('sees a conflict, a pause that neither hides it nor raises other alerts, and the end of the instance', async () => {
    const s = await cluster.scenario();
    await s.install([s.configMap('c')]);
    await cluster.api.patch(s.configMap('c'), {
      metadata: { annotations: { [SWITCH]: 'merge' } },
      data: { key: 'mine' },
    });
    s.ship([s.configMap('c', { key: 'new' })], { version: '1.4.0' });
    const run = await (await s.run(['--interval', '1s'])).ready();
    const ask = await startPrometheus(new URL((await run.get('/livez')).url).host);
    const query = async (expression) => (await ask(`query?query=${encodeURIComponent(expression)}`)).result;
    const expectPending = (...names) =>
      eventually(async () => {
        const shown = (await ask('alerts')).alerts.map(
          ({ labels, state }) => `${labels.alertname} ${labels.bundle} ${state}`,
        );
        expect(shown.sort()).toEqual(names.map((name) => `KubeEnsure${name} ${s.name} pending`));
      });

    await expectPending('Conflicts');
    const { revision } = (await kubeEnsure(['validate', s.folder, '-o', 'json'])).report;
    expect(await query('kube_ensure_bundle_info')).toMatchObject([{ metric: { revision, version: '1.4.0' } }]);
    expect(await query('kube_ensure_build_info')).toMatchObject([{ metric: { version: VERSION } }]);
    const { rules } = (await ask('rules')).groups[0];
    expect(rules.map(({ health }) => health)).toEqual(ALERTS.map(() => 'ok'));
    for (const name of new Set(rules.flatMap((rule) => rule.query.match(/kube_ensure_\w+/g))))
      expect([name, (await query(name)).length > 0]).toEqual([name, true]);

    const pause = await kubeEnsure(['pause', '--for', '1h', '--name', s.name, '--kubeconfig', cluster.kubeconfig]);
    expect(pause.code).toBe(0);
    const later = Date.now() / 1000 + 1;
    await eventually(async () =>
      expect(await query(`kube_ensure_last_success_timestamp_seconds > ${later}`)).toHaveLength(1),
    );
    expect(await query('kube_ensure_conflicts == 1')).toHaveLength(1);
    await expectPending('Conflicts', 'PausedLong');

    await run.stop('SIGTERM');
    await expectPending('Conflicts', 'Down', 'PausedLong');
  });
});
