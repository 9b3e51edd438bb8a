import type { Entry } from '../model/bundle.ts';
import type { KubeObject } from '../model/object.ts';
import { baseIdOf } from '../policy/merge/base.ts';
import { asVersion, compare, lacksIgnoredChange } from '../policy/merge/comparison.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import { isEqual } from '../util/json.ts';
import type { Reader } from './reader.ts';

/** Whether an opt-out or `ignore` keeps a change of the bundle from an object. Undefined if that cannot be told. */
export async function isBehind(
  reader: Reader,
  entry: Entry,
  live: KubeObject,
  isOptedOut: boolean,
): Promise<boolean | undefined> {
  const stored = await reader.release(entry);
  if (!stored) return undefined;
  const release = asVersion(stored);
  const baseId = baseIdOf(live, reader.bundleName, entry.mode, entry);

  if (isOptedOut && baseId !== undefined && baseId !== release.id) {
    const base = await reader.version(entry, baseId);
    const comparison = compare(await reader.subject(entry, live, [release, base ?? release]), { release, base }, []);
    if (comparison && (!base || !isEqual(comparison.missing.before, comparison.missing.after))) return true;
  }

  // The base moves on past an ignored field, so only an earlier manifest shows that the bundle has changed it.
  if (ignoredTokens({ ...entry, ignore: release.ignore }, live).length === 0) return false;
  const seen = new Set<string>();
  for await (const earlier of reader.versions(entry)) {
    if (seen.has(earlier.fingerprint)) continue;
    seen.add(earlier.fingerprint);
    const subject = await reader.subject(entry, live, [release, earlier]);
    if (lacksIgnoredChange(subject, release, asVersion(earlier))) return true;
  }
  return false;
}
