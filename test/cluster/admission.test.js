import { randomUUID } from 'node:crypto';
import { objectPath } from '../support/api.js';
import { startMutatingWebhook } from '../support/mutating-webhook.js';
import { directed, mandatory, namespace, range, withMetadata } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';
import { expectRepaired } from '../support/sidecar.js';

// The tests mostly wait, so they run side by side, and each counts only the requests for its own objects.
const cluster = useCluster({ concurrent: true });
const EVERY_SECOND = ['--interval', '1s'];
const NOTHING = { writes: [], dryRuns: 0 };

/** Gives a function that tells what has been sent for the objects from now on, refused writes included. */
async function recordWrites(...targets) {
  const requests = await cluster.recordRequests();
  const paths = targets.map((target) => objectPath(target));
  const isOurs = ({ uri, name }) =>
    [uri.split('?')[0], `${uri.split('?')[0]}/${name}`].some((at) => paths.includes(at));
  return async () => {
    const sent = (await requests()).filter((request) => !request.isRead && isOurs(request));
    return {
      writes: sent.filter(({ dryRun }) => !dryRun).map(({ verb, name, code }) => `${verb} ${name} ${code}`),
      dryRuns: sent.filter(({ dryRun }) => dryRun).length,
    };
  };
}

/** Waits for several passes in a row that send nothing for the object or for the inventory. */
function expectRest(s, target) {
  return eventually(async () => {
    const sent = await recordWrites(target, s.head);
    await sleep(4000);
    expect(await sent()).toEqual(NOTHING);
  }, 30_000);
}

async function once(s, target) {
  const sent = await recordWrites(target, s.head);
  const { code, of } = await s.onceAlone();
  const { outcome, reason } = of(target.metadata.name) ?? {};
  return { code, outcome, reason, ...(await sent()) };
}

const start = async (s) => (await s.run(EVERY_SECOND)).ready();
const set = (path, value) => [{ op: 'add', path, value }];

// Each gives a manifest with a declared value that the server does not store as it is.
async function stampedAnnotation(s) {
  const target = mandatory(withMetadata(s.configMap('stamped'), { annotations: { 'changed-at': 'never' } }));
  await startMutatingWebhook(cluster, target, () => set('/metadata/annotations/changed-at', new Date().toISOString()));
  return target;
}

async function filledInSecret(s) {
  const secret = { ...s.secret('filled-in', { user: 'app', password: 'placeholder' }), immutable: true };
  await startMutatingWebhook(cluster, secret, () => set('/data/password', btoa(randomUUID())), ['CREATE']);
  return mandatory(directed(secret, { recreate: 'true' }));
}

async function constantLabel(s) {
  const target = mandatory(withMetadata(s.configMap('labelled'), { labels: { team: 'shipped' } }));
  await startMutatingWebhook(cluster, target, () => set('/metadata/labels/team', 'platform'));
  return target;
}

function staleNameLabel(s) {
  return withMetadata(namespace(`${s.name}-renamed`), { labels: { 'kubernetes.io/metadata.name': 'former-name' } });
}

const CASES = [
  ['an annotation that a webhook stamps with the time', stampedAnnotation, /admission/],
  ['an immutable Secret with recreate that a webhook fills in', filledInSecret, /admission/],
  ['a label that a webhook sets to a constant', constantLabel, /admission/],
  ["a Namespace's stale name label", staleNameLabel, /./],
];

test.concurrent.each(CASES)('%s is written once by run, and not at all after a restart', async (_, prepare) => {
  const s = await cluster.scenario();
  const target = await prepare(s);
  s.ship([target]);
  const sent = await recordWrites(target);
  const run = await start(s);
  await expectRest(s, target);
  expect((await sent()).writes).toEqual([expect.stringMatching(/ 201$/)]);
  await run.stop('SIGTERM');

  const sentAfterRestart = await recordWrites(target);
  const restarted = await start(s);
  await expectRest(s, target);
  const { writes, dryRuns } = await sentAfterRestart();
  expect(writes).toEqual([]);
  expect(dryRuns).toBeLessThanOrEqual(1);
  await restarted.stop();
});

test.concurrent.each(CASES)('%s costs a later once no write, and at most a dry run', async (_, prepare, reason) => {
  const s = await cluster.scenario();
  const target = await prepare(s);
  s.ship([target]);
  expect(await once(s, target)).toMatchObject({ code: 0, outcome: 'created' });
  const created = await cluster.api.get(target);
  for (const round of range(2)) {
    const result = await once(s, target);
    expect({ round, ...result }).toMatchObject({
      round,
      code: 0,
      outcome: 'unchanged',
      reason: expect.stringMatching(reason),
      writes: [],
    });
    expect(result.dryRuns).toBeLessThanOrEqual(1);
  }
  expect(await cluster.api.get(target)).toEqual(created);
});

test.concurrent.each([
  ['a stamped annotation', stampedAnnotation],
  ['a constant label', constantLabel],
])('two instances come to rest over %s, also after an edit and a deletion', async (_, prepare) => {
  const s = await cluster.scenario();
  const target = await prepare(s);
  s.ship([target]);
  const sent = await recordWrites(target);
  const runs = await Promise.all([start(s), start(s)]);
  await expectRest(s, target);
  await expectRepaired(cluster, target);
  await expectRest(s, target);
  await cluster.api.delete(target);
  await eventually(async () => expect(await cluster.api.get(target)).toBeDefined());
  await expectRest(s, target);
  // Three are needed. Each instance may repeat a write of the other before it has read the other's record of it.
  expect((await sent()).writes.filter((write) => / 20\d$/.test(write)).length).toBeLessThanOrEqual(12);
  await Promise.all(runs.map((run) => run.stop()));
});

test.concurrent('two instances create a Secret that a webhook fills in once, and never delete it', async () => {
  const s = await cluster.scenario();
  const target = await filledInSecret(s);
  s.ship([target]);
  const sent = await recordWrites(target);
  const runs = await Promise.all([start(s), start(s)]);
  await expectRest(s, target);
  expect((await sent()).writes.filter((write) => /^delete| 201$/.test(write))).toEqual([
    expect.stringMatching(/ 201$/),
  ]);
  await Promise.all(runs.map((run) => run.stop()));
});

test.concurrent('a Secret that a webhook fills in is still recreated, once, when its manifest changes', async () => {
  const s = await cluster.scenario();
  const target = await filledInSecret(s);
  s.ship([target]);
  await once(s, target);
  s.ship([{ ...target, stringData: { ...target.stringData, user: 'other' } }]);
  expect(await once(s, target)).toMatchObject({ code: 0, outcome: 'updated' });
  expect(atob((await cluster.api.get(target)).data.user)).toBe('other');
  expect(await once(s, target)).toMatchObject({ code: 0, outcome: 'unchanged', writes: [] });
});

/** Installs a mandatory Deployment, whose image a webhook points at a mirror. */
async function installMirrored() {
  const s = await cluster.scenario();
  const target = mandatory(s.deployment('web'));
  const webhook = await startMutatingWebhook(cluster, target, () =>
    set('/spec/template/spec/containers/0/image', 'mirror/app:1'),
  );
  const image = async () => (await cluster.api.get(target)).spec.template.spec.containers[0].image;
  s.ship([target]);
  expect(await once(s, target)).toMatchObject({ code: 0, outcome: 'created' });
  expect(await image()).toBe('mirror/app:1');
  return { s, target, webhook, image };
}

test.concurrent('while a webhook rewrites an image, the reason says so and nothing is written', async () => {
  const { s, target } = await installMirrored();
  const result = await once(s, target);
  expect(result).toMatchObject({
    code: 0,
    outcome: 'unchanged',
    reason: expect.stringMatching(/admission/),
    writes: [],
  });
  expect(result.dryRuns).toBeLessThanOrEqual(1);
});

test.concurrent('when the webhook has gone, the next once puts the image right, as plan predicts', async () => {
  const { s, target, webhook, image } = await installMirrored();
  await webhook.remove();
  const planned = (await s.plan()).of('web').outcome;
  const { code, outcome } = await once(s, target);
  expect({ planned, code, outcome, image: await image() }).toEqual({
    planned: 'updated',
    code: 0,
    outcome: 'updated',
    image: 'app:1',
  });
  expect(await once(s, target)).toEqual({
    code: 0,
    outcome: 'unchanged',
    reason: expect.not.stringMatching(/admission/),
    ...NOTHING,
  });
});

test.concurrent('when the webhook has gone, the next start of run puts the image right', async () => {
  const { s, target, webhook, image } = await installMirrored();
  await webhook.remove();
  const run = await start(s);
  expect(await image()).toBe('app:1');
  await expectRest(s, target);
  await run.stop();
});

test.concurrent('values that the server only normalises cost neither a write nor a dry run', async () => {
  const s = await cluster.scenario();
  const resources = { requests: { cpu: '0.5', memory: '1024Mi' }, limits: { cpu: 1 } };
  const target = mandatory(s.deployment('web', { paused: false }, { resources, args: [] }));
  s.ship([target]);
  await once(s, target);
  expect((await cluster.api.get(target)).spec.template.spec.containers[0].resources).toEqual({
    requests: { cpu: '500m', memory: '1Gi' },
    limits: { cpu: '1' },
  });
  expect(await once(s, target)).toEqual({
    code: 0,
    outcome: 'unchanged',
    reason: expect.not.stringMatching(/admission/),
    ...NOTHING,
  });

  const sent = await recordWrites(target);
  const run = await start(s);
  await expectRest(s, target);
  expect(await sent()).toEqual(NOTHING);
  await run.stop();
});

test.concurrent.each([false, true])(
  'a generated password outlasts restarts and other changes to its Secret (immutable: %s)',
  async (immutable) => {
    const s = await cluster.scenario();
    const target = { ...(await filledInSecret(s)), immutable };
    const password = async () => atob((await cluster.api.get(target)).data.password);
    s.ship([target]);
    await once(s, target);
    const generated = await password();
    expect(await once(s, target)).toMatchObject({ reason: expect.stringContaining('admission'), ...NOTHING });

    s.ship([withMetadata(target, { labels: { release: 'two' } })]);
    expect(await once(s, target)).toMatchObject({ code: 0, outcome: 'updated' });
    expect({ password: await password() }).toEqual({ password: generated });
    expect(generated).not.toBe('placeholder');
  },
);

test.concurrent("a quantity that the server respells in a variable's source is not blamed on admission", async () => {
  const s = await cluster.scenario();
  const env = [{ name: 'CPUS', valueFrom: { resourceFieldRef: { resource: 'limits.cpu', divisor: '1000m' } } }];
  const target = s.deployment('web', {}, { env });
  s.ship([target]);
  await once(s, target);
  expect(await once(s, target)).toMatchObject({ reason: 'matches the bundle', ...NOTHING });
});
