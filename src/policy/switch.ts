import type { Tier } from '../model/bundle.ts';
import { parseBool, parseSwitch, SWITCH } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { fieldPathOf, reaches } from './fields/field-set.ts';

export interface SwitchFacts {
  tier: Tier;
  /** The annotation as it stands on the live object. */
  text: string | undefined;
  /** Undefined where the generation does not decide. */
  generation: number | undefined;
  /** `--adopt`, on an object that the bundle never kept. */
  adopting: boolean;
  /** Whether the content matches the bundle or what the inventory last recorded. Undefined until someone has looked. */
  untouched: boolean | undefined;
}

/**
 * The auto-update policy: whether an existing object follows the bundle, which is also what its switch becomes.
 * Undefined if that depends on `untouched`.
 *
 * It shares a blind spot with kube-apiserver: an object that an operator created anew without the switch has
 * generation 1, and counts as unedited.
 */
export function followsBundle({ tier, text, generation, adopting, untouched }: SwitchFacts): boolean | undefined {
  if (tier === 'mandatory') return true;
  const stated = parseSwitch(text);
  if (stated !== undefined) return stated;
  if (adopting && text === undefined) return true;
  return generation === undefined ? untouched : generation === 1;
}

/** Text that already has the right value is left as typed. */
export function spell(value: boolean, text: string | undefined): string {
  return text !== undefined && parseBool(text) === value ? text : String(value);
}

/** Whether nobody else has set the switch to the value that it has. */
export function isOurSwitch(live: KubeObject, manager: string): boolean {
  const steps = fieldPathOf('metadata', 'annotations', SWITCH);
  const setters = (live.metadata.managedFields ?? []).filter(({ fieldsV1 }) => reaches(fieldsV1, steps));
  return setters.length > 0 && setters.every((entry) => entry.manager === manager);
}
