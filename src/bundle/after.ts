import { isTemplate, type Manifest } from '../model/bundle.ts';
import { AFTER } from '../model/names.ts';
import { describe, isNamespace, keyIn } from '../model/object.ts';
import { labelsOfNamespace, matcherOf } from '../model/selector.ts';
import { Dependencies, holdsBack } from '../policy/dependencies.ts';
import { unique } from '../util/collections.ts';
import { sortTopologically } from '../util/graph.ts';
import { Targets } from './targets.ts';

/** A manifest's `after`, as it is written. */
export interface WrittenAfter {
  text: string;
  /** `file:line` of the annotation. */
  place: string;
}

const MAX_NAMED = 10;

const targetKeyOf = (manifest: Manifest): string => (isTemplate(manifest) ? keyIn(manifest.key, '*') : manifest.key);

/**
 * Gives each manifest the keys of what it is after. One whose Namespace, CRD or backend waits is after that too, or
 * it would run ahead of it.
 */
export function readAfter(
  manifests: readonly Manifest[],
  written: ReadonlyMap<Manifest, WrittenAfter>,
  problems: string[],
): void {
  const complain = (manifest: Manifest, message: string): void =>
    void problems.push(`${written.get(manifest)!.place}: ${describe(manifest)}: ${AFTER}: ${message}`);
  const all = new Targets(manifests);
  const named = new Map<Manifest, Manifest[]>();
  for (const [manifest, { text }] of written) {
    const words = text.split(/[,\n]/).flatMap((word) => word.trim() || []);
    if (words.length === 0) complain(manifest, 'it names nothing: write it like Job/migrate, or remove it');
    const targets = words.flatMap((word) => {
      const found = all.named(word, manifest);
      return typeof found === 'string' ? (complain(manifest, found), []) : found;
    });
    named.set(manifest, targets);
  }

  const needsOf = needsAmong(manifests);
  const namespaces = manifests.filter(isNamespace);
  const edgesOf = (manifest: Manifest): Manifest[] => [
    ...needsOf(manifest),
    ...(named.get(manifest) ?? []).flatMap((target) => {
      if (!isTemplate(target)) return [target];
      // A manifest may stand in for a copy, and any Namespace may turn out to match.
      const namesakes = all.namesakesOf(target);
      return [...namesakes.filter((other) => other !== manifest || other === target), ...namespaces];
    }),
  ];
  const { sorted, cycle } = sortTopologically(manifests, edgesOf);
  const start = cycle.findIndex((manifest) => named.has(manifest));
  if (start >= 0) {
    const round = [...cycle.slice(start), ...cycle.slice(0, start + 1)].map(describe);
    const shown = round.length > MAX_NAMED ? [...round.slice(0, MAX_NAMED - 1), '…', round.at(-1)] : round;
    complain(cycle[start]!, `this is a cycle, in which each waits for the next (${shown.join(' -> ')}): take one out`);
  }
  for (const manifest of sorted) {
    const targets = [...(named.get(manifest) ?? []), ...needsOf(manifest).filter(({ after }) => after)];
    if (targets.length > 0) manifest.after = unique(targets.map(targetKeyOf)).sort();
  }
}

/** A template needs the Namespaces of the bundle that it selects. */
function needsAmong(manifests: readonly Manifest[]): (manifest: Manifest) => Manifest[] {
  const dependencies = new Dependencies(manifests);
  const namespaces = manifests.filter(isNamespace);
  return (manifest) => {
    const needs = dependencies.edgesFrom(manifest).flatMap(({ type, to }) => (holdsBack(type) ? [] : to));
    if (!isTemplate(manifest)) return needs;
    const isSelected = matcherOf(manifest.namespaceSelector!);
    const selected = namespaces.filter(({ body }) => isSelected(labelsOfNamespace(body.metadata)));
    return [...needs, ...selected];
  };
}
