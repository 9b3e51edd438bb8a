import type { Entry } from '../../model/bundle.ts';
import type { Autoscaler, KubeObject } from '../../model/object.ts';
import type { Ownership } from './ownership.ts';
import type { JsonObject } from '../../util/json.ts';

/** A live object, and what else is known of it. */
export interface Observed {
  live: KubeObject;
  ownership: Ownership;
  entry: Entry | undefined;
  autoscaler?: Autoscaler;
  /** By ID, the saved values that a patch of a Secret is about to give back. */
  savedValues?: ReadonlyMap<string, JsonObject>;
}
