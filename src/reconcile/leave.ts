import { ClusterError } from '../model/errors.ts';
import type { KubeObject } from '../model/object.ts';
import { baseIdFor } from '../policy/compare/base.ts';
import type { Decision } from '../policy/decide.ts';
import { newEntry } from './entry.ts';
import { setMarks } from './marks.ts';
import type { Attempt } from './request.ts';
import { predictRepair } from './cluster/prediction.ts';
import { changeOf, resultOf, type Result } from './result.ts';

type Leave = Extract<Decision, { action: 'leave' }>;

/** Honours an opt-out: only our label and the switch are written, never the content. */
export async function leave(attempt: Attempt, decision: Leave): Promise<Result> {
  const { manifest, entry, diffs } = attempt;
  const { outcome, reason } = decision;
  const change = diffs ? changeOf(decision, await previewAnyhow(attempt, decision)) : undefined;
  const { live, memo } = await setMarks(attempt, decision);
  const { uid } = live.metadata;
  const operatorOwned = outcome === 'operator-owned';
  // Keep the fingerprints from when the object last matched the bundle. After a restore from backup, or a write that
  // was never recorded, keep only the base: its manifest stays stored for as long as an entry names it.
  const base = operatorOwned ? baseIdFor(decision, manifest) : entry?.manifest;
  const isCurrent = entry?.content && entry.uid === uid && entry.manifest === base;
  const kept = isCurrent ? entry : { ...newEntry(manifest, entry), manifest: base, compared: entry?.compared };
  return resultOf(manifest, outcome, reason, {
    uid,
    change,
    memo,
    entry: { ...kept, tier: manifest.tier, uid, operatorOwned, serverValues: decision.serverValues },
    isTakeOver: operatorOwned && !entry?.operatorOwned,
  });
}

function previewAnyhow({ client }: Attempt, decision: Leave): Promise<KubeObject> {
  return client.previewRepair(decision).catch((error: unknown) => {
    if (!(error instanceof ClusterError) || error.errorClass === 'transient') throw error;
    return predictRepair(decision);
  });
}
