import { isCustom } from '../model/kinds.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { baseBodyOf } from '../policy/merge/base.ts';
import { restoreLocally } from '../policy/predict/local-restore.ts';
import type { Side } from '../policy/merge/merge-object.ts';
import type { Target } from '../policy/fields/target.ts';
import { previewBase, previewOf, withLeftovers, type Base } from './base.ts';
import type { Attempt } from './request.ts';

/** What a merge compares the live object with. */
interface Sides {
  base: Side;
  release: Side;
  /** The base as a dry run gave it. */
  previewed: Side | undefined;
}

/** With no base, the present manifest is it. Undefined if the base cannot be compared. */
export async function sidesOf(attempt: Attempt, target: Target, base: Base | undefined): Promise<Sides | undefined> {
  const { manifest, client, cluster } = attempt;
  const { live, ownership, desired } = target;
  // A Secret's managers tell which of its values are the release's, even if the keys are the same.
  const other = isSecret(live)
    ? (base ?? { id: '', isConverted: false, body: baseBodyOf(manifest.body, '', manifest, live, ownership) })
    : base?.id !== manifest.fingerprint && base;
  const old = other ? await previewBase(attempt, target, other) : undefined;
  if (other && !old) return undefined;
  const previewed = old?.side;
  const release = await previewOf(attempt, withLeftovers(attempt, target, previewed));
  if (release && (!old || previewed) && !client.hasPredicted) return { base: previewed ?? release, release, previewed };

  // Both are worked out here, or the defaults that only one of them has would look like a change.
  const crd = isCustom(live) ? await cluster.crdOf(live) : undefined;
  const followed = old?.declared ?? desired.content;
  const sideOf = (declared: KubeObject): Side => ({
    declared,
    restored: restoreLocally({ live, ownership, crd, followed, declared }),
  });
  return { base: sideOf(followed), release: sideOf(desired.content), previewed };
}
