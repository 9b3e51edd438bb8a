import { ApiError, hasCode, isStale } from '../kube/api-error.ts';
import type { Manifest } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { traitsOf } from '../model/kinds.ts';
import { redactMessage } from '../observe/redact.ts';
import { isApf } from '../policy/apf.ts';
import { decide, hasAlreadyRun, type Situation } from '../policy/decide.ts';
import { create, follow, leave, matchesBundle } from './actions.ts';
import type { Attempt } from './attempt.ts';
import { explain, findResource } from './gates.ts';
import type { Sighting } from './mirror.ts';
import { resultOf, type Result } from './result.ts';
import type { Rollout } from './rollout.ts';
import * as clock from '../util/clock.ts';

// Conflicts are ordinary, as when a controller writes a status. Past this many in a row, backing off is kinder.
const MAX_SIGHTINGS = 5;

/** The one path from a manifest to the cluster, for every command: look, decide, act; and look again after a conflict. */
export async function ensureObject(rollout: Rollout, manifest: Manifest, signal: AbortSignal): Promise<Result> {
  const { mirror, state, client } = rollout.session;
  const { resource, isServed } = await findResource(rollout, manifest, signal);
  const address = { resource, namespace: manifest.namespace, name: manifest.name };

  const fetch = async (): Promise<Sighting> => {
    const sighting = { live: await client.with({ signal }).get(address), seenAt: clock.now() };
    mirror.note(resource, manifest, sighting);
    return sighting;
  };
  // Without a watch, what was listed before a failure may be just what the retry is waiting to see change.
  const isRetry = rollout.results.get(manifest.key)?.outcome === 'failed';
  const held = isServed && (mirror.watching || !isRetry) ? await mirror.lookUp(resource, manifest) : undefined;
  const guess: Sighting = { live: undefined, seenAt: -Infinity };
  let sighting = held ?? (!isServed || (!isRetry && isLikelyMissing(rollout, manifest)) ? guess : await fetch());

  for (let count = 1; ; count += 1) {
    const entry = state.inventory.entry(manifest.key);
    try {
      return await act(
        { rollout, manifest, entry, address, client: rollout.clientFor(sighting.seenAt, signal, manifest.key) },
        sighting,
      );
    } catch (error) {
      const { live } = sighting;
      const hasChanged = isStale(error) || (live !== undefined && hasCode(error, 404));
      // The guess may have been wrong, and an object that exists may need no write at all.
      const wasGuess = sighting === guess && error instanceof ApiError && error.errorClass !== 'transient';
      if ((hasChanged || wasGuess) && count < MAX_SIGHTINGS) {
        sighting = await fetch();
        if (hasChanged || sighting.live) continue;
      }
      if (error instanceof ApiError) error.message = redactMessage(error.message, [manifest.body, live]);
      throw explain(rollout, manifest, resource, error);
    }
  }
}

/** A creation cannot overwrite, so for an object that is new to the bundle, trying one is cheaper than asking first. */
function isLikelyMissing({ session }: Rollout, manifest: Manifest): boolean {
  const entry = session.state.inventory.entry(manifest.key);
  if (hasAlreadyRun(manifest, entry)) return true;
  return (
    !entry?.uid && !entry?.manifest && manifest.mode !== 'patch' && !isApf(manifest) && !traitsOf(manifest).backends
  );
}

async function act(attempt: Attempt, { live, seenAt }: Sighting): Promise<Result> {
  const { rollout, manifest, entry } = attempt;
  const { options, owner } = rollout.session;
  if (live && rollout.caretakerOf) return resultOf(manifest, 'deferred', 'a higher version is selected');

  const situation: Situation = {
    bundleName: rollout.bundle.name,
    manifest,
    live,
    entry,
    adopt: options.adopt,
    owner: owner?.known,
  };
  let decision = decide(situation);
  if (decision.action === 'compare') {
    situation.matchesBundle = await matchesBundle(attempt, decision);
    decision = decide(situation);
  }
  // A reference to an owner that is gone would have the garbage collector delete the object.
  const wanted = 'marks' in decision ? decision.marks.owner : undefined;
  if (owner && wanted && !live?.metadata.ownerReferences?.some(({ uid }) => uid === wanted.uid)) {
    const exists = await owner.existsSince(Math.max(seenAt, rollout.startedAt));
    if (!exists && !live) return resultOf(manifest, 'deferred', `its owner ${owner.text} is gone`);
    decision = decide({ ...situation, owner: exists ? owner.known : undefined });
  }
  switch (decision.action) {
    case 'create':
      return create(attempt, decision.marks);
    case 'update':
      return follow(attempt, decision);
    case 'leave':
      return leave(attempt, decision);
    case 'skip':
      return resultOf(manifest, 'unchanged', decision.reason);
    case 'wait':
      throw new ClusterError('waiting', decision.reason);
    case 'refuse':
      throw new ClusterError('terminal', decision.reason);
    case 'compare':
      throw new Error('a comparison has been made, and is asked for again');
  }
}
