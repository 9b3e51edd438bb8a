import type { Directives, Manifest } from '../model/bundle.ts';
import { traitsOf } from '../model/kinds.ts';
import { isMerge, managerOf, MERGE, parseBool, SWITCH } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { apfRowOf, apfSwitchesAtCreation, decideApf, type ApfRow, type Switches } from './apf.ts';
import { wasKept } from './compare/base.ts';
import { ignoredTokens } from './fields/ignore.ts';
import type { Observed } from './fields/observed.ts';
import { isPlaceholder } from './placeholder.ts';
import { hasOptedOut } from './prune/protection.ts';
import { followsBundle, isOurSwitch, spell, type SwitchFacts } from './switch.ts';

/** What `autoupdate-spec` means for one object, and what it becomes. */
export interface Autoupdate {
  /** Undefined if it depends on whether the object has been edited, and that is not known yet. */
  follows: boolean | undefined;
  /** Its edits stay. One that the bundle is only now taking over is repaired, and merges from then on. */
  merges: boolean;
  switches: Switches;
  row: ApfRow | undefined;
}

export const isSetToMerge = ({ tier }: Pick<Manifest, 'tier'>, live: KubeObject | undefined): boolean =>
  tier === 'suggested' && isMerge(live?.metadata.annotations?.[SWITCH]);

/** Under `merge`, the operator may edit any field. */
const mergedFields = (manifest: Manifest, live: KubeObject | undefined): string[][] =>
  manifest.shipsMerge || isSetToMerge(manifest, live) ? [['spec']] : [];

export function autoupdateOf(
  manifest: Manifest,
  observed: Observed,
  { adopt, untouched }: { adopt: boolean; untouched: boolean | undefined },
): Autoupdate {
  const { live, bundleName } = observed;
  const row = apfRowOf(manifest.body, live, [...ignoredTokens(manifest, live), ...mergedFields(manifest, live)]);
  const adopting = !wasKept(observed) && (adopt || isPlaceholder(live, manifest.body, bundleName));
  const { follows, switches } = decideSwitches(manifest, live, row, { adopting, untouched });

  const text = live.metadata.annotations?.[SWITCH];
  if (isSetToMerge(manifest, live)) {
    const asTyped = manifest.mode === 'patch' ? switches : { ...switches, [SWITCH]: text! };
    return { follows, row, merges: follows === true, switches: asTyped };
  }
  const isTrue = parseBool(text) === true;
  const moves =
    follows && manifest.shipsMerge && row !== 'stock' && (!isTrue || isOurSwitch(live, managerOf(bundleName)));
  return {
    follows,
    row,
    merges: Boolean(moves) && isTrue,
    switches: moves ? { ...switches, [SWITCH]: MERGE } : switches,
  };
}

export function switchesAtCreation(manifest: Manifest): Switches {
  const follows = !manifest.createdAsOperators;
  const row = apfRowOf(manifest.body, undefined, mergedFields(manifest, undefined));
  const switches = row ? apfSwitchesAtCreation(row, follows) : { [SWITCH]: String(follows) };
  return manifest.shipsMerge && row !== 'stock' ? { ...switches, [SWITCH]: MERGE } : switches;
}

/** Whether an existing object follows the bundle, and what its switches become. */
export function decideSwitches(
  { tier, mode, namespaceSelector }: Directives,
  live: KubeObject,
  row: ApfRow | undefined,
  known: Pick<SwitchFacts, 'adopting' | 'untouched'>,
): { follows: boolean | undefined; switches: Switches } {
  if (mode === 'patch') return { follows: tier === 'mandatory' || !hasOptedOut(live), switches: {} };
  const text = live.metadata.annotations?.[SWITCH];
  const generation = traitsOf(live).unreliableGeneration ? undefined : live.metadata.generation || undefined;
  const facts = { adopting: known.adopting, untouched: known.untouched, tier, text, generation };
  if (row) return decideApf(row, live, facts);
  // A new object in a tenant's namespace is the tenant's. An upgraded one may still equal its manifest, but a mistyped
  // switch on it was meant as an opt-out.
  const isDecisive = generation === 1 ? namespaceSelector === undefined : text !== undefined;
  const follows = followsBundle(isDecisive ? facts : { ...facts, generation: undefined });
  return { follows, switches: { [SWITCH]: spell(follows ?? true, text) } };
}
