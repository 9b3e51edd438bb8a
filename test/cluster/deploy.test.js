import fs from 'node:fs';
import path from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { VERSION } from '../support/binaries.js';
import { directed, mandatory, namespace, object, objectsIn, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually, freePort, scratchFolder } from '../support/processes.js';
import { kubeEnsure, launch, mountConfigMap, ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const deploy = (name) => path.join(ROOT, 'deploy', name);
const critical = object('scheduling.k8s.io/v1', 'PriorityClass', 'baseline-critical');

test('base/rbac.yaml is what the command in base/kustomization.yaml prints', async () => {
  const [, command] = /kube-ensure (rbac .*) > rbac.yaml/.exec(
    fs.readFileSync(deploy('base/kustomization.yaml'), 'utf8'),
  );
  expect((await kubeEnsure(command.split(' '), { cwd: deploy('base') })).stdout).toBe(
    fs.readFileSync(deploy('base/rbac.yaml'), 'utf8'),
  );
});

describe(`on ${VERSION}`, () => {
  const cluster = useCluster({ version: VERSION });
  const tokenOfAccount = () => cluster.kubectl('-n', 'kube-ensure', 'create', 'token', 'kube-ensure');

  /** Plays kubelet: the container's files go under a scratch root, and its port on loopback. */
  async function play(spec, lay) {
    const container = [...(spec.initContainers ?? []), ...spec.containers].find(({ name }) => name === 'kube-ensure');
    expect(container).toMatchObject({
      securityContext: { readOnlyRootFilesystem: true },
      resources: { limits: { memory: expect.any(String) } },
    });
    const [root, port] = [scratchFolder(), await freePort()];
    for (const { name, mountPath } of container.volumeMounts)
      await lay(
        spec.volumes.find((volume) => volume.name === name),
        root + mountPath,
      );
    const env = Object.fromEntries((container.env ?? []).map(({ name, value }) => [name, value]));
    if (spec.serviceAccountName) {
      expect(spec.serviceAccountName).toBe('kube-ensure');
      const KUBE_ENSURE_SERVICE_ACCOUNT_DIR = mountConfigMap({
        token: await tokenOfAccount(),
        'ca.crt': cluster.serving.cert,
      });
      Object.assign(env, {
        KUBERNETES_SERVICE_HOST: '127.0.0.1',
        KUBERNETES_SERVICE_PORT: `${cluster.port}`,
        KUBE_ENSURE_SERVICE_ACCOUNT_DIR,
      });
    }
    await cluster.api.delete(critical);
    const child = cluster.track(
      launch(
        container.args.map((arg) =>
          arg.replace(/(?<=^|=)\//, `${root}/`).replace(/(?<=--listen=).*/, `127.0.0.1:${port}`),
        ),
        { env },
      ),
    );

    if (container.args[0] === 'run') {
      for (const { httpGet } of [container.startupProbe, container.readinessProbe, container.livenessProbe]) {
        const number = container.ports?.find(({ name }) => name === httpGet.port)?.containerPort ?? httpGet.port;
        expect(container.args.join(' ')).toMatch(new RegExp(`--listen=${httpGet.host ?? ''}:${number}`));
        await eventually(async () => expect((await fetch(`http://127.0.0.1:${port}${httpGet.path}`)).status).toBe(200));
      }
      await cluster.api.delete(critical);
      await eventually(async () => expect(await cluster.api.get(critical)).toBeDefined());
      child.kill('SIGTERM');
    }
    expect(await child.exited).toBe(0);
    expect(await cluster.api.get(critical)).toBeDefined();
    expect(child.output.stderr).not.toMatch(/forbidden|"error"/);
  }

  test.each(['job', 'init-container', 'sidecar', 'replicas'])(
    '%s is accepted, is restricted, and works with the RBAC shipped',
    async (name) => {
      await cluster.kubectl('apply', '--validate=strict', '-k', deploy(name));
      const rendered = parseAllDocuments(await cluster.kubectl('kustomize', deploy(name))).map((document) =>
        document.toJS(),
      );
      const { spec } = rendered.find(({ kind }) => kind === 'Job' || kind === 'Deployment').spec.template;
      const admit = async (pod) =>
        (
          await cluster.api.request(
            'POST',
            '/api/v1/namespaces/kube-ensure/pods?dryRun=All',
            object('v1', 'Pod', 'p', { spec: pod }),
          )
        ).status;
      expect([await admit(spec), await admit({ ...spec, securityContext: {} })]).toEqual([201, 403]);

      const requests = await cluster.recordRequests();
      await play(spec, async ({ configMap }, at) =>
        mountConfigMap((await cluster.api.get(objectsIn('kube-ensure').configMap(configMap.name))).data, at),
      );
      expect((await requests()).filter(({ code }) => code === 403)).toEqual([]);
    },
  );

  test('the static pod is accepted, and works from files on the host', async () => {
    const file = deploy('static-pod/kube-ensure.yaml');
    await cluster.kubectl('apply', '-k', deploy('base'));
    await cluster.kubectl('create', '--validate=strict', '--dry-run=server', '-f', file);
    const kubeconfig = cluster.writeKubeconfig(cluster.port, { token: await tokenOfAccount() });
    await play(parse(fs.readFileSync(file, 'utf8')).spec, ({ hostPath }, at) =>
      fs.cpSync(hostPath.type === 'File' ? kubeconfig : deploy('base/bundle'), at, { recursive: true }),
    );
  });

  test('rbac gives all that an install, an upgrade, a migration and a prune need, and nothing on other names', async () => {
    const s = await cluster.scenario();
    const user = `system:serviceaccount:${s.name}:keeper`;
    const group = `${s.name}.kube.test`;
    const inner = objectsIn(`${s.name}-inner`);
    const binding = s.make('rbac.authorization.k8s.io/v1', 'RoleBinding', 'viewers', {
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'admin' },
      subjects: [{ kind: 'User', name: 'viewer' }],
    });
    const release = (tag, ...more) => [
      ...[
        withMetadata(namespace(`${s.name}-inner`), { labels: { tag } }),
        mandatory(s.role('reader')),
        binding,
        inner.secret('creds', { tag }),
        s.deployment('web', { strategy: { type: tag === 'v1' ? 'RollingUpdate' : 'Recreate' } }),
      ],
      ...[
        widgetCrd(group, { [tag]: ['colour'] }),
        s.make(`${group}/${tag}`, 'Widget', 'w'),
        directed(s.job('job', {}, { image: tag }), { recreate: 'true' }),
        ...more,
      ],
    ];
    async function grantAndInstall(objects, ...flags) {
      s.ship(objects);
      const { stdout } = await kubeEnsure(['rbac', s.folder, '--service-account', `${s.name}/keeper`, ...flags]);
      await cluster.kubectl('apply', '-f', `${writeFiles({ 'rbac.yaml': stdout })}/rbac.yaml`);
      const { code, outcomes, stderr } = await s.onceAlone('--as', user, '--migration-settle', '0');
      expect({ code, stderr }).toEqual({ code: 0, stderr: expect.any(String) });
      return { stdout, outcomes };
    }

    const first = release('v1', s.configMap('old'));
    const { stdout } = await grantAndInstall(first);
    expect(stdout).toMatch(/What no RBAC rule can narrow[^]*Secrets[^]*escalate/);
    expect(stdout).not.toContain('*');
    const { outcomes } = await grantAndInstall(release('v2'), '--previous', s.ship(first, {}, scratchFolder()));
    expect(outcomes).toMatchObject({
      [`Namespace/${s.name}-inner`]: 'updated',
      'ConfigMap/old': 'pruned',
      'Job/job': 'updated',
      [`CustomResourceDefinition/widgets.${group}`]: 'updated',
    });

    const may = (...words) =>
      cluster.kubectl('auth', 'can-i', '--as', user, ...words).then(
        () => true,
        () => false,
      );
    const asked = [
      ['patch', 'deployments/web', '-n', s.name],
      ['patch', 'deployments/other', '-n', s.name],
      ['create', 'deployments', '-n', s.name],
      ['list', 'secrets', '-n', s.name],
      ['delete', `namespaces/${s.name}-inner`],
      ['bind', 'clusterroles/cluster-admin', '-n', s.name],
    ];
    expect(await Promise.all(asked.map((words) => may(...words)))).toEqual([true, false, false, false, false, false]);
  });
});
