import { directed, objectsIn, withMetadata } from '../support/objects.js';
import { kubeEnsure, writeFiles } from '../support/product.js';

const HELM = 'helm.sh/hook';
const ARGO = 'argocd.argoproj.io/hook';
const { configMap, job, secret } = objectsIn('default');
const hook = (annotations, name = 'hook') => withMetadata(job(name), { annotations });
const run = (words, objects) => kubeEnsure([...words, writeFiles({ 'a.yaml': objects }), '--name', 'x', '-o', 'json']);
const validate = (objects) => run(['validate'], objects);

const LEFT_OUT = [
  ...['pre-delete', 'post-delete', 'pre-rollback', 'post-rollback', 'test', 'test-success', 'test-failure'],
  ...[' Pre-Delete ,\tPOST-DELETE\n', 'pre-delete,', 'unheard-of,pre-delete'],
]
  .map((events) => ({ [HELM]: events }))
  .concat(['PreDelete', 'PostDelete', 'SyncFail', 'Skip', 'SyncFail, PostDelete'].map((events) => ({ [ARGO]: events })))
  .concat({ [HELM]: 'pre-delete', [ARGO]: 'Sync' }, { [HELM]: '', [ARGO]: 'Skip' });

const KEPT = [
  ...['pre-install', 'post-install', 'pre-upgrade', 'post-upgrade', 'crd-install'],
  ...['pre-delete, Post-Install', 'pre-upgrade,pre-rollback', 'unheard-of', ''],
]
  .map((events) => ({ [HELM]: events }))
  .concat(['PreSync', 'Sync', 'PostSync', 'SyncFail,PostSync'].map((events) => ({ [ARGO]: events })))
  .concat({ [HELM]: 'post-install', [ARGO]: 'Skip' }, { 'helm.sh/hook-delete-policy': 'hook-succeeded' });

test('hooks that no install or upgrade runs are left out, and one warning names each', async () => {
  const kept = KEPT.map((annotations, index) => hook(annotations, `kept-${index}`));
  const others = LEFT_OUT.map((annotations, index) => hook(annotations, `out-${index}`));
  const [all, onlyKept] = [await validate([...others, ...kept]), await validate(kept)];
  expect(all.report.objects.map(({ name }) => name)).toEqual(kept.map(({ metadata }) => metadata.name));
  expect(all.report.revision).toBe(onlyKept.report.revision);
  expect(onlyKept.logs).toEqual([]);
  expect(all.logs).toMatchObject([{ level: 'warn', msg: expect.stringMatching(/out-0 \(pre-delete\) at .*a.yaml:2/) }]);
  expect(all.logs[0].msg.match(/out-\d+/g)).toEqual(others.map(({ metadata }) => metadata.name));
});

test('a hook that is left out may have a generateName, or the name of another object', async () => {
  const generated = withMetadata(hook({ [ARGO]: 'SyncFail' }), { name: undefined, generateName: 'alert-' });
  expect(await validate([job('hook'), hook({ [HELM]: 'pre-delete' }), generated])).toMatchObject({
    code: 0,
    report: { objects: [{ name: 'hook' }] },
    logs: [{ msg: expect.stringMatching(/Job default\/hook .*Job default\/alert- /) }],
  });
});

test('a bundle of nothing but such hooks is refused', async () =>
  expect(await validate([hook({ [HELM]: 'test' })])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/no objects but hooks .*Job default\/hook/),
  }));

test('rbac grants nothing for them, and warns', async () => {
  const objects = [configMap('a'), hook({ [HELM]: 'pre-delete' })];
  const { stdout, logs } = await run(['rbac', '--service-account', 'a/b'], objects);
  const onJobs = JSON.parse(stdout).items.flatMap(({ rules = [] }) =>
    rules.filter((it) => it.resources.includes('jobs')),
  );
  // Any bundle may follow a volume's owners before it prunes.
  expect(onJobs.flatMap(({ verbs }) => verbs).filter((verb) => verb !== 'get')).toEqual([]);
  expect(stdout).not.toContain('"hook"');
  const warnings = logs.filter(({ level }) => level === 'warn');
  expect(warnings).toMatchObject([{ msg: expect.stringContaining('Job default/hook') }]);
});

test.each([
  [hook({ [HELM]: 'pre-upgrade' }), 'true'],
  [hook({ [ARGO]: 'PreSync' }), 'true'],
  [hook({ [HELM]: 'unheard-of' }), 'false'],
  [withMetadata(configMap('a'), { annotations: { [HELM]: 'pre-upgrade' } }), 'false'],
])('only a hook Job counts as recreate, unless it says otherwise (%#)', async (object, recreate) => {
  const revisionOf = async (manifest) => (await validate([manifest])).report.revision;
  const [implied, same, opposite] = await Promise.all(
    [object, directed(object, { recreate }), directed(object, { recreate: String(recreate !== 'true') })].map(
      revisionOf,
    ),
  );
  expect(implied).toBe(same);
  expect(implied).not.toBe(opposite);
});

test('a bundle without hooks keeps the revision that clusters have stored', async () =>
  expect((await validate([configMap('a'), job('b'), secret('c', { key: 'value' })])).report.revision).toBe(
    '1f18595fe91f39c2',
  ));
