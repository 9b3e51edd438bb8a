import type { KubeObject } from '../../model/object.ts';
import type { Desired } from './desired.ts';
import type { Observed } from './observed.ts';
import { locate, type FieldPath } from './field-set.ts';
import { unwantedMarks, type Marks } from './marks.ts';

/** What it takes to make, or to preview, a repair. */
export interface Target extends Observed {
  desired: Desired;
  marks: Marks;
}

/** What the object has, and must lose whoever manages it. */
export function unwantedFields({ desired, marks }: Target, live: KubeObject): FieldPath[] {
  return [...unwantedMarks(live, marks), ...desired.unwanted.filter((steps) => locate(live, steps))];
}
