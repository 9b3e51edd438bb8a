import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { VERSION } from '../support/binaries.js';
import { admit, containerOf, podSpecOf, rootWith, startContainer, startPod } from '../support/kubelet.js';
import { directed, mandatory, namespace, object, objectsIn, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually, scratchFolder, start } from '../support/processes.js';
import { kubeEnsure, ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const deploy = (name) => path.join(ROOT, 'deploy', name);
const read = (file) => fs.readFileSync(file, 'utf8');
const critical = object('scheduling.k8s.io/v1', 'PriorityClass', 'baseline-critical');

test('base/rbac.yaml is what the command in base/kustomization.yaml prints', async () => {
  const [, command] = /kube-ensure (rbac .*) > rbac.yaml/.exec(read(deploy('base/kustomization.yaml')));
  expect((await kubeEnsure(command.split(' '), { cwd: deploy('base') })).stdout).toBe(read(deploy('base/rbac.yaml')));
});

test('the workloads are what `make deploy` makes of the output of manifests', () => {
  const folder = scratchFolder();
  execFileSync(process.execPath, [deploy('generate.js'), folder]);
  const files = fs.readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.yaml'));
  expect(files).toHaveLength(6);
  for (const file of files) expect(read(deploy(file))).toBe(read(path.join(folder, file)));
});

test.each(['sidecar', 'init-container'])(
  "%s's placeholder has a handler for SIGTERM, which process 1 needs",
  async (name) => {
    const [program, ...args] = parse(read(deploy(`${name}/deployment.yaml`))).spec.template.spec.containers[0].command;
    const child = start(program, args, { stdio: 'ignore', detached: true });
    await eventually(() => expect(read(`/proc/${child.pid}/task/${child.pid}/children`)).not.toBe(''));
    expect(await child.stop('SIGTERM')).toBe(0);
    process.kill(-child.pid);
  },
);

describe(`on ${VERSION}`, () => {
  const cluster = useCluster({ version: VERSION });

  async function expectToKeep(starting) {
    await cluster.api.delete(critical);
    const child = await starting();
    await child.started();
    if (child.exitCode === null) {
      await cluster.api.delete(critical);
      await eventually(async () => expect(await cluster.api.get(critical)).toBeDefined());
    }
    expect(await child.stop('SIGTERM')).toBe(0);
    expect(await cluster.api.get(critical)).toBeDefined();
    expect(child.output.stderr).not.toMatch(/forbidden|"error"/);
  }

  /** Gives the workload. */
  async function apply(folder) {
    await cluster.kubectl('apply', '--validate=strict', '-k', folder);
    const rendered = parseAllDocuments(await cluster.kubectl('kustomize', folder)).map((document) => document.toJS());
    return rendered.find(({ kind }) => kind === 'Job' || kind === 'Deployment');
  }

  test.each(['job', 'init-container', 'sidecar', 'replicas'])(
    '%s is accepted, is restricted, and works with the RBAC shipped',
    async (name) => {
      const spec = podSpecOf(await apply(deploy(name)));
      expect([await admit(cluster, spec), await admit(cluster, { ...spec, hostPID: true })]).toEqual([201, 403]);
      expect(containerOf(spec).args.includes('--allow-downgrade')).toBe(containerOf(spec).args[0] === 'run');
      const requests = await cluster.recordRequests();
      await expectToKeep(() => startPod(cluster, 'kube-ensure', spec));
      expect((await requests()).filter(({ code }) => code === 403)).toEqual([]);
    },
  );

  test("a folder's tier survives the ConfigMaps, and each release of the Job applies beside the last", async () => {
    const copy = scratchFolder();
    fs.cpSync(deploy(''), copy, { recursive: true });
    const kustomization = read(deploy('base/kustomization.yaml')).replace(
      'files: []',
      'files: [bundle/mandatory/a.yaml]',
    );
    const jobs = [];
    for (const description of ['first', 'second']) {
      const added = object(critical.apiVersion, critical.kind, 'added', { value: 1, description });
      writeFiles({ 'base/kustomization.yaml': kustomization, 'base/bundle/mandatory/a.yaml': [added] }, copy);
      jobs.push(await apply(path.join(copy, 'job')));
      await (await startPod(cluster, 'kube-ensure', podSpecOf(jobs.at(-1)))).started();
      const labels = { 'bundle.kube-ensure.io/baseline': 'mandatory' };
      expect(await cluster.api.get(added)).toMatchObject({ description, metadata: { labels } });
    }
    expect(jobs[0].metadata.name).not.toBe(jobs[1].metadata.name);
  });

  test('the static pod is accepted, and works from files on the host', async () => {
    const file = deploy('static-pod/kube-ensure.yaml');
    await cluster.kubectl('apply', '-k', deploy('base'));
    await cluster.kubectl('create', '--validate=strict', '--dry-run=server', '-f', file);
    const token = await cluster.kubectl('-n', 'kube-ensure', 'create', 'token', 'kube-ensure');
    const onHost = { File: cluster.writeKubeconfig(cluster.port, { token }), Directory: deploy('base/bundle') };
    const { volumes, containers } = parse(read(file)).spec;
    const mounts = containers[0].volumeMounts.map(({ name, mountPath }) => ({
      mountPath,
      folder: onHost[volumes.find((volume) => volume.name === name).hostPath.type],
    }));
    await expectToKeep(() => startContainer(cluster, containers[0], rootWith(mounts)));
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
      const { stdout } = await kubeEnsure([
        'rbac',
        s.folder,
        '--service-account',
        `${s.name}/keeper`,
        '--create-namespace',
        ...flags,
      ]);
      await cluster.kubectl('apply', '-f', `${writeFiles({ 'rbac.yaml': stdout })}/rbac.yaml`);
      const { code, outcomes, stderr } = await s.onceAlone('--as', user, '--migration-settle', '0');
      expect({ code, stderr }).toEqual({ code: 0, stderr: expect.any(String) });
      return { stdout, outcomes };
    }

    const first = release('v1', s.configMap('old'));
    const { stdout } = await grantAndInstall(first);
    expect(stdout).toMatch(/What no RBAC rule can narrow[^]*Secrets[^]*escalate/);
    expect(stdout).not.toContain('*');
    const { outcomes } = await grantAndInstall(release('v2'));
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
