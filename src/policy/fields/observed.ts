import type { Entry } from '../../model/bundle.ts';
import type { Autoscaler, KubeObject } from '../../model/object.ts';
import type { Ownership } from './ownership.ts';

/** A live object, and what else is known of it. */
export interface Observed {
  live: KubeObject;
  ownership: Ownership;
  entry: Entry | undefined;
  autoscaler?: Autoscaler;
}
