import type { Bundle } from '../model/bundle.ts';
import { countOf, printable } from '../util/text.ts';
import type { Logger } from '../observe/log.ts';

export function warnOfLeftOut(logger: Logger, { leftOut, emptyFiles = [] }: Bundle): void {
  for (const file of emptyFiles) logger.warn({}, printable(`${file} is empty, so nothing is pruned`));
  if (leftOut.length === 0) return;
  const hooks = countOf(leftOut.length, 'hook');
  logger.warn({}, printable(`left out ${hooks} that no install or upgrade runs: ${leftOut.join('; ')}`));
}
