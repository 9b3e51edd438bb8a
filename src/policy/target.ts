import type { KubeObject } from '../model/object.ts';
import type { Desired } from './desired.ts';
import type { Marks } from './marks.ts';
import type { Ownership } from './ownership.ts';

/** What it takes to make, or to preview, a restore. */
export interface Target {
  live: KubeObject;
  desired: Desired;
  marks: Marks;
  ownership: Ownership;
}
