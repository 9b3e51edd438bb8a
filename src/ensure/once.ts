import type { Access } from '../kube/credentials.ts';
import { DeadlineError } from '../kube/retry.ts';
import { waitAtMost } from '../util/async.ts';
import type { Bundle, Manifest } from '../model/bundle.ts';
import { ClusterError, isRetryable } from '../model/errors.ts';
import { isFailure, OUTCOMES, type Report } from '../model/outcome.ts';
import { explainVerdict } from '../policy/selection.ts';
import { converge } from './converge.ts';
import { migrateBundledCrd, reasonNotToMigrate } from './migration.ts';
import type { Options } from './options.ts';
import { isTransient, prune } from './prune.ts';
import { failureOf, reportOf, resultOf, type Result } from './result.ts';
import { Rollout } from './rollout.ts';
import { Session } from './session.ts';

// After the deadline, what was done is still worth recording, if that is quick.
const LAST_COMMIT_MS = 300;

/** `once` and `plan`, which differ only in whether the writes are dry runs. Trouble in the cluster is in the report. */
export async function ensureOnce(
  command: 'once' | 'plan',
  bundle: Bundle,
  access: Access,
  options: Options,
): Promise<Report> {
  const session = new Session(command, bundle, access, options);
  const deadline = session.startDeadline();
  const run: Run = { session, signal: deadline.signal, results: new Map(), standby: undefined };
  let failure: ClusterError | undefined;
  try {
    await pass(run).catch((error: unknown) => {
      if (!(error instanceof ClusterError)) throw error;
      failure = error;
      options.logger.error({}, error.message);
    });
    options.signal?.throwIfAborted();
    await session.journal.drain();
  } finally {
    deadline.end();
    session.close();
  }

  const { results, standby } = run;
  const unreached = (manifest: Manifest): Result =>
    failure ? failureOf(manifest, failure) : resultOf(manifest, 'deferred', standby ?? '');
  const sources = new Set([...results.values()].map(({ source, kind, name }) => `${source} ${kind} ${name}`));
  const rest = bundle.manifests.filter(({ source, kind, name }) => !sources.has(`${source} ${kind} ${name}`));
  const objects = [...results.values(), ...rest.map(unreached)].map(reportOf);
  objects.sort((left, right) => OUTCOMES.indexOf(left.outcome) - OUTCOMES.indexOf(right.outcome));
  const ok = !failure && !objects.some(({ outcome }) => isFailure(outcome)) && (!standby || options.allowStandby);
  const reason = failure?.message ?? standby;
  return {
    bundle: bundle.name,
    revision: bundle.revision,
    ok,
    standby: standby !== undefined,
    ...(reason && { reason }),
    objects,
  };
}

interface Run {
  session: Session;
  signal: AbortSignal;
  results: Map<string, Result>;
  standby: string | undefined;
}

async function pass(run: Run): Promise<void> {
  const { session, signal } = run;
  const { state, options, owner, command } = session;
  // A plan tells how things stand, and does not wait for anybody to change them.
  const shouldRetry = command === 'plan' ? isTransient : isRetryable;

  if (owner) await session.insist(() => owner.require(), signal, shouldRetry);
  const verdict = await session.insist(() => state.join(signal), signal, shouldRetry);
  if (verdict.role !== 'enforce') options.logger.warn({}, (run.standby = explainVerdict(verdict)));
  if (verdict.role === 'standby') return;

  const rollout = new Rollout(session, verdict.role === 'create-only' ? verdict.selected : undefined);
  await session.insist(() => rollout.prepare(signal), signal, shouldRetry);
  await converge(rollout, {
    signal,
    shouldRetry,
    waitsForReadiness: options.wait && command !== 'plan' && !rollout.caretakerOf,
  });
  options.signal?.throwIfAborted();
  if (!rollout.caretakerOf) {
    await Promise.all(
      rollout.manifests.map(
        async (manifest) => rollout.results.get(manifest.key)?.awaitsMigration && migrate(rollout, manifest, signal),
      ),
    );
  }
  run.results = new Map(rollout.manifests.map(({ key }) => [key, rollout.results.get(key)!]));
  if (rollout.caretakerOf) return;
  rollout.announce([...run.results.values()]);

  for (const [key, result] of await prune(rollout, { signal, retries: true })) {
    run.results.set(key, result);
    await rollout.settle(key, result);
  }
  if (signal.reason instanceof DeadlineError) await commitLate(rollout);
  else await session.insist(() => rollout.commit(), signal, shouldRetry);
}

async function commitLate(rollout: Rollout): Promise<void> {
  let failure: Error | undefined;
  await waitAtMost(
    LAST_COMMIT_MS,
    rollout.commit().catch((error: Error) => (failure = error)),
  );
  if (failure) throw failure;
}

async function migrate(rollout: Rollout, manifest: Manifest, signal: AbortSignal): Promise<void> {
  const { session } = rollout;
  let result = rollout.results.get(manifest.key)!;
  const ensureAgain = async (): Promise<void> => {
    result = await rollout.attempt(manifest, signal);
    if (result.outcome === 'failed') throw result.error;
    if (result.awaitsMigration)
      throw new ClusterError('terminal', 'the CRD changed during its migration: run it again');
  };
  const attempt = async (): Promise<string | undefined> => {
    if (session.command === 'once') return migrateBundledCrd(rollout, manifest, signal, ensureAgain);
    await session.state.listPeers(signal);
    return reasonNotToMigrate(rollout);
  };
  try {
    const objection = await session.insist(attempt, signal);
    if (objection) result = { ...result, outcome: 'deferred', reason: objection, isUnfinished: true };
  } catch (error) {
    result = failureOf(manifest, error);
  }
  await rollout.settle(manifest.key, result);
}
