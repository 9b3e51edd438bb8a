import fs from 'node:fs';
import path from 'node:path';
import { NEWEST, OLDEST } from '../support/binaries.js';
import { object } from '../support/objects.js';
import { useCluster } from '../support/scenario.js';

const GROUP = 'gateway.networking.k8s.io';

describe.each([NEWEST, OLDEST])('on %s', (version) => {
  const cluster = useCluster({ version });

  test('four Gateway API releases apply in order, and objects stored under the first stay whole', async () => {
    const s = await cluster.scenario();
    async function apply(release) {
      fs.rmSync(path.join(s.folder, 'crds'), { force: true });
      fs.symlinkSync(
        path.resolve(process.env.KUBE_ENSURE_CORPUS, `gateway-api-${release}`),
        path.join(s.folder, 'crds'),
      );
      await s.install([], '--migration-settle', '1s');
    }
    const objects = (served) => [
      object(`${GROUP}/${served}`, 'GatewayClass', 'class', {
        spec: { controllerName: 'kube.test/controller', description: 'kept' },
      }),
      s.make(`${GROUP}/${served}`, 'Gateway', 'edge', {
        spec: { gatewayClassName: 'class', listeners: [{ name: 'http', port: 80, protocol: 'HTTP' }] },
      }),
      s.make(`${GROUP}/${served}`, 'HTTPRoute', 'route', {
        spec: { parentRefs: [{ name: 'edge' }], rules: [{ backendRefs: [{ name: 'web', port: 80 }] }] },
      }),
    ];

    await apply('v0.5.1');
    const first = await Promise.all(objects('v1alpha2').map((item) => cluster.api.apply(item, 'their-tool')));
    for (const release of ['v0.6.2', 'v1.0.0', 'v1.2.1']) await apply(release);

    const last = await Promise.all(objects('v1').map((item) => cluster.api.get(item)));
    expect(last.map(({ spec, metadata }) => [metadata.uid, spec])).toEqual(
      first.map(({ spec, metadata }) => [metadata.uid, spec]),
    );
    expect((await cluster.readEtcd(`/registry/${GROUP}/`)).map((text) => text.includes('v1alpha2'))).toEqual([
      false,
      false,
      false,
    ]);
    for (const item of objects('v1')) await cluster.api.apply(item, 'their-tool');
    await s.expectAtRest();
  });
});
