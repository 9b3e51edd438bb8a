import type { KubeObject } from '../model/object.ts';
import { annotationWarnings } from '../policy/warnings.ts';
import { fingerprint } from '../util/json.ts';
import type { Attempt } from './request.ts';
import type { Result } from './result.ts';

/** The entry remembers the warnings that last, so that each is an Event only once. */
export function withWarnings({ manifest, entry: before }: Attempt, live: KubeObject, result: Result): Result {
  const found = annotationWarnings(manifest, live);
  if (found.length === 0 && before?.warned === undefined) return result;
  const lasting = found.filter(({ isLasting }) => isLasting).map(({ message }) => message);
  const warned = lasting.length > 0 ? fingerprint(lasting.join('\n')) : undefined;
  const entry = result.entry ?? before;
  return {
    ...result,
    entry: entry && { ...entry, warned },
    warnings: found.map(({ message, isLasting }) => ({ message, isNew: !isLasting || warned !== before?.warned })),
  };
}
