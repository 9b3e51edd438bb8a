import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { startMutatingWebhook } from '../support/mutating-webhook.js';
import { CONFLICTS, directed, IGNORE, range, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { writeFiles } from '../support/product.js';
import { seededRandom } from '../support/random.js';
import { releasesOn } from '../support/releases.js';
import { createScenario, useCluster } from '../support/scenario.js';

// The oracle merges nothing. It sees an object as a flat map of fields, and remembers for each the `base`: the last
// shipped value that arrived, or that the operator declined. A field is edited if the live value is not its base, and
// lacks a change if the shipped value is neither its base nor the live one.

const cluster = useCluster({ concurrent: true });
const { diff, expectAtRest } = releasesOn(cluster);

const SEEDS = process.env.KUBE_ENSURE_SEEDS?.split(',').map(Number) ?? [1, 3];
const ROUNDS = 12;
const POD = '/spec/template/spec';
const TOLERATION = { key: 'admitted', operator: 'Exists' };

const mapValues = (map = {}, change) => Object.fromEntries(Object.entries(map).map(([key, it]) => [key, change(it)]));
const defined = (map) => Object.fromEntries(Object.entries(map).filter(([, value]) => value !== undefined));
const show = (value) => JSON.stringify(value) ?? 'nothing';

/** `write` puts a whole map into an object. `optional` fields may be absent. */
const KINDS = {
  keys: {
    fields: ['a', 'b', 'c'],
    optional: ['b', 'c'],
    pointer: (field) => `/data/${field}`,
    empty: (s, name) => s.configMap(name),
    read: (live) => ({ ...live.data }),
    write: (target, map) => void (target.data = map),
  },
  text: {
    fields: ['a', 'b', 'c'],
    optional: [],
    pointer: () => '/data/text',
    empty: (s, name) => s.configMap(name),
    read: (live) => Object.fromEntries([...live.data.text.matchAll(/^(\w) (.*)$/gm)].map((match) => match.slice(1))),
    write(target, map) {
      target.data = { text: this.fields.map((field) => `# ${field}\n${field} ${map[field]}\n\n`).join('') };
    },
  },
  secret: {
    fields: ['a', 'b', 'c'],
    optional: ['b', 'c'],
    pointer: (field) => `/data/${field}`,
    empty: (s, name) => s.make('v1', 'Secret', name),
    read: (live) => mapValues(live.data, atob),
    write: (target, map) => void (target.data = mapValues(map, btoa)),
  },
  web: {
    fields: ['image', 'level', 'replicas'],
    optional: ['level', 'replicas'],
    pointer: (field) =>
      ({ image: `${POD}/containers/0/image`, level: `${POD}/containers/0/env`, replicas: '/spec/replicas' })[field],
    empty: (s, name) => s.deployment(name),
    read({ spec }) {
      const [{ image, env }] = spec.template.spec.containers;
      const replicas = spec.replicas === 1 ? undefined : spec.replicas;
      return defined({ image: /:([^@]+)/.exec(image)[1], level: env?.[0].value, replicas });
    },
    write({ spec }, { image, level, replicas }) {
      const [container] = spec.template.spec.containers;
      // An editor leaves the digest on an image that it does not change.
      if (!container.image.startsWith(`app:${image}@`)) container.image = `app:${image}`;
      container.env = level && [{ name: 'LEVEL', value: level }];
      spec.replicas = replicas;
    },
  },
};

/** An operator's file has the digest that the live object has. */
function build(s, slot, map, live) {
  const built = slot.kind.empty(s, slot.name);
  if (live?.spec) built.spec.template.spec.containers[0].image = live.spec.template.spec.containers[0].image;
  slot.kind.write(built, map);
  return built;
}

/** Each makes the live object hold `map`, as far as that tool can. */
function toolsFor(s) {
  const { api, kubectl } = cluster;
  const put = (manager) => (slot, live, map) => {
    slot.kind.write(live, map);
    return api.replace(live, manager);
  };
  const fromFile =
    (...words) =>
    (slot, live, map) =>
      kubectl(...words, '-f', path.join(writeFiles({ 'edit.yaml': [build(s, slot, map, live)] }), 'edit.yaml'));
  return {
    'kubectl edit': put('kubectl-edit'),
    'a console': put('Mozilla'),
    'kubectl apply': fromFile('apply', '--validate=false'),
    'kubectl apply --server-side': (slot, live, map) => api.apply(build(s, slot, map, live), 'kubectl'),
    'kubectl replace': put('kubectl-replace'),
    'kubectl replace, without our label and annotations': (slot, live, map) => api.replace(build(s, slot, map, live)),
  };
}

/** Pins tags to digests and adds a toleration. Gives a function that pushes every tag again. */
async function startPinning(s) {
  let pushes = 0;
  await startMutatingWebhook(cluster, s.deployment('web'), ({ spec }) => {
    const { containers, tolerations } = spec.template.spec;
    const pinned = `${containers[0].image}@sha256:${String(pushes).padStart(64, '0')}`;
    return [
      !containers[0].image.includes('@') && { op: 'replace', path: `${POD}/containers/0/image`, value: pinned },
      !tolerations && { op: 'add', path: `${POD}/tolerations`, value: [TOLERATION] },
    ].filter(Boolean);
  });
  return () => pushes++;
}

async function historyOf({ head }) {
  const history = await cluster.api.get(withMetadata(head, { name: `${head.metadata.name}.history` }));
  return history ? JSON.parse(gunzipSync(Buffer.from(history.binaryData['records.json.gz'], 'base64'))) : [];
}

const editedFields = ({ kind, base }, map) => kind.fields.filter((field) => map[field] !== base[field]);

/** Under `true`, replicas that no manifest declares are anybody's to set, so `diff` need not show them. */
function showsEditsRightly(slot, live, differences) {
  const edited = editedFields(slot, slot.kind.read(live));
  const isFree = (field) => field === 'replicas' && switchOf(live) === 'true' && slot.base.replicas === undefined;
  return differences?.edits ? edited.length > 0 : edited.every(isFree);
}

/** Moves the slot's base on, and says what is wrong with the object that a pass has left. */
function judgeObject(slot, was, live, records) {
  const { kind, shipped, base } = slot;
  const [before, after] = [was ? kind.read(was) : base, kind.read(live)];
  const edited = editedFields(slot, before);
  const mode = switchOf(live);
  const faults = [];
  if (slot.mode && mode !== slot.mode) faults.push(`the operator set ${slot.mode}, and it is ${mode}`);
  if (live.spec && !isDeepStrictEqual(live.spec.template.spec.tolerations, [TOLERATION]))
    faults.push('it does not have the one toleration');

  // A conflict about the image keeps the whole workload, and its base, as they are.
  const isHeld =
    mode === 'merge' &&
    edited.includes('image') &&
    ![base.image, before.image].includes(shipped.image) &&
    switchOf(live, IGNORE) !== kind.pointer('image');
  slot.isHeld = isHeld;
  if (isHeld && !isDeepStrictEqual(after, before)) faults.push('it has changed in spite of a conflict about its image');
  if (isHeld) return faults;

  for (const field of kind.fields) {
    const pointer = kind.pointer(field);
    const isIgnored = switchOf(live, IGNORE) === pointer;
    const isLeftAlone = mode === 'false' || isIgnored;
    const [hasMoved, isShipped] = [after[field] !== before[field], after[field] === shipped[field]];
    if (hasMoved && !isShipped) faults.push(`nobody wrote ${show(after[field])} to ${field}`);
    if (hasMoved && mode === 'false') faults.push(`${field} was written in spite of the opt-out`);

    if (hasMoved && edited.includes(field)) {
      // A record has no value of a Secret, nor can it have one that the operator removed.
      const hasValue = ({ before: kept, values }) =>
        before[field] === undefined || values !== undefined || show(kept).includes(before[field]);
      const hasField = ({ fields }) => fields.some((it) => it.startsWith(pointer) || pointer.startsWith(it));
      // A Secret's records are of the values that went, and a removed key had none.
      const isRecorded =
        (kind === KINDS.secret && before[field] === undefined) ||
        records.some((record) => record.type === 'overwritten' && hasField(record) && hasValue(record));
      if (mode !== 'true' || isIgnored) faults.push(`the edit of ${field} was overwritten`);
      else if (!isRecorded) faults.push(`the edit of ${field} is neither there nor in the history`);
    }

    // One line in conflict may keep the rest of its text out.
    const isContested = edited.some((other) => kind.pointer(other) === pointer && shipped[other] !== base[other]);
    // Replicas that are no longer declared are left to whoever has scaled them.
    if (field === 'replicas' && mode === 'true' && !isIgnored && !shipped.replicas && edited.includes(field)) {
      slot.base = { ...slot.base, replicas: undefined };
      continue;
    }
    const isDue = shipped[field] !== base[field] || (mode === 'true' && shipped[field] !== undefined);
    if (isDue && !isShipped && !isLeftAlone && !(mode === 'merge' && isContested))
      faults.push(`nothing keeps ${show(shipped[field])} out of ${field}, and it has not arrived`);
  }

  for (const field of kind.fields) {
    const follows = mode !== 'false' && switchOf(live, IGNORE) !== kind.pointer(field);
    if (after[field] === shipped[field] && (follows || after[field] !== before[field]))
      slot.base = { ...slot.base, [field]: shipped[field] };
  }
  return faults;
}

/** What is wrong with what the commands say of the object. */
function judgeReports(slot, live, { plan, once, status, differences }) {
  const { kind, shipped, base } = slot;
  const map = kind.read(live);
  const differing = kind.fields.filter((field) => shipped[field] !== map[field]);
  // Only its annotations know a Secret's earlier values. Without them, any difference may count as a missing change.
  slot.hasLostValues &&= differing.length > 0;
  const lacking = differing.filter((field) => shipped[field] !== base[field] || (slot.hasLostValues && once.behind));
  const contested = lacking.map(kind.pointer).filter((pointer) => pointer !== switchOf(live, IGNORE));
  const hasConflict = switchOf(live) === 'merge' && contested.length > 0;
  const faults = [];
  const expectSame = (what, said, right) =>
    isDeepStrictEqual(said, right) || faults.push(`${what} is ${show(said)}, not ${show(right)}`);
  const conflictsOf = (said) => said?.conflicts?.toSorted() ?? [];

  expectSame("plan's outcome", plan.outcome, once.outcome);
  expectSame('that it is deferred', once.outcome === 'deferred', slot.isHeld);
  for (const [command, said] of Object.entries({ plan, once, status })) {
    expectSame(`behind in ${command}`, said.behind ?? false, lacking.length > 0);
    if (lacking.length > 0 && /matches/.test(said.reason)) faults.push(`${command} says: ${said.reason}`);
  }
  // It has no values of a Secret's release to show.
  const showsMissing =
    Boolean(differences?.missing) || (kind === KINDS.secret && /lacks values/.test(differences?.reason));
  expectSame('that diff shows a missing change', showsMissing, lacking.length > 0);
  if (!showsEditsRightly(slot, live, differences)) faults.push(`diff gives as edits ${show(differences?.edits)}`);
  if (switchOf(live) !== 'false') {
    expectSame('that once reports a conflict', conflictsOf(once).length > 0, hasConflict);
    expectSame('that the object lists a conflict', Boolean(switchOf(live, CONFLICTS)), hasConflict);
    for (const [command, said] of Object.entries({ plan, status, diff: differences }))
      expectSame(`the list of conflicts in ${command}`, conflictsOf(said), conflictsOf(once));
  }
  return { faults, hasConflict };
}

async function play(seed) {
  const { api } = cluster;
  const random = seededRandom(seed);
  const s = await cluster.scenario(`play-${seed}`);
  const TOOLS = toolsFor(s);
  const pushAgain = await startPinning(s);
  let bundle = s;
  let serial = 1;

  /** No value is used twice, so each tells who wrote it. */
  const fresh = (field, author) => (field === 'replicas' ? ++serial : `${author}-${++serial}-x`);
  function changed({ kind }, map, author) {
    const field = random.pick(kind.fields);
    const isDropped = kind.optional.includes(field) && field in map && random.chance(0.3);
    return defined({ ...map, [field]: isDropped ? undefined : fresh(field, author) });
  }

  const slots = Object.entries(KINDS).flatMap(([kindName, kind]) =>
    range(3).map((index) => {
      const declared = kind.fields.filter((field) => !kind.optional.includes(field) || random.chance(0.6));
      const shipped = Object.fromEntries(declared.map((field) => [field, fresh(field, 'release')]));
      const name = `${kindName}-${index}`;
      // The third of each kind is in the cluster, with an edit, before a release names it.
      const joinsIn = index === 2 ? random.below(ROUNDS / 2) : 0;
      return { name, kind, shipped, releases: [], journal: [], merges: index === 1, exists: index === 2, joinsIn };
    }),
  );
  const get = (slot) => api.get(slot.kind.empty(s, slot.name));

  function annotate(slot, live, annotations) {
    slot.journal.push(`annotate ${show(annotations)}`);
    return api.annotate(live, annotations);
  }
  async function edit(slot, live, mayStrip) {
    const map = changed(slot, slot.kind.read(live), 'mine');
    if (map.replicas && map.replicas !== live.spec.replicas && random.chance(0.7)) {
      slot.journal.push(`kubectl scale to ${map.replicas}`);
      return api.patch(live, { spec: { replicas: map.replicas } }, { manager: 'kubectl', subresource: 'scale' });
    }
    const tools = Object.keys(TOOLS);
    const tool = random.pick(mayStrip && !switchOf(live, CONFLICTS) ? tools : tools.slice(0, -1));
    if (tool === tools.at(-1)) Object.assign(slot, { mode: undefined, hasLostValues: slot.kind === KINDS.secret });
    slot.journal.push(`${tool}: ${show(map)}`);
    return TOOLS[tool](slot, live, map);
  }
  const ACTIONS = [
    edit,
    edit,
    edit,
    (slot, live) => annotate(slot, live, { [SWITCH]: (slot.mode = random.pick(['merge', 'merge', 'false', 'true'])) }),
    (slot, live) =>
      annotate(slot, live, {
        [IGNORE]:
          switchOf(live, IGNORE) || random.chance(0.5) ? null : slot.kind.pointer(random.pick(slot.kind.fields)),
      }),
    function declineConflicts(slot, live) {
      if (!slot.hasConflict || !switchOf(live, CONFLICTS) || switchOf(live) !== 'merge' || switchOf(live, IGNORE))
        return;
      const pointers = switchOf(live, CONFLICTS).split(',');
      for (const field of slot.kind.fields)
        if (pointers.some((pointer) => pointer.startsWith(slot.kind.pointer(field))))
          slot.base = { ...slot.base, [field]: slot.shipped[field] };
      slot.hasConflict = false;
      return annotate(slot, live, { [CONFLICTS]: null });
    },
  ];

  const wrongCodes = [];
  const [renamedIn, lostIn] = range(2).map(() => 2 + random.below(ROUNDS - 4));
  for (const round of range(ROUNDS)) {
    const managed = slots.filter(({ joinsIn }) => joinsIn < round);
    const joining = slots.filter(({ joinsIn }) => joinsIn === round);
    const present = [...managed, ...joining];
    const note = (text) => present.forEach(({ journal }) => journal.push(text));
    // An object that loses its annotations together with its inventory has no base, which the oracle does not model.
    const keepsInventory = round !== renamedIn && round !== lostIn;

    for (const slot of managed.map(() => random.pick(managed)))
      await random.pick(ACTIONS)(slot, await get(slot), keepsInventory);
    const shown = round > 0 && (await diff(bundle));
    const misshown = [];
    for (const slot of managed) if (!showsEditsRightly(slot, await get(slot), shown.of(slot.name))) misshown.push(slot);

    for (const slot of joining) {
      slot.base = slot.shipped;
      if (!slot.exists) continue;
      slot.journal.push(`helm creates ${show(slot.shipped)}`);
      await edit(slot, await api.create(build(s, slot, slot.shipped), 'helm'), false);
    }
    const isRollback = round > 1 && random.chance(0.25);
    const steps = 1 + random.below(3);
    if (isRollback || random.chance(0.85))
      for (const slot of managed) {
        slot.releases.push(slot.shipped);
        if (isRollback) slot.shipped = slot.releases.at(-1 - steps) ?? slot.releases[0];
        else if (random.chance(0.5)) slot.shipped = changed(slot, slot.shipped, 'release');
      }
    if (random.chance(0.2)) note(`every tag is pushed again (${pushAgain()})`);
    if (round === lostIn) {
      await api.delete(bundle.head);
      note('the inventory is lost');
    }
    if (round === renamedIn) {
      bundle = createScenario(cluster, `${s.name}-renamed`);
      note('the bundle is renamed');
    }
    const flags = round === renamedIn || (joining.length > 0 && random.chance(0.4)) ? ['--adopt'] : [];

    const manifestOf = (slot) =>
      directed(build(s, slot, slot.shipped), slot.merges ? { 'autoupdate-spec': 'merge' } : {});
    bundle.ship(present.map(manifestOf));
    const before = await Promise.all(present.map(get));
    const oldRecords = new Set((await historyOf(bundle)).map(show));
    const plan = await bundle.plan('--exit-code', ...flags);
    const once = await bundle.onceAlone(...flags);
    const [status, differences] = await Promise.all([bundle.status('--exit-code'), diff(bundle)]);
    const records = (await historyOf(bundle)).filter((record) => !oldRecords.has(show(record)));
    const failed = once.report?.objects.filter(({ outcome }) => outcome === 'failed') ?? once.stderr;
    expect({ seed, round, failed, codes: [once.code, differences.code] }).toEqual({
      seed,
      round,
      failed: [],
      codes: [0, 0],
    });

    for (const [index, slot] of present.entries()) {
      const { name, kind, journal } = slot;
      const live = await get(slot);
      const said = mapValues({ plan, once, status, differences }, ({ of }) => of(name));
      const own = records.filter((record) => record.name === name);
      const faults = judgeObject(slot, before[index], live, own);
      const judged = judgeReports(slot, live, said);
      faults.push(
        ...judged.faults,
        ...(misshown.includes(slot) ? ['diff was wrong about the edits before the pass'] : []),
      );
      slot.hasConflict = judged.hasConflict;
      journal.push(
        `${['once', ...flags].join(' ')} ships ${show(slot.shipped)}, leaves ${show(kind.read(live))} under ` +
          `${switchOf(live)}: ${said.once.outcome}, ${said.once.reason}`,
      );
      // The oracle cannot follow an object beyond its first fault.
      if (faults.length > 0) slot.fault ??= [`${name}, round ${round}: ${faults.join('; ')}`, ...journal].join('\n  ');
    }
    if (present.some(({ hasConflict, fault }) => hasConflict && !fault) && (plan.code !== 3 || status.code !== 3))
      wrongCodes.push(`round ${round}: in spite of a conflict, plan exits ${plan.code} and status ${status.code}`);
  }
  const faults = [...slots.flatMap(({ fault }) => fault ?? []), ...wrongCodes];
  if (faults.length > 0) throw new Error(faults.join('\n'));
  await expectAtRest(bundle);
}

test.concurrent.each(SEEDS)(
  'each change arrives or is reported, each edit stays or is recorded, and the commands agree (seed %i)',
  play,
);
