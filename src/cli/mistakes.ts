import path from 'node:path';
import { distance } from 'fastest-levenshtein';
import { warnOfLeftOut } from '../bundle/left-out.ts';
import { TIERS, type Bundle } from '../model/bundle.ts';
import { unique } from '../util/collections.ts';
import { InputError } from '../model/errors.ts';
import { quote } from '../util/text.ts';
import { isApf } from '../policy/apf.ts';
import type { Invocation } from './invocation.ts';

/** Command lines that are valid, and almost certainly not meant. */

/** `once --name platform`, without its folder, would replace that bundle with the stock one. */
export async function checkPathNotForgotten(invocation: Invocation, bundle: Bundle): Promise<void> {
  if (!invocation.usesShippedBundle || invocation.flags.name === undefined) return;
  const { withInstalled } = await import('../commands/installed.ts');
  const entries = await withInstalled(bundle, invocation.access(), invocation.options(), ({ state }) =>
    Promise.resolve([...state.inventory.entries().values()]),
  );
  if (entries.every(isApf)) return;
  throw new InputError(
    `no path was given, and the stock APF bundle would replace the installed ${bundle.name}: name its folder`,
  );
}

export function warnOfBundle(invocation: Invocation, bundle: Bundle): void {
  warnOfLeftOut(invocation.logger, bundle);
  warnOfMisspeltTiers(invocation, bundle);
}

export function warnOfMisspeltTiers({ logger }: Invocation, { manifests }: Bundle): void {
  const paths = unique(manifests.map(({ source }) => path.dirname(source.split(/:\d+, /)[0]!)));
  for (const folder of unique(paths.flatMap((given) => given.split(path.sep)))) {
    const meant = TIERS.find((tier) => [1, 2].includes(distance(folder.toLowerCase(), tier)));
    if (meant) logger.warn({}, `the folder ${quote(folder)} gives its objects no tier: did you mean ${meant}?`);
  }
}
