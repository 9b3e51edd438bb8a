import fs from 'node:fs';
import path from 'node:path';
import {
  CONFLICTS,
  directed,
  mandatory,
  namespace,
  objectsIn,
  SWITCH,
  switchOf,
  widgetCrd,
} from '../support/objects.js';
import { buildOldRelease, whyNoOldRelease } from '../support/old-release.js';
import { identityOf } from '../support/outcomes.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { kubeEnsure, ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectQuiet, expectRepaired } from '../support/sidecar.js';

const obstacle = whyNoOldRelease();
if (obstacle) process.stderr.write(`\nSKIPPED: compatibility with release 0.1.0 is not tested: ${obstacle}\n\n`);

(obstacle ? describe.skip : describe)('beside release 0.1.0', () => {
  const roots = { new: ROOT };
  beforeAll(async () => void (roots.old = await buildOldRelease()), 600_000);
  const cluster = useCluster();

  const executable = (program) => path.join(roots[program], 'dist/kube-ensure.cjs');
  const offline = (program, ...words) => kubeEnsure(words, { executable: executable(program) });
  const online = (program, ...words) => offline(program, ...words, '--kubeconfig', cluster.kubeconfig, '-o', 'json');
  const onBoth = async (action) => ({ old: await action('old'), new: await action('new') });
  const complaints = ({ logs }) => logs.filter(({ level }) => level === 'warn' || level === 'error');
  const changes = ({ outcomes }) => Object.fromEntries(Object.entries(outcomes).filter(([, is]) => is !== 'unchanged'));

  async function succeed(program, ...words) {
    const result = await online(program, ...words, '--deadline', '60s');
    const { code, stdout, stderr } = result;
    expect({ program, code, output: code === 0 ? '' : stdout + stderr }).toEqual({ program, code: 0, output: '' });
    return result;
  }

  /** Two releases of a bundle that uses only what 0.1.0 has. */
  async function platform() {
    const s = await cluster.scenario();
    const group = `${s.name}.kube.test`;
    const extra = `${s.name}-extra`;
    const objectsOf = (tag) => ({
      core: mandatory(s.configMap('core', { key: tag })),
      theirs: s.configMap('theirs', { key: tag }),
      tuned: directed(s.configMap('tuned', { key: 'shipped', size: 'small' }), { ignore: '/data/size' }),
      shared: directed(s.configMap('shared', { ours: tag }), { mode: 'patch' }),
      only: s.configMap(`only-${tag}`),
      creds: mandatory(s.secret('creds', { password: `password-${tag}` })),
      // The server stores these quantities as 500m and 1Gi.
      web: s.deployment('web', {}, { image: `app:${tag}`, resources: { limits: { cpu: '0.5', memory: '1024Mi' } } }),
      service: s.service('front'),
      account: s.make('v1', 'ServiceAccount', 'app'),
      role: directed(mandatory(s.role('reader')), { mode: 'exact' }),
      binding: s.make('rbac.authorization.k8s.io/v1', 'RoleBinding', 'readers', {
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'reader' },
        subjects: [{ kind: 'ServiceAccount', name: 'app', namespace: s.name }],
      }),
      crd: widgetCrd(group),
      widget: s.make(`${group}/v1`, 'Widget', 'w', { spec: { colour: tag } }),
      ...(tag === 'one' && {
        extra: directed(namespace(extra), { prune: 'true' }),
        inner: objectsIn(extra).configMap('inner'),
      }),
    });
    const release = (tag, version) => ({
      ...objectsOf(tag),
      folder: s.ship(Object.values(objectsOf(tag)), { version }, scratchFolder()),
      size: Object.keys(objectsOf(tag)).length,
    });
    const [one, two] = [release('one', '1.0.0'), release('two', '2.0.0')];
    await cluster.api.create(s.configMap('shared', { foreign: 'kept' }));

    return {
      ...s,
      one,
      two,
      start: async (program, { folder }, ...flags) =>
        (await s.run(flags, { from: folder, executable: executable(program) })).ready(),

      /** Installs the first release, and lets it see the operator's edits. */
      async installWith(program, ...flags) {
        await succeed(program, 'once', one.folder, ...flags);
        await cluster.api.patch(one.theirs, {
          metadata: { annotations: { [SWITCH]: 'false' } },
          data: { key: 'mine' },
        });
        await cluster.api.patch(one.tuned, { data: { size: 'large' } });
        return succeed(program, 'once', one.folder, ...flags);
      },

      /** The cluster has this release, and the operator's edits. */
      async expectInPlace(wanted) {
        const live = (key) => cluster.api.get(wanted[key]);
        expect({
          core: (await live('core'))?.data,
          password: atob((await live('creds')).data.password),
          image: (await live('web')).spec.template.spec.containers[0].image,
          rules: (await live('role'))?.rules,
          widget: (await live('widget')).spec,
          shared: (await live('shared')).data,
          theirs: (await live('theirs')).data,
          tuned: (await live('tuned')).data,
          only: (await s.configMapNames()).filter((name) => name.startsWith('only')),
        }).toEqual({
          core: wanted.core.data,
          password: wanted.creds.stringData.password,
          image: wanted.web.spec.template.spec.containers[0].image,
          rules: wanted.role.rules,
          widget: wanted.widget.spec,
          shared: { ...wanted.shared.data, foreign: 'kept' },
          theirs: { key: 'mine' },
          tuned: { key: 'shipped', size: 'large' },
          only: [wanted.only.metadata.name],
        });
      },

      async damage() {
        await cluster.api.patch(one.core, { data: { key: 'damaged' } });
        await cluster.api.patch(one.creds, { stringData: { password: 'damaged' } });
        await cluster.api.patch(one.widget, { spec: { colour: 'damaged' } });
        await cluster.api.patch(one.web, [
          { op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'damaged' },
        ]);
        await cluster.api.delete(one.role);
      },
    };
  }

  /** Writes and dry runs, apart from those in the state namespace, where a newer release may store more. */
  const touching = (requests) =>
    requests.filter(({ isRead, uri }) => !isRead && !uri.includes('/namespaces/kube-ensure/'));

  /** The program finds the whole state, and nothing to do. */
  async function expectTakesOver(program, p, release, revision) {
    const requests = await cluster.recordRequests();
    const status = await succeed(program, 'status', '--name', p.name);
    const result = await succeed(program, 'once', release.folder);
    expect({
      revision: result.report.revision,
      changes: changes(result),
      recorded: status.report.objects.length,
      drifted: status.report.objects.filter(({ owner, drift }) => owner === 'bundle' && drift !== 'none'),
      complaints: [status, result].flatMap(complaints),
      touching: touching(await requests()),
    }).toEqual({
      revision,
      changes: { 'ConfigMap/theirs': 'operator-owned' },
      recorded: release.size,
      drifted: [],
      complaints: [],
      touching: [],
    });
  }

  test('old installs, and new keeps the bundle without touching an object', async () => {
    const p = await platform();
    const { report } = await p.installWith('old');
    await expectTakesOver('new', p, p.one, report.revision);
    expect(await p.storedManifests()).toHaveLength(1);

    const requests = await cluster.recordRequests();
    await succeed('new', 'once', p.one.folder);
    expect((await requests()).filter(({ isRead }) => !isRead)).toEqual([]);
    await p.expectInPlace(p.one);
  });

  test('both run side by side: each repairs, and neither answers the other', async () => {
    const p = await platform();
    await p.installWith('old');
    let requests = await cluster.recordRequests();
    const runs = await onBoth((program) => p.start(program, p.one, '--interval', '1s'));
    for (const { report } of Object.values(await onBoth((program) => succeed(program, 'status', '--name', p.name))))
      expect(report.instances).toMatchObject([{ selected: true }, { selected: true }]);
    expect(touching(await requests())).toEqual([]);

    requests = await cluster.recordRequests();
    await p.damage();
    await eventually(() => p.expectInPlace(p.one));
    // With the other paused, each has to make a repair of its own, which the other then finds.
    for (const paused of Object.values(runs)) {
      paused.kill('SIGSTOP');
      await expectRepaired(cluster, p.one.only);
      paused.kill('SIGCONT');
    }
    await expectQuiet(cluster);
    await p.expectInPlace(p.one);

    const written = touching(await requests()).filter(({ resource }) => resource !== 'events');
    expect(new Set(written.map(({ name }) => name))).toEqual(
      new Set(['core', 'creds', 'w', 'web', 'reader', 'only-one']),
    );
    expect(Object.values(runs).flatMap((run) => run.logged(/keeps changing/))).toEqual([]);
    expect(await onBoth((program) => runs[program].stop('SIGTERM'))).toEqual({ old: 0, new: 0 });
  });

  test('new upgrades past a running old, and old takes over again and rolls back', async () => {
    const controllers = cluster.track(cluster.startControllers('namespace'));
    const p = await platform();
    await p.installWith('old');
    const old = await p.start('old', p.one);
    expect((await succeed('new', 'once', p.two.folder)).outcomes).toMatchObject({
      'ConfigMap/core': 'updated',
      'ConfigMap/only-one': 'deferred',
    });
    await eventually(async () => expect(await old.metric('kube_ensure_standby')).toBe(1));
    await old.stop('SIGTERM');
    const { report } = await succeed('new', 'once', p.two.folder);
    await p.expectInPlace(p.two);

    await expectTakesOver('old', p, p.two, report.revision);
    await eventually(async () => expect(await cluster.api.get(p.one.extra)).toBeUndefined(), 90_000);
    await controllers.stop();
    const back = await succeed('old', 'once', p.one.folder, '--allow-downgrade');
    expect(back.outcomes).toMatchObject({ 'ConfigMap/only-two': 'pruned', 'ConfigMap/only-one': 'created' });
    await p.expectInPlace(p.one);
    await expectTakesOver('new', p, p.one, back.report.revision);
  });

  test('the RBAC that old printed lets new install, repair, upgrade and prune', async () => {
    const p = await platform();
    const as = ['--as', `system:serviceaccount:${p.name}:keeper`];
    async function grant(...words) {
      const { stdout } = await offline('old', 'rbac', ...words, '--service-account', `${p.name}/keeper`);
      await cluster.kubectl('apply', '-f', `${writeFiles({ 'rbac.yaml': stdout })}/rbac.yaml`);
    }
    await grant(p.one.folder);
    const oneWarning = [
      expect.objectContaining({
        level: 'warn',
        msg: expect.stringMatching(/^cannot store the manifests: .*forbidden/),
      }),
    ];
    expect(complaints(await succeed('new', 'once', p.one.folder, ...as))).toEqual(oneWarning);
    await p.installWith('new', ...as);
    await p.expectInPlace(p.one);

    const run = await p.start('new', p.one, '--interval', '1s', ...as);
    await p.damage();
    await eventually(() => p.expectInPlace(p.one));
    await expectQuiet(cluster);
    const isRepair = ({ level, outcome }) => level === 'warn' && ['created', 'updated'].includes(outcome);
    expect(complaints({ logs: run.logs().filter((line) => !isRepair(line)) })).toEqual(oneWarning);
    await run.stop('SIGTERM');

    await grant(p.two.folder, '--previous', p.one.folder);
    const upgrade = await succeed('new', 'once', p.two.folder, ...as);
    expect(complaints(upgrade)).toEqual(oneWarning);
    expect(changes(upgrade)).toEqual({
      'ConfigMap/core': 'updated',
      'ConfigMap/shared': 'updated',
      'Secret/creds': 'updated',
      'Deployment/web': 'updated',
      'Widget/w': 'updated',
      'ConfigMap/only-two': 'created',
      'ConfigMap/theirs': 'operator-owned',
      'ConfigMap/only-one': 'pruned',
      'ConfigMap/inner': 'pruned',
      [`Namespace/${p.one.extra.metadata.name}`]: 'pruned',
    });
    await p.expectInPlace(p.two);
    expect((await cluster.api.get(p.one.extra)).status.phase).toBe('Terminating');
    expect(await p.storedManifests()).toEqual([]);
  });

  test.each([
    ['the bundle', { autoupdate: 'merge' }],
    ['the operator', {}],
  ])('old loses no edit under a merge that %s set, and merging goes on after it', async (_, shipped) => {
    const s = await cluster.scenario();
    // Each holds a release's value and one that the operator may edit. Only a Deployment has a generation.
    const KINDS = [
      {
        build: (name, tag) => s.configMap(name, { tag, tuned: 'shipped' }),
        edit: { data: { tuned: 'mine' } },
        read: ({ data }) => `${data.tag} ${data.tuned}`,
      },
      {
        build: (name, tag) => s.secret(name, { tag, tuned: 'shipped' }),
        edit: { stringData: { tuned: 'mine' } },
        read: ({ data }) => `${atob(data.tag)} ${atob(data.tuned)}`,
      },
      {
        build: (name, tag) => s.deployment(name, {}, { image: tag, workingDir: 'shipped' }),
        edit: [{ op: 'replace', path: '/spec/template/spec/containers/0/workingDir', value: 'mine' }],
        read: ({ spec }) => spec.template.spec.containers.map(({ image, workingDir }) => `${image} ${workingDir}`)[0],
      },
    ];
    const NAMES = ['merged', 'just-edited', 'dropped', 'plain'];
    const STAYING = NAMES.filter((name) => name !== 'dropped');
    const each = (names, action) =>
      Promise.all(names.flatMap((name) => KINDS.map((kind) => action(kind.build(name, 'any'), kind))));
    const edit = (...names) => each(names, (target, kind) => cluster.api.patch(target, kind.edit));
    const setMerge = (names) => each(names, (target) => cluster.api.annotate(target, { [SWITCH]: 'merge' }));
    const apply = (program, tag, names, rest) =>
      succeed(
        program,
        'once',
        s.ship(
          names.flatMap((name) => KINDS.map(({ build }) => build(name, tag))),
          rest,
        ),
      );
    async function expectHeld(wanted) {
      const found = await each(Object.keys(wanted), async (target, { read }) => {
        const live = await cluster.api.get(target);
        return [target.kind, target.metadata.name, live && read(live), live && switchOf(live, CONFLICTS)];
      });
      expect(found).toEqual(
        await each(Object.keys(wanted), ({ kind, metadata: { name } }) => [kind, name, wanted[name], undefined]),
      );
    }

    await apply('new', 'r1', NAMES, shipped);
    if (!shipped.autoupdate) await setMerge(NAMES);
    await edit('merged', 'dropped');
    await apply('new', 'r2', NAMES, shipped);
    await edit('just-edited');
    const stored = await s.storedManifests();
    expect(stored).toHaveLength(2);

    const edited = { merged: 'r2 mine', 'just-edited': 'r2 mine', dropped: 'r2 mine' };
    await apply('old', 'r2', NAMES);
    await expectHeld({ ...edited, plain: 'r2 shipped' });
    await apply('old', 'r3', STAYING);
    await expectHeld(edited);
    expect(await s.storedManifests()).toEqual(stored);

    // Whatever old has written to `plain` must not pass for an edit.
    await edit('plain');
    await setMerge(STAYING);
    for (const tag of ['r3', 'r4']) {
      await apply('new', tag, STAYING, shipped);
      await expectHeld({ ...Object.fromEntries(STAYING.map((name) => [name, `${tag} mine`])), dropped: 'r2 mine' });
    }
    await s.expectAtRest();
  });

  /** Objects by identity, as their order is free, and of the texts for people only that they are there. */
  function comparable({ code, report }) {
    const reviver = (key, value) => {
      if (key === 'objects') return Object.fromEntries(value.map((object) => [identityOf(object), object]));
      return ['reason', 'diff', 'renewedAt'].includes(key) ? typeof value : value;
    };
    return { code, report: report ? JSON.parse(JSON.stringify(report), reviver) : {} };
  }

  test('each command gives the exit code and the JSON fields that it gave', async () => {
    const p = await platform();
    const { one, two } = p;
    await p.installWith('old');
    async function expectSame(code, words, prepare = () => {}) {
      const results = await onBoth(async (program) => {
        await prepare(program);
        return comparable(await online(program, ...words));
      });
      expect({ words, code: results.old.code }).toEqual({ words, code });
      expect({ words, ...results.new }).toMatchObject({ words, ...results.old });
    }
    const lower = p.ship([one.core], { version: '0.1.0' }, scratchFolder());
    const rejected = p.ship([p.service('bad', { type: 'None' })], { name: `${p.name}-bad` }, scratchFolder());

    await expectSame(0, ['validate', one.folder]);
    await expectSame(2, ['validate', writeFiles({ 'broken.yaml': 'kind: [' })]);
    await expectSame(2, ['once', one.folder, '--deadline', 'soon']);
    await expectSame(0, ['plan', one.folder, '--exit-code']);
    await expectSame(3, ['plan', two.folder, '--exit-code']);
    await expectSame(0, ['once', one.folder], p.damage);
    await expectSame(3, ['once', lower]);
    await expectSame(0, ['once', lower, '--allow-standby']);
    await expectSame(1, ['once', rejected]);
    await expectSame(0, ['migrate', one.crd.metadata.name, '--migration-settle', '0']);

    const run = await p.start('old', one);
    await expectSame(0, ['status', '--name', p.name]);
    await expectSame(1, ['remove', '--name', p.name]);
    await run.stop('SIGTERM');

    const name = `${p.name}-small`;
    const small = p.ship([p.configMap('goes'), directed(p.configMap('kept'), { prune: 'false' })], { name });
    await expectSame(0, ['remove', '--name', name], () => succeed('old', 'once', small, '--adopt'));
  });

  test('the default bundle has the revision that it had', async () => {
    const reports = await onBoth(async (program) => (await offline(program, 'validate', '-o', 'json')).report);
    expect(reports.new.revision).toBe(reports.old.revision);
    expect(reports.old.objects).toHaveLength(19);
  });

  test('every metric is still there, with its type and labels', async () => {
    const p = await platform();
    await p.installWith('old');
    const seen = new Map();
    const collect = async (program, run) => {
      const text = await (await run.get('/metrics')).text();
      const names = text.match(/^(# TYPE kube_ensure_.*|kube_ensure_.*\})/gm);
      // Which requests are sent, and who is waited for, may differ.
      const series = names.map((line) => line.replace(/(verb|code|waiting_for)="[^"]*"/g, '$1'));
      seen.set(program, [...(seen.get(program) ?? []), ...series]);
    };
    const runs = await onBoth((program) => p.start(program, p.one));
    await onBoth((program) => collect(program, runs[program]));
    await p.start('old', p.two);
    await onBoth(async (program) => {
      await eventually(async () => expect(await runs[program].metric('kube_ensure_standby_info')).toBe(1));
      await collect(program, runs[program]);
    });
    expect(seen.get('old')).toContain('# TYPE kube_ensure_writes_total counter');
    expect(seen.get('old').filter((line) => !seen.get('new').includes(line))).toEqual([]);
  });

  test('every command and flag is still there, and every file in deploy/', async () => {
    const listed = async (program, pattern, ...words) =>
      (await offline(program, ...words, '--help')).stdout.match(pattern) ?? [];
    const commands = await listed('old', /(?<=^ {2})[a-z]+(?= \[options\])/gm);
    expect(commands).toHaveLength(8);
    for (const command of commands) {
      const flags = await onBoth((program) => listed(program, /(?<=^ {2})(-\w, )?--[-a-z]+( <)?/gm, command));
      expect(flags.old).toContain('-h, --help');
      expect({ command, lost: flags.old.filter((flag) => !flags.new.includes(flag)) }).toEqual({ command, lost: [] });
    }
    const files = await onBoth((program) => fs.readdirSync(path.join(roots[program], 'deploy'), { recursive: true }));
    expect(files.old.filter((file) => !files.new.includes(file))).toEqual([]);
  });

  test('the library has every export, and a program written for old gets the same answers', async () => {
    const p = await platform();
    await p.installWith('old');
    const program = `
      import { pathToFileURL } from 'node:url';
      const [file, folder, cluster, user] = JSON.parse(process.argv[2]);
      const library = await import(pathToFileURL(file));
      const kubeConfig = { getCurrentCluster: () => cluster, getCurrentUser: () => user };
      const bundle = await library.loadBundle(folder);
      const refusal = await library.loadBundle(folder + '/missing').catch((error) => error);
      const stopping = new AbortController();
      await library.keep(bundle, { kubeConfig, signal: stopping.signal, onReady: () => stopping.abort() });
      console.log(JSON.stringify({
        exports: Object.fromEntries(Object.entries(library).map(([name, value]) => [name, typeof value])),
        bundle: { name: bundle.name, version: bundle.version, revision: bundle.revision },
        problems: refusal instanceof library.InputError && refusal.problems.length,
        plan: await library.plan(bundle, { kubeConfig }),
        ensure: await library.ensure(bundle, { kubeConfig, deadlineMs: 60_000 }),
      }));`;
    const script = path.join(writeFiles({ 'program.mjs': program }), 'program.mjs');
    const server = { name: 'test', server: `https://127.0.0.1:${cluster.port}`, caFile: cluster.serving.certFile };
    const results = await onBoth(async (which) => {
      const given = [path.join(roots[which], 'dist/index.js'), p.one.folder, server, { token: cluster.tokens.product }];
      const result = await kubeEnsure([JSON.stringify(given)], { executable: script });
      return { ...comparable(result), stderr: result.stderr };
    });
    expect(results.old).toMatchObject({ code: 0, stderr: '', report: { problems: 1, ensure: { ok: true } } });
    expect(results.new).toMatchObject(results.old);
  });
});
