import assert from 'node:assert';
import { collectionPath } from '../support/api.js';
import { startMutatingWebhook } from '../support/mutating-webhook.js';
import { IGNORE, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { changedLines, MERGES, releasesOn } from '../support/releases.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { release, plannedRelease, diff, records, expectAtRest } = releasesOn(cluster);

const POD = '/spec/template/spec';
const podOf = async (target) => (await cluster.api.get(target)).spec.template.spec;
const verdictOf = ({ behind, edits, conflicts }) => ({ behind, edits, conflicts });
function withPod(workload, pod) {
  Object.assign(workload.spec.template.spec, pod);
  return workload;
}

describe('an edit', () => {
  test.concurrent('by kubectl scale, of replicas that no manifest declared, conflicts with a release', async () => {
    const s = await cluster.scenario();
    await release(s, [s.deployment('web')], MERGES);
    await cluster.kubectl('-n', s.name, 'scale', 'deployment/web', '--replicas=7');

    const next = s.deployment('web', { replicas: 2 }, { image: 'app:2' });
    const result = await plannedRelease(s, [next], MERGES);
    expect((await cluster.api.get(next)).spec).toMatchObject({ replicas: 7, template: next.spec.template });
    expect(result.of('web')).toMatchObject({ behind: true, conflicts: ['/spec/replicas'] });
    expect(await records(s, 'conflict')).toMatchObject([{ name: 'web', fields: ['/spec/replicas'] }]);
  });

  test.concurrent("of a Secret's key conflicts with a release that changes that key, and with no other", async () => {
    const s = await cluster.scenario();
    const secret = (both, theirs) => s.secret('a', { both, theirs, mine: 'hunter1' });
    await release(s, [secret('hunter1', 'hunter1')], MERGES);
    await cluster.api.patch(secret(), { stringData: { both: 'hunter-mine', mine: 'hunter-mine' } });

    const result = await plannedRelease(s, [secret('hunter2', 'hunter2')], MERGES);
    const status = await s.status('--exit-code');
    for (const { of } of [result, status]) expect(of('a')).toMatchObject({ behind: true, conflicts: ['/data/both'] });
    expect(status.code).toBe(3);
    expect((await cluster.api.get(secret())).data).toEqual({
      both: btoa('hunter-mine'),
      mine: btoa('hunter-mine'),
      theirs: btoa('hunter2'),
    });
    for (const { stdout, stderr } of [result.plan, result, status])
      expect(stdout + stderr).not.toMatch(/hunter|aHVudGVy/);
  });

  test.concurrent('of a declared 0 is shown by diff, and recorded when a release overwrites it', async () => {
    const s = await cluster.scenario();
    const nightly = (schedule) =>
      s.make('batch/v1', 'CronJob', 'nightly', {
        spec: { schedule, successfulJobsHistoryLimit: 0, jobTemplate: { spec: s.job('nightly').spec } },
      });
    await release(s, [nightly('0 1 * * *')]);
    await cluster.api.patch(nightly(), { spec: { successfulJobsHistoryLimit: 3 } });
    const shown = changedLines((await diff(s)).of('nightly')?.edits);

    await release(s, [nightly('0 2 * * *')]);
    expect((await cluster.api.get(nightly())).spec.successfulJobsHistoryLimit).toBe(0);
    expect({ shown, recorded: await records(s, 'overwritten') }).toMatchObject({
      shown: ['-successfulJobsHistoryLimit: 0', '+successfulJobsHistoryLimit: 3'],
      recorded: [{ name: 'nightly', fields: ['/spec/successfulJobsHistoryLimit'] }],
    });
  });

  test.concurrent('that ignore keeps is not said to be overwritten when a release adds a container', async () => {
    const s = await cluster.scenario();
    const containers = (...names) => names.map((name) => ({ name, image: `${name}:1` }));
    const web = (...names) => withPod(s.deployment('web'), { containers: containers(...names) });
    await release(s, [web('main')]);
    await cluster.api.annotate(web(), { [IGNORE]: `${POD}/containers/*/image` });
    await cluster.kubectl('-n', s.name, 'set', 'image', 'deployment/web', 'main=main:mine');

    const result = await plannedRelease(s, [web('main', 'proxy')]);
    expect((await podOf(web())).containers.map(({ image }) => image)).toEqual(['main:mine', 'proxy:1']);
    for (const { of } of [result.plan, result]) {
      expect(of('web').outcome).toBe('updated');
      expect(of('web').reason).not.toMatch(/overwr|kubectl-set/);
    }
    expect(await records(s, 'overwritten')).toEqual([]);
  });
});

describe("a webhook's change is no edit", () => {
  const EDITED = { edits: ['/spec/minReadySeconds'] };
  const edit = (target) => cluster.api.patch(target, { spec: { minReadySeconds: 5 } });

  test.concurrent('when it pins tags to digests, and a tag is pushed again', async () => {
    const s = await cluster.scenario();
    const web = (tag) => s.deployment('web', {}, { image: `app:${tag}` });
    let digest = 'a'.repeat(64);
    await startMutatingWebhook(cluster, web(1), ({ spec }) => {
      const [{ image }] = spec.template.spec.containers;
      const value = image.includes('@') ? image : `${image}@sha256:${digest}`;
      return [{ op: 'replace', path: `${POD}/containers/0/image`, value }];
    });
    await release(s, [web(1)], MERGES);
    await edit(web(1));
    await release(s, [web(2)], MERGES);
    digest = 'b'.repeat(64);

    expect(verdictOf((await plannedRelease(s, [web(3)], MERGES)).of('web'))).toEqual(EDITED);
    expect((await podOf(web(3))).containers[0].image).toBe(`app:3@sha256:${digest}`);
    await expectAtRest(s);
  });

  test.concurrent('when it appends a toleration to whatever it is sent', async () => {
    const s = await cluster.scenario();
    const [shipped, admitted] = ['shipped', 'admitted'].map((key) => ({ key, operator: 'Exists' }));
    const web = (tag) => withPod(s.deployment('web', {}, { image: `app:${tag}` }), { tolerations: [shipped] });
    await release(s, [web(1)], MERGES);
    await edit(web(1));
    await startMutatingWebhook(cluster, web(1), () => [{ op: 'add', path: `${POD}/tolerations/-`, value: admitted }]);

    for (const tag of [2, 3, 4]) {
      const result = await release(s, [web(tag)], MERGES);
      expect(await podOf(web(tag))).toMatchObject({
        containers: [{ image: `app:${tag}` }],
        tolerations: [shipped, admitted],
      });
      expect(verdictOf(result.of('web'))).toEqual(EDITED);
    }
    await expectAtRest(s);
  });
});

describe('a release arrives in an edited object', () => {
  test.concurrent('although a quota forbids the manifest as it is shipped', async () => {
    const s = await cluster.scenario();
    const service = (targetPort) =>
      s.service('web', { type: 'LoadBalancer', ports: [{ name: 'http', port: 80, targetPort }] });
    await release(s, [service(8080)], MERGES);
    await cluster.api.patch(service(), { spec: { type: 'ClusterIP' } });
    const hard = { 'services.loadbalancers': '0' };
    const quota = await cluster.api.create(s.make('v1', 'ResourceQuota', 'none', { spec: { hard } }));
    await cluster.api.patch(quota, { status: { hard, used: hard } }, { subresource: 'status' });
    const probe = withMetadata(service(8080), { name: 'probe' });
    await eventually(() =>
      assert.rejects(cluster.api.send('POST', `${collectionPath(probe)}?dryRun=All`, probe), /exceeded quota/),
    );

    const result = await plannedRelease(s, [service(9090)], MERGES, '--deadline', '15s');
    expect((await cluster.api.get(service())).spec).toMatchObject({ type: 'ClusterIP', ports: [{ targetPort: 9090 }] });
    expect(verdictOf(result.of('web'))).toEqual({ edits: expect.arrayContaining(['/spec/type']) });
    await expectAtRest(s);
  });

  test.concurrent('when it sets null in a custom resource', async () => {
    const s = await cluster.scenario();
    const crd = widgetCrd(`${s.name}.kube.test`);
    crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties = {
      values: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    };
    const widget = (values) => s.make(`${crd.spec.group}/v1`, 'Widget', 'chart', { spec: { values } });
    await release(s, [crd, widget({ mine: 1, limits: 'small' })], MERGES);
    await cluster.api.patch(widget(), { spec: { values: { mine: 2 } } });

    const result = await plannedRelease(s, [crd, widget({ mine: 1, limits: null, probe: null })], MERGES);
    expect((await cluster.api.get(widget())).spec.values).toEqual({ mine: 2, limits: null, probe: null });
    expect(verdictOf(result.of('chart'))).toEqual({ edits: ['/spec/values/mine'] });
    await expectAtRest(s);
  });

  test.concurrent('when it declares 0 or false, and the server refuses a dry run of the manifest', async () => {
    const s = await cluster.scenario();
    const db = (storage, spec, pod) => {
      const claim = {
        metadata: { name: 'data' },
        spec: s.claim('data', { resources: { requests: { storage } } }).spec,
      };
      return withPod(s.statefulSet('db', { volumeClaimTemplates: [claim], ...spec }), pod);
    };
    await release(s, [db('1Gi')], MERGES);
    // The claim templates are immutable, so this is how an operator changes them.
    const { labels, annotations } = (await cluster.api.get(db('1Gi'))).metadata;
    await cluster.api.delete(db('1Gi'));
    await cluster.api.create(withMetadata(db('9Gi'), { labels, annotations }));

    const zeros = [{ revisionHistoryLimit: 0 }, { terminationGracePeriodSeconds: 0, setHostnameAsFQDN: false }];
    const result = await plannedRelease(s, [db('1Gi', ...zeros)], MERGES);
    expect((await cluster.api.get(db('9Gi'))).spec).toMatchObject(db('9Gi', ...zeros).spec);
    expect(verdictOf(result.of('db'))).toEqual({ edits: [expect.stringMatching(/^\/spec\/volumeClaimTemplates/)] });
  });
});
