import fs from 'node:fs';
import path from 'node:path';
import { NEWEST, OLDEST } from '../support/binaries.js';
import { createScenario, useCluster } from '../support/scenario.js';

const SETS = {
  flannel: 6,
  'gateway-api-v0.5.1': 3,
  'ingress-nginx': 19,
  'openshift-apf': undefined,
  'kube-prometheus': 126,
};

describe.each([NEWEST, OLDEST])('on an empty %s cluster', (version) => {
  const cluster = useCluster({ version });

  test.each(Object.entries(SETS))('%s goes in with one once, and a second one writes nothing', async (name, count) => {
    const s = createScenario(cluster, name.replaceAll('.', '-'));
    fs.symlinkSync(path.resolve(process.env.KUBE_ENSURE_CORPUS, name), path.join(s.folder, 'set'));
    const { code, report, logs } = await s.once('--name', s.name);
    expect({ code, errors: logs.filter(({ level }) => level === 'error') }).toEqual({ code: 0, errors: [] });
    expect(new Set(report.objects.map(({ outcome }) => outcome))).toEqual(new Set(['created']));
    if (count) expect(report.objects).toHaveLength(count);
    await s.expectAtRest('--name', s.name);
  });
});
