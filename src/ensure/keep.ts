import type { Access } from '../kube/credentials.ts';
import { backoffMs, Notifier, scopeOf, unlessAborted, waitAtMost } from '../util/async.ts';
import type { Bundle } from '../model/bundle.ts';
import { groupBy } from '../util/collections.ts';
import { ClusterError, messageOf } from '../model/errors.ts';
import { isCustom } from '../model/kinds.ts';
import { groupKindOf } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { countOf } from '../util/text.ts';
import type { Stats } from '../observe/meter.ts';
import { describeSelection, explainVerdict, type Verdict } from '../policy/selection.ts';
import { SupersededError } from '../state/store.ts';
import { placeOf } from './journal.ts';
import type { Options } from './options.ts';
import { obsoleteEntries } from './prune.ts';
import type { Reloader } from './reload.ts';
import type { Result } from './result.ts';
import { DuplicateError, withoutNamespaces } from './rollout.ts';
import { Session } from './session.ts';
import { Term } from './term.ts';
import * as clock from '../util/clock.ts';

// Looking costs no request unless a renewal is due or a Lease has expired.
const TICK_MS = 1000;
// Leaves the rest of the 2 s in which a SIGTERM is promised an exit.
const FAREWELL_MS = 1000;
const DISCOVERY_MS = 5000;

/** `run`: votes, and enforces the bundle whenever its revision is the selected one. */
export class Keeper {
  isReady = false;
  private readonly session: Session;
  private readonly reloader: Reloader | undefined;
  private readonly bell = new Notifier();
  private readonly goneSince = new Map<string, number>();
  private term: Term | undefined;
  private verdict: Verdict | undefined;
  private lastSuccessAt: Date | undefined;
  private circumstances = '';
  private lastComplaint = '';
  /** The newest bundle from the files, and the last one that was enforced. */
  private offered: Bundle;
  private lastGood: Bundle;
  private isRejected = false;
  /** Set while startup lasts. */
  private startup: { deadline: AbortSignal; succeed(): void; fail(error: unknown): void } | undefined;

  constructor(bundle: Bundle, access: Access, options: Options, reloader?: Reloader) {
    this.session = new Session('run', bundle, access, options);
    this.reloader = reloader;
    this.offered = this.lastGood = bundle;
  }

  /** Resolves when the signal ends it. Rejects only if startup fails. */
  async run(onReady?: () => void): Promise<void> {
    const { session } = this;
    const { state, options, owner } = session;
    const life = scopeOf(options.signal);
    const deadline = session.startDeadline();
    // No change goes unnoticed for much longer than an interval, even on a dead connection. Bookmarks come each minute.
    const idleMs = Math.min(Math.max(1.5 * options.intervalMs, 5000), 90_000);
    session.mirror.watching = { idleMs, restores: state.restores, onChange: (key) => this.term?.repairs.notice(key) };
    try {
      if (owner) await session.insist(() => owner.require(), deadline.signal);
      const verdict = await session.insist(() => state.join(deadline.signal), deadline.signal);
      void state.watch(idleMs, this.bell.notify);
      void this.reloader?.watch(life.signal, (bundle) => void this.offer(bundle, life.signal));
      const started = new Promise<void>(
        (succeed, fail) => (this.startup = { deadline: deadline.signal, succeed, fail }),
      );
      const voting = this.vote(verdict, life.signal);
      await unlessAborted(started, life.signal);

      this.startup = undefined;
      this.isReady = true;
      deadline.end();
      options.logger.info({}, 'ready');
      onReady?.();
      await unlessAborted(voting, life.signal);
    } catch (error) {
      if (!options.signal?.aborted) throw error;
    } finally {
      life.end();
      deadline.end();
      await this.leave();
    }
  }

  stats(): Stats {
    const { term, verdict } = this;
    const objects = {
      desired: this.session.bundle.manifests.length,
      current: 0,
      obsolete: 0,
      operator_owned: 0,
      failed: 0,
    };
    for (const { key } of term?.rollout.manifests ?? []) {
      const outcome = term?.rollout.results.get(key)?.outcome;
      if (outcome === 'operator-owned') objects.operator_owned += 1;
      else if (outcome && outcome !== 'deferred') objects[isFailure(outcome) ? 'failed' : 'current'] += 1;
    }
    if (term && !term.rollout.caretakerOf) objects.obsolete = obsoleteEntries(term.rollout).size;
    return {
      objects,
      isStandby: verdict !== undefined && verdict.role !== 'enforce',
      waitingFor: verdict?.role === 'standby' ? verdict.waitingFor.id : undefined,
      isBundleValid: (this.reloader?.isValid ?? true) && !this.isRejected,
      queueDepth: term?.repairs.queue.depth ?? 0,
      lastSuccessAt: term?.lastSuccessAt ?? this.lastSuccessAt,
    };
  }

  private async vote(first: Verdict, signal: AbortSignal): Promise<void> {
    const { session } = this;
    const { election } = session.state;
    this.follow(first);
    for (let failures = 0; ;) {
      await this.bell.wait(TICK_MS, signal);
      if (signal.aborted) return;
      try {
        const { bundle } = session;
        const verdict = await election.step();
        if (!signal.aborted && bundle === session.bundle) this.follow(verdict);
        const { lease } = election.obstacles;
        this.complain(lease ? `cannot renew the Lease: ${lease.message}` : '');
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        this.complain(`cannot take part in the vote: ${messageOf(error)}`);
        const askedMs = error instanceof ClusterError ? error.retryAfterMs : 0;
        await clock.pause(Math.max(askedMs, backoffMs(++failures, 250, 4000)), signal);
      }
    }
  }

  /** Ends and begins terms, so that there is one exactly while the verdict calls for it. */
  private follow(verdict: Verdict): void {
    const { session } = this;
    const { state, options } = session;
    const caretakerOf = verdict.role === 'create-only' ? verdict.selected : undefined;
    const message = explainVerdict(verdict);
    if (message !== explainVerdict(this.verdict ?? { role: 'enforce' }))
      options.logger[caretakerOf ? 'warn' : 'info']({}, message);
    this.verdict = verdict;

    const current = this.term?.rollout;
    const fits =
      verdict.role !== 'standby' &&
      current?.bundle === session.bundle &&
      current.caretakerOf?.revision === caretakerOf?.revision;
    if (!fits) this.endTerm();
    if (verdict.role !== 'enforce' && !fits) {
      state.inventory.discardUnsaved();
      this.goneSince.clear();
    }
    if (verdict.role === 'standby') {
      session.mirror.cover([]);
      this.startup?.succeed();
    } else if (!fits) {
      void this.serve(caretakerOf);
    }

    const members = state.election.members.live().map(({ id, revision }) => `${id} ${revision}`);
    const circumstances = [state.inventory.snapshot?.object.metadata.uid, state.inventory.losses, ...members].join();
    if (circumstances !== this.circumstances) this.term?.reconsider();
    this.circumstances = circumstances;
  }

  private async serve(caretakerOf: Term['rollout']['caretakerOf']): Promise<void> {
    const { bundle } = this.session;
    const areFilesSettled = (): boolean =>
      (this.reloader?.isSettled ?? true) && this.offered.revision === bundle.revision;
    const term = new Term(this.session, caretakerOf, {
      goneSince: this.goneSince,
      areFilesSettled,
      onDeposed: this.bell.notify,
    });
    this.term = term;
    try {
      const results = await term.begin(this.startup?.deadline);
      if (this.startup) checkMandatory(results);
    } catch (error) {
      if (this.term !== term || this.session.options.signal?.aborted) return;
      if (this.startup && !(error instanceof SupersededError)) return this.startup.fail(error);
      if (error instanceof DuplicateError && bundle !== this.lastGood) {
        this.reject(error);
        this.changeBundle(this.lastGood);
      } else if (!(error instanceof SupersededError)) this.session.options.logger.error({}, messageOf(error));
      // The next step of the vote begins a new term, if one is still called for.
      return this.endTerm();
    }
    this.lastGood = bundle;
    this.startup?.succeed();
    await term.carryOn();
  }

  /** Votes for a reloaded bundle, unless the server's kinds show that it names an object twice. */
  private async offer(bundle: Bundle, signal: AbortSignal): Promise<void> {
    this.offered = bundle;
    const clusterScoped = new Set<string>();
    const namesakes = groupBy(
      bundle.manifests.filter(isCustom),
      (manifest) => `${groupKindOf(manifest)}/${manifest.name}`,
    );
    const lookups = [...namesakes.values()].map(async ([first, second]) => {
      const resource = second && (await this.session.discovery.findInAnyVersion(first!));
      if (resource?.namespaced === false) clusterScoped.add(groupKindOf(resource));
    });
    await waitAtMost(DISCOVERY_MS, Promise.allSettled(lookups), signal);
    if (signal.aborted || this.offered !== bundle) return;
    try {
      if (clusterScoped.size > 0) withoutNamespaces(bundle.manifests, clusterScoped);
    } catch (error) {
      return this.reject(error);
    }
    this.isRejected = false;
    if (bundle.revision !== this.session.bundle.revision) this.changeBundle(bundle);
  }

  private reject(error: unknown): void {
    this.isRejected = true;
    this.session.options.logger.error(
      {},
      `the bundle does not load, so the last good one stays in force: ${messageOf(error)}`,
    );
  }

  /** The present term goes on until the vote has a verdict, which it may not get while the state is broken. */
  private changeBundle(bundle: Bundle): void {
    this.session.options.logger.info({}, `the bundle has changed to ${describeSelection(bundle)}`);
    this.session.bundle = bundle;
    this.session.state.changeVote(bundle);
    this.bell.notify();
  }

  private endTerm(): void {
    this.lastSuccessAt = this.term?.lastSuccessAt ?? this.lastSuccessAt;
    this.term?.end();
    this.term = undefined;
  }

  private complain(message: string): void {
    if (message && message !== this.lastComplaint) this.session.options.logger.warn({}, message);
    this.lastComplaint = message;
  }

  private async leave(): Promise<void> {
    const { state, journal } = this.session;
    const rollout = this.term?.rollout;
    this.endTerm();
    this.session.mirror.cover([]);
    const saving = rollout && !rollout.caretakerOf && state.inventory.save(rollout.bundle.revision, rollout.isWanted);
    await waitAtMost(FAREWELL_MS, Promise.allSettled([saving, state.withdraw(), journal.drain()]));
    this.session.close();
  }
}

/** Startup fails for a mandatory object. A suggested one is left to the loop. */
function checkMandatory(results: readonly Result[]): void {
  const failed = results.filter(({ outcome }) => isFailure(outcome));
  const deposed = failed.find(({ error }) => error instanceof SupersededError);
  if (deposed) throw deposed.error;
  const [first, ...others] = failed.filter(({ tier }) => tier === 'mandatory');
  if (!first) return;
  const rest = others.length > 0 ? ` (and ${countOf(others.length, 'other')})` : '';
  throw new ClusterError('terminal', `a mandatory object cannot be ensured: ${placeOf(first)}: ${first.reason}${rest}`);
}
