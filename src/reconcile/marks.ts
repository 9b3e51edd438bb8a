import type { KubeObject } from '../model/object.ts';
import { marksPatch } from '../policy/fields/marks.ts';
import type { Target } from '../policy/fields/target.ts';
import { isEqual } from '../util/json.ts';
import type { Attempt } from './request.ts';
import type { Memo } from './result.ts';

/** Sets our label and switch alone. An apply of only those would remove every other field of ours. */
export async function setMarks(attempt: Attempt, target: Target): Promise<{ live: KubeObject; memo?: Memo }> {
  const { client, manifest, memo } = attempt;
  const { live, marks, ownership } = target;
  const patch = marksPatch(live, marks, ownership.manager, manifest.body);
  const wasRefused = memo.refusedMarks?.uid === live.metadata.uid && isEqual(patch, memo.refusedMarks?.patch);
  if (!patch || wasRefused) return { live };
  const marked = await client.patchMetadata(live, patch);
  return { live: marked, memo: refusedMarksOf(attempt, target, marked) };
}

/** Admission may strip our label or switch. Setting them again would never end. */
export function refusedMarksOf({ manifest }: Attempt, { marks, ownership }: Target, written: KubeObject): Memo {
  const patch = marksPatch(written, marks, ownership.manager, manifest.body);
  return { refusedMarks: patch && { uid: written.metadata.uid, patch } };
}
