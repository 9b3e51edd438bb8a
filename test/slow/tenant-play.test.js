import { isDeepStrictEqual } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { parseAllDocuments } from 'yaml';
import { createApi } from '../support/api.js';
import { podSpecOf, startPod } from '../support/kubelet.js';
import { directed, mandatory, namespace, object, objectsIn, range, selecting } from '../support/objects.js';
import { IGNORE, SWITCH, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { seededRandom } from '../support/random.js';
import { useCluster } from '../support/scenario.js';

/**
 * Releases, controllers and a careless tenant take turns, and the bundle has only the RBAC that `manifests` prints.
 * Each value that only the cluster has is a word of its own, so the oracle just looks for it.
 */

const cluster = useCluster({ concurrent: true });
const RBAC = 'rbac.authorization.k8s.io/v1';
const GROUP = 'play.kube.test';
const ROUNDS = 10;
const WORD = /only-\d+-here/g;
const KINDS = [
  ...['ConfigMap', 'Secret', 'ServiceAccount', 'PersistentVolumeClaim'].map((kind) => ['v1', kind]),
  ['networking.k8s.io/v1', 'NetworkPolicy'],
];
// The keys that others add to a ConfigMap or a Secret.
const MAY_STAY = ['added', 'tls.key'];
const SEEDS = process.env.KUBE_ENSURE_SEEDS?.split(',').map(Number) ?? [1, 2, 13];

const idOf = ({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`;
const asPatch = (target) => directed(target, { mode: 'patch' });
const mapValues = (map = {}, change) => Object.fromEntries(Object.entries(map).map(([key, it]) => [key, change(it)]));
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }, target) =>
  withMetadata(target, { ownerReferences: [{ apiVersion, kind, name, uid }] });
const contentOf = ({ kind, data, stringData, spec, imagePullSecrets }) =>
  stringData ?? (kind === 'Secret' ? mapValues(data, atob) : (data ?? spec ?? imagePullSecrets ?? {}));

const isFilledAndImmutable = (live) =>
  live?.immutable &&
  live.metadata.managedFields.some(
    ({ manager, fieldsV1 }) => manager === 'OpenAPI-Generator' && fieldsV1['f:data']?.['f:added'],
  );

/** Also those in base64, as a Secret has them. */
function wordsIn(value) {
  const text = JSON.stringify(value);
  const decoded = (text.match(/"[\w+/]+=*"/g) ?? []).map((item) => Buffer.from(item, 'base64').toString());
  return new Set([text, ...decoded].join(' ').match(WORD));
}

beforeAll(async () => {
  await cluster.api.create(widgetCrd(GROUP));
  await cluster.api.create(namespace('kube-ensure'));
  cluster.track(cluster.startControllers('garbagecollector', 'clusterrole-aggregation'));
  await eventually(async () => expect((await cluster.api.get(object(RBAC, 'ClusterRole', 'edit'))).rules).toBeTruthy());
});

/** Once it has deleted a new object's dependent, the garbage collector has seen every earlier deletion of that kind. */
async function awaitGarbageCollector(s) {
  const owners = [s.configMap('canary'), s.make(`${GROUP}/v1`, 'Widget', 'canary')];
  for (const owner of owners) {
    const dependent = await cluster.api.create(ownedBy(await cluster.api.create(owner), s.configMap('dependent')));
    await cluster.api.delete(owner);
    await eventually(async () => expect(await cluster.api.get(dependent)).toBeUndefined());
  }
}

async function play(seed) {
  const { api } = cluster;
  const random = seededRandom(seed);
  const s = await cluster.scenario(`play-${seed}`);
  const account = ['--as', `system:serviceaccount:kube-ensure:kube-ensure-${s.name}`];
  const moves = [];
  let serial = 0;
  const word = () => `only-${++serial}-here`;

  // The tenants. `passing` comes and goes.
  const [careless, quiet, passing] = ['careless', 'quiet', 'passing'].map((role) => {
    const name = `${s.name}-${role}`;
    return { name, isSelected: true, ...objectsIn(name) };
  });
  const tenants = [careless, quiet, passing];
  const accountOf = (where, name) => where.make('v1', 'ServiceAccount', 'default', { imagePullSecrets: [{ name }] });
  for (const tenant of tenants) {
    await api.create(withMetadata(namespace(tenant.name), { labels: { of: s.name } }));
    await api.create(accountOf(tenant, (tenant.pullSecret = word())));
    await api.create(tenant.secret('own', { key: word() }));
  }
  const binding = { roleRef: { kind: 'ClusterRole', name: 'edit' }, subjects: [{ kind: 'User', name: 'limited' }] };
  await api.create(careless.make(RBAC, 'RoleBinding', 'edit', binding));
  const tenantApi = createApi({ port: cluster.port, ca: cluster.serving.cert, token: cluster.tokens.limited });
  cluster.track({ stop: tenantApi.close });
  await eventually(() => tenantApi.list(careless.secret('')));

  // What a release may have. A Secret's value is generated, so no other release has it.
  const theirs = [s.configMap('dns', { Corefile: word() }), s.secret('login', { password: word() })];
  for (const target of theirs) await api.create(target, 'kubeadm');
  const policy = (where, value) =>
    where.make('networking.k8s.io/v1', 'NetworkPolicy', 'fence', {
      spec: { podSelector: { matchLabels: { release: value } }, policyTypes: ['Ingress'] },
    });
  const slot = (build, rest) => ({ build, value: rest?.isGenerated ? word() : 'r0', isShipped: true, ...rest });
  const templates = [
    slot(policy, { stays: true }),
    slot((where, key) => where.configMap('settings', { key }), { stays: true }),
    slot((where, key) => where.secret('pull', { key }), { stays: true, isGenerated: true }),
    slot((where, key) => where.configMap('extra', { key })),
    slot((where, key) => where.secret('token', { key }), { isGenerated: true, isSuggested: true }),
  ];
  const pullPatch = slot((where, value) => asPatch(accountOf(where, `platform-${value}`)));
  const owners = [
    slot((where, colour) => where.make(`${GROUP}/v1`, 'Widget', 'database', { spec: { colour } })),
    slot((where, key) => where.configMap('cache', { key })),
  ];
  const filled = slot((where) => where.secret('filled', {}));
  const password = slot((where, key) => where.secret('password', { key }), { isGenerated: true, isSuggested: true });
  const patches = [
    slot((where, Corefile) => asPatch(where.configMap('dns', { Corefile }))),
    slot((where, value) => asPatch(where.secret('login', { password: value }))),
  ];
  const named = [...owners, filled, password, ...patches];
  const slots = [...templates, pullPatch, ...named];
  const manifestOf = (it) => {
    const built = it.build(s, it.value);
    const placed = named.includes(it) ? built : selecting(`of=${s.name}`, built);
    return it.isSuggested ? placed : mandatory(placed);
  };

  const annotate = (annotations) => ({ metadata: { annotations } });
  const edit = ({ kind }, key) =>
    kind === 'NetworkPolicy'
      ? { spec: { ingress: [{ from: [{ podSelector: { matchLabels: { [key]: word() } } }] }] } }
      : { [kind === 'Secret' ? 'stringData' : 'data']: { [key]: word() } };
  const TENANT_MOVES = [
    (target) => edit(target, 'key'),
    (target) => edit(target, 'added'),
    (target) => ({ ...edit(target, 'key'), ...(target.kind !== 'NetworkPolicy' && { immutable: true }) }),
    () => ({ metadata: { labels: { mine: word() } } }),
    () => ({
      metadata: { labels: { 'bundle.kube-ensure.io/other': random.pick(['mandatory', 'suggested', 'patch']) } },
    }),
    () => ({ metadata: { labels: { [s.label]: random.pick([null, 'suggested', 'patch', 'nonsense']) } } }),
    () => annotate({ mine: word() }),
    () => annotate({ [SWITCH]: random.pick(['false', 'merge', 'true', 'nonsense', null]) }),
    () => annotate({ [IGNORE]: random.pick(['/data,/spec', 'nonsense']) }),
    () => annotate(random.pick([{ 'kube-ensure.io/prune': 'false' }, { 'helm.sh/resource-policy': 'keep' }])),
    () => annotate({ [`kube-ensure.io/${random.pick(['base', 'conflicts', 'tier', 'mode'])}`]: 'nonsense' }),
    () => ({ metadata: { finalizers: ['tenant.test/stay'] } }),
    () => ({ metadata: { finalizers: null } }),
    () => 'delete',
  ];

  async function tenantMoves() {
    const target = random.pick(templates).build(careless, '');
    const change = random.pick(TENANT_MOVES)(target);
    const manager = random.pick(['kubectl-edit', 'kubectl-edit', 'OpenAPI-Generator']);
    const request = change === 'delete' ? tenantApi.delete(target) : tenantApi.patch(target, change, { manager });
    // It may be gone, immutable or terminating.
    await request.then(
      () => moves.push(`${manager}: ${idOf(target)} ${JSON.stringify(change)}`),
      ({ status }) => expect([404, 422]).toContain(status),
    );
  }

  const claims = [];
  async function controllersMove() {
    const [owner, isThroughAnother, fills] = [random.pick(owners), random.chance(0.5), random.chance(0.5)];
    let live = await api.get(owner.build(s, ''));
    if (live && isThroughAnother) live = await api.create(ownedBy(live, s.statefulSet(`set-${++serial}`)), 'operator');
    if (live) {
      claims.push(await api.create(ownedBy(live, s.claim(`data-${++serial}`)), 'operator'));
      moves.push(`operator: ${idOf(claims.at(-1))} is owned by ${idOf(live)}, for ${idOf(owner.build(s, ''))}`);
    }
    if (fills && (await api.get(filled.build(s)))) {
      await api.patch(filled.build(s), { stringData: { 'tls.key': word() } }, { manager: 'cert-manager' });
      moves.push('cert-manager: fills its Secret');
    }
  }

  /** Applies what `manifests` prints, and gives the workload once the account has its rights. */
  async function release() {
    s.ship(slots.filter(({ isShipped }) => isShipped).map(manifestOf));
    const { code, stdout, stderr } = await kubeEnsure(['manifests', s.folder, '--image', 'kube-ensure:test']);
    expect({ code, stderr }).toMatchObject({ code: 0 });
    const printed = parseAllDocuments(stdout).map((document) => document.toJS());
    for (const target of printed) await api.apply(target, 'kubectl');
    return printed.at(-1);
  }

  async function snapshot() {
    const lists = [s, ...tenants].flatMap(({ make }) =>
      KINDS.map((kind) =>
        api.list(make(...kind, '')).then((items) => items.map((item) => ({ ...item, kind: kind[1] }))),
      ),
    );
    return new Map((await Promise.all(lists)).flat().map((live) => [idOf(live), live]));
  }

  /** What `undo` can put back, read as docs/reference/stored-formats.md describes it. */
  async function kept() {
    const state = objectsIn('kube-ensure');
    const history = await api.get(state.configMap(`kube-ensure-${s.name}.history`));
    const replaced = await api.get(state.secret(`kube-ensure-${s.name}.replaced`));
    const unpack = (map = {}) =>
      Object.entries(map).flatMap(([key, text]) =>
        key === 'format' ? [] : JSON.parse(gunzipSync(Buffer.from(text, 'base64'))),
      );
    return wordsIn([unpack(history?.binaryData).map(({ before }) => before), unpack(replaced?.data)]);
  }

  /** Runs `once`, and gives all that is wrong afterwards. */
  async function judge() {
    const before = await snapshot();
    const { report, stdout, stderr } = await s.onceAlone(...account, '--allow-mass-prune', '--deadline', '20s');
    const after = await snapshot();
    const faults = [];
    const check = (isRight, fault) => isRight || faults.push(fault);

    // No value is gone for good. What a patch has replaced is the inventory's to give back, which is checked below.
    const found = new Set([...wordsIn([...after.values()]), ...(await kept())]);
    for (const [id, live] of before) {
      const isUnderPatch = id === idOf(theirs[0]) && patches[0].isShipped;
      for (const it of isUnderPatch ? [] : wordsIn(live)) check(found.has(it), `${it} of ${id} is gone for good`);
      for (const it of live.kind === 'Secret' ? wordsIn(live.data ?? {}) : [])
        check(!(stdout + stderr).includes(it) && !(stdout + stderr).includes(btoa(it)), `${it} of ${id} was printed`);
    }
    for (const claim of claims) {
      const { uid, deletionTimestamp } = after.get(idOf(claim))?.metadata ?? {};
      check(uid === claim.metadata.uid && !deletionTimestamp, `${idOf(claim)} was deleted`);
    }
    for (const [index, it] of patches.entries()) {
      const wanted = it.isShipped ? it.build(s, it.value) : theirs[index];
      check(
        isDeepStrictEqual(contentOf(after.get(idOf(wanted))), contentOf(wanted)),
        `${idOf(wanted)} has the wrong value`,
      );
    }

    // Every mandatory object is back. The API lets nobody change or replace one that is immutable and has a finalizer.
    // An immutable one with a controller's key holds data, so it is not deleted, and the report must say so.
    for (const it of [...templates, ...owners, filled].filter(
      ({ isShipped, isSuggested }) => isShipped && !isSuggested,
    )) {
      for (const where of named.includes(it) ? [s] : tenants.filter(({ isSelected }) => isSelected)) {
        const wanted = it.build(where, it.value);
        const live = after.get(idOf(wanted)) ?? (await api.get(wanted));
        if (live?.immutable && live.metadata.finalizers) continue;
        const outcome = report.objects.find((it) => idOf({ ...it, metadata: it }) === idOf(wanted))?.outcome;
        if (isFilledAndImmutable(live) && outcome === 'held') continue;
        const entries = Object.entries(live ? contentOf(live) : { missing: true });
        const content = Object.fromEntries(entries.filter(([key]) => !MAY_STAY.includes(key)));
        check(isDeepStrictEqual(content, contentOf(wanted)), `${idOf(wanted)} is ${JSON.stringify(content)}`);
      }
    }

    // The other tenants have just what the release gives them, and nothing else of theirs is written.
    for (const tenant of [quiet, passing]) {
      for (const it of templates) {
        const wanted = it.build(tenant, it.value);
        const live = after.get(idOf(wanted));
        const content = it.isShipped && tenant.isSelected ? contentOf(wanted) : undefined;
        check(isDeepStrictEqual(live && contentOf(live), content), `${idOf(wanted)} does not follow the release`);
      }
      const added = pullPatch.isShipped && tenant.isSelected ? [`platform-${pullPatch.value}`] : [];
      const names = after.get(idOf(accountOf(tenant))).imagePullSecrets?.map(({ name }) => name) ?? [];
      check(isDeepStrictEqual(names.sort(), [tenant.pullSecret, ...added]), `${idOf(accountOf(tenant))} has ${names}`);
    }
    for (const [id, live] of after) {
      const was = before.get(id);
      if (live.metadata.namespace !== quiet.name || !was) continue;
      const isSame = isDeepStrictEqual(contentOf(was), contentOf(live));
      check(isSame ? isDeepStrictEqual(was, live) : was.metadata.uid === live.metadata.uid, `${id} was disturbed`);
    }
    for (const { outcome, reason, ...it } of report.objects) {
      const isTrouble = ['failed', 'held', 'deferred'].includes(outcome) && it.namespace !== careless.name;
      check(!isTrouble, `${it.kind} ${it.namespace}/${it.name} is ${outcome}: ${reason}`);
    }
    const reasons = report.objects
      .filter(({ outcome }) => outcome !== 'unchanged')
      .map((it) => `${it.kind} ${it.namespace}/${it.name} ${it.outcome}: ${it.reason}`);
    if (faults.length > 0)
      throw new Error([`seed ${seed}:`, ...faults, 'after:', ...moves, 'once said:', ...reasons].join('\n'));
    moves.push('once');
  }

  let workload = await release();
  await judge();
  for (const round of range(ROUNDS)) {
    for (let count = 0; count < 8; count += 1) await tenantMoves();
    await controllersMove();
    if (random.chance(0.3)) {
      passing.isSelected = !passing.isSelected;
      await api.patch(namespace(passing.name), { metadata: { labels: { of: passing.isSelected ? s.name : null } } });
      moves.push(`admin: ${passing.name} ${passing.isSelected ? 'matches' : 'stops matching'}`);
    }
    for (const it of slots.filter(() => random.chance(0.4))) {
      if (!it.stays && (!it.isShipped || random.chance(0.6))) it.isShipped = !it.isShipped;
      it.value = it.isGenerated ? word() : `r${round + 1}`;
      moves.push(`release: ${idOf(it.build(s, ''))} ${it.isShipped ? `has ${it.value}` : 'leaves'}`);
    }
    workload = await release();
    await judge();
  }

  // The pod starts, whatever the tenant has left behind.
  const pod = await startPod(cluster, 'kube-ensure', podSpecOf(workload));
  await pod.started();
  expect(await pod.stop('SIGTERM')).toBe(0);

  // Without the finalizers and the filled immutable copies nothing is excused, and a last release drops all that can go.
  for (const it of templates) {
    const copy = it.build(careless, '');
    await api.patch(copy, { metadata: { finalizers: null } }).catch(({ status }) => expect(status).toBe(404));
    if (isFilledAndImmutable(await api.get(copy))) await api.delete(copy);
  }
  for (const it of slots) it.isShipped = it.stays;
  moves.push('the finalizers go, and a release drops all but the first three templates');
  await release();
  await judge();
  await awaitGarbageCollector(s);
  await judge();
  expect(claims.length).toBeGreaterThan(0);
}

test.concurrent.each(SEEDS)(
  'no value is gone for good, mandatory objects come back, and other tenants notice nothing (seed %i)',
  play,
);
