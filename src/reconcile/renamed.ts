import { hasCode } from '../kube/api-error.ts';
import type { Entry } from '../model/bundle.ts';
import { IGNORE } from '../model/names.ts';
import { groupKindOf, unhashedNameOf, type KubeObject } from '../model/object.ts';
import { describeConflicts } from '../model/outcome.ts';
import { isSetToMerge } from '../policy/autoupdate.ts';
import { findBase } from '../policy/compare/base.ts';
import { compare } from '../policy/compare/compare.ts';
import { observedOf } from '../policy/compare/observed.ts';
import { decide } from '../policy/decide.ts';
import { withMarks } from '../policy/fields/marks.ts';
import { versionIdOf } from '../policy/prune/prune.ts';
import { without } from '../util/json.ts';
import { compareText, countOf } from '../util/text.ts';
import { withComparison } from './compared.ts';
import { create } from './create.ts';
import { resultOfMerge } from './merge.ts';
import type { Attempt } from './request.ts';
import { changeOfCreation, type Result } from './result.ts';

/**
 * kustomize gives a generated ConfigMap or Secret another name whenever its content changes. If the one before is under
 * `merge`, this creates the new one as that one would be after the release. Undefined if there is no such object.
 */
export async function createRenamed(attempt: Attempt): Promise<Result | undefined> {
  const { bundleName, revision, manifest, client, diffs } = attempt;
  const earlier = await findEarlier(attempt);
  if (!earlier || !isSetToMerge(manifest, earlier.live)) return undefined;
  const { entry } = earlier;
  // The annotation stays behind, so what it has kept moves as an edit.
  const live = without(earlier.live, [['metadata', 'annotations', IGNORE]]);
  const context = { bundleName, revision, manifest, entry, adopt: false, digestKey: attempt.digestKey() };
  const observed = observedOf(live, manifest, context);
  observed.base = await findBase(observed, manifest, async (id) => (await attempt.storedManifests()).find(entry, id));
  const decision = decide({ ...context, observed, comparison: compare(observed, manifest) });
  if (decision.action === 'update') return create(attempt, decision.marks);
  if (decision.action !== 'merge') return undefined;

  const created = await client.create(withMarks(decision.desired.content, decision.marks));
  const result = resultOfMerge(attempt, { ...decision, live: created }, created, true);
  const { edits, conflicts } = decision;
  const reason = `new, with ${countOf(edits.length, 'edit')} from ${entry.name}${describeConflicts(Object.keys(conflicts))}`;
  const change = diffs ? changeOfCreation(decision.desired.content) : result.change;
  const noted = { ...result.entry!, renamedFrom: versionIdOf(live) };
  return withComparison(attempt, decision, { ...result, outcome: 'created', reason, change, entry: noted });
}

/** Of the objects that have left the bundle, the newest that has the same name but for the hash. */
async function findEarlier(attempt: Attempt): Promise<{ entry: Entry; live: KubeObject } | undefined> {
  const { manifest, entry: own, cluster } = attempt;
  const name = unhashedNameOf(manifest);
  const isNew = (own?.uid ?? own?.manifest) === undefined;
  if (name === manifest.name || !isNew || manifest.tier !== 'suggested' || manifest.mode === 'patch') return undefined;
  const isNamesake = (entry: Entry): boolean =>
    unhashedNameOf(entry) === name &&
    entry.namespace === manifest.namespace &&
    groupKindOf(entry) === groupKindOf(manifest) &&
    entry.mode !== 'patch';
  const reads = attempt
    .findObsolete()
    .filter(isNamesake)
    .map(async (entry) => {
      const live = await cluster.read(entry).catch((error: unknown) => {
        // The RBAC of the last release may be gone.
        if (entry.edits || !hasCode(error, 403)) throw error;
      });
      return live && live.metadata.uid === entry.uid ? [{ entry, live }] : [];
    });
  const timeOf = ({ live }: { live: KubeObject }): string => live.metadata.creationTimestamp ?? '';
  return (await Promise.all(reads))
    .flat()
    .sort((left, right) => compareText(timeOf(left), timeOf(right)))
    .at(-1);
}
