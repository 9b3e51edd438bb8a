import { describe } from '../model/object.ts';
import { behindCauseOf, isFailure, type ObjectReport, type Report } from '../model/outcome.ts';
import { printable } from '../util/text.ts';
import type { Paint, Style } from './terminal.ts';

interface Finding {
  label: string;
  style: Style;
  /** Undefined if it does not apply to the object. */
  detailOf: (object: ObjectReport) => string | undefined;
}

const FINDINGS: Finding[] = [
  { label: 'conflict', style: 'red', detailOf: ({ conflicts }) => conflicts?.join(', ') },
  { label: 'delete', style: 'red', detailOf: ({ outcome, reason }) => (outcome === 'pruned' ? reason : undefined) },
  { label: 'recreate', style: 'red', detailOf: ({ recreated, reason }) => recreated && reason },
  {
    label: 'overwrite',
    style: 'yellow',
    detailOf: ({ overwritten }) =>
      overwritten && `an edit${overwritten.length > 0 ? ` by ${overwritten.join(', ')}` : ''}`,
  },
  {
    label: 'blocked',
    style: 'red',
    detailOf: ({ outcome, reason }) => (isFailure(outcome) ? reason : undefined),
  },
  {
    label: 'behind',
    style: 'cyan',
    detailOf: (object) => {
      const isListed = object.conflicts !== undefined || isFailure(object.outcome);
      return behindCauseOf(object) && !isListed ? object.reason : undefined;
    },
  },
];

/** It no longer waits then. */
export const onceSelected = (object: ObjectReport): ObjectReport =>
  object.whenSelected ? { ...object, behindBecause: undefined, ...object.whenSelected } : object;

/** One line for each thing that a reviewer has to decide on, with what happens once the revision is selected. */
export function renderFindings(paint: Paint, report: Report): string[] {
  const objects = report.objects
    .map(onceSelected)
    // What holds for the whole bundle has been said once.
    .filter(({ reason }) => reason !== report.reason);
  const width = Math.max(...FINDINGS.map(({ label }) => label.length));
  return FINDINGS.flatMap(({ label, style, detailOf }) =>
    objects.flatMap((object) => {
      const detail = detailOf(object);
      return detail ? `  ${paint(style, label.padEnd(width))}  ${printable(`${describe(object)}: ${detail}`)}` : [];
    }),
  );
}
