import { hasCode, isRefusal } from '../kube/api-error.ts';
import type { Manifest } from '../model/bundle.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { baseIdFor, findBase } from '../policy/compare/base.ts';
import { compare } from '../policy/compare/compare.ts';
import { observedOf } from '../policy/compare/observed.ts';
import { recordedEdits } from '../policy/compare/recorded.ts';
import { hasOthersFields, joinServerValues, serverValuesOf } from '../policy/compare/server-values.ts';
import { desiredOf } from '../policy/fields/desired.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import type { Observed } from '../policy/fields/observed.ts';
import { parseManagedFields } from '../policy/fields/ownership.ts';
import { savedAndDue } from '../policy/fields/replaced.ts';
import { replicasUnlessAutoscaled } from '../policy/fields/replicas.ts';
import { needsOtherBundles } from '../policy/rivals.ts';
import { autoupdateIn, hasFollowed, needsComparison, obstacleOf, type Situation } from '../policy/situation.ts';
import { refusalInForce } from './merge.ts';
import type { Attempt } from './request.ts';

/** Reads what else the decision on an object needs. At rest that is nothing. */
export async function observe(attempt: Attempt, live: KubeObject | undefined): Promise<Situation> {
  const { bundleName, revision, manifest, entry, adopt, owner, client, cluster, diffs, resolution } = attempt;
  const request = { bundleName, revision, manifest, entry, adopt, owner: owner?.known, digestKey: attempt.digestKey() };
  if (!live) return request;
  const isContested = needsOtherBundles(live, bundleName, manifest, entry);
  const otherBundles = isContested ? await attempt.otherBundles.on(live) : undefined;
  const observed = (attempt.observed = observedOf(live, manifest, { ...request, otherBundles }));
  const situation = { ...request, observed, recordedEdits: recordedEdits(observed) };
  if (obstacleOf(situation)) return situation;

  const autoupdate = autoupdateIn(situation);
  const isLeft = autoupdate.follows === false;
  const isAtRest = situation.recordedEdits !== undefined && hasFollowed(situation);
  const refused = autoupdate.merges ? refusalInForce(attempt, observed)?.comparison : undefined;
  const isNeeded = resolution !== undefined || (!refused && needsComparison(situation, autoupdate));
  // A plan shows what `ignore` or a conflict keeps out. If it may send no dry run, the comparison tells what a write would do.
  const isCompared =
    isNeeded ||
    (diffs && (!isAtRest || isLeft || entry?.conflicts !== undefined || ignoredTokens(manifest, live).length > 0));

  if (savedAndDue(manifest.body, entry?.replaced).length > 0) observed.savedValues = await client.savedValues();
  if (isCompared) {
    const { annotations } = live.metadata;
    observed.base = await findBase(observed, manifest, async (id) =>
      (await attempt.storedManifests()).find({ ...manifest, annotations }, id),
    );
  }
  const manifests = [manifest, { ...manifest, body: observed.base?.body ?? manifest.body }];
  const isScaled = manifests.some((it) => replicasUnlessAutoscaled(it, live, observed.ownership) !== undefined);
  if (isScaled && (isCompared || !isLeft)) observed.autoscaler = await cluster.autoscalerOf(manifest);

  const isKnown = entry?.serverValues !== undefined && entry.manifest === baseIdFor(observed, manifest);
  const matters = isLeft ? entry?.uid === undefined : isNeeded || hasOthersFields(observed.ownership);
  if (!isKnown && matters && !isAtRest && !isSecret(live))
    observed.serverValues = (await askServerValues(attempt, manifests[1]!, observed)) ?? observed.serverValues;
  if (!isCompared) return { ...situation, comparison: refused };

  // Whatever a tenant has added makes the object the tenant's, with whichever tool.
  const isTenants = autoupdate.follows === undefined && manifest.namespaceSelector !== undefined;
  return {
    ...situation,
    comparison: compare(isTenants ? asExact(manifest, observed) : observed, manifest, resolution),
  };
}

function asExact(manifest: Manifest, observed: Observed): Observed {
  const mode = manifest.mode === 'patch' ? 'patch' : 'exact';
  return { ...observed, ownership: parseManagedFields(observed.live, observed.bundleName, { ...manifest, mode }) };
}

/** From a dry run of the manifest alone. Undefined if the server will not tell. */
async function askServerValues(
  { client }: Attempt,
  manifest: Manifest,
  observed: Observed,
): Promise<string | undefined> {
  const exact = asExact(manifest, observed);
  const desired = desiredOf(manifest, exact);
  const marks = { labels: {}, annotations: {}, owner: undefined };
  const stored = await client.previewRepair({ ...exact, desired, marks }).catch((error: unknown) => {
    // A 500 that is terminal is about a field that the kind no longer has.
    if (!isRefusal(error) && !hasCode(error, 403) && !(hasCode(error, 500) && error.errorClass === 'terminal'))
      throw error;
  });
  if (!stored || client.hasPredicted) return undefined;
  const { ownership } = asExact(manifest, { ...observed, live: stored });
  return joinServerValues(serverValuesOf(desired.content, stored, ownership), observed.serverValues);
}
