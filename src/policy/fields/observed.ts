import type { Entry, Withheld } from '../../model/bundle.ts';
import type { Autoscaler, KubeObject } from '../../model/object.ts';
import type { JsonObject } from '../../util/json.ts';
import type { OtherBundle } from '../rivals.ts';
import type { Ownership } from './ownership.ts';

/** The manifest that an object last followed, in the release's API version. */
export interface Base {
  id: string;
  /** With the earlier values of the withheld fields. */
  body: KubeObject;
  /** Without them, if that is not the same. */
  latest?: KubeObject;
  withheld: Withheld[];
}

/** Of the values in a Secret's base. */
export interface Digests {
  key: string;
  /** By the digest of a name: that of its value and, if a change is withheld, that of the value before. */
  byName: JsonObject;
}

/** A live object, and what else is known of it. What costs a request is there only if it matters. */
export interface Observed {
  bundleName: string;
  live: KubeObject;
  ownership: Ownership;
  entry: Entry | undefined;
  autoscaler?: Autoscaler;
  /** By ID, the saved values that a patch of a Secret is about to give back. */
  savedValues?: ReadonlyMap<string, JsonObject>;
  /** Those whose labels are on the object. */
  otherBundles?: readonly OtherBundle[];
  base?: Base;
  /** Digests of the defaults and of admission's changes. Undefined if they are not known. */
  serverValues?: string;
  digests?: Digests;
  /** The key for new digests. */
  digestKey?: string;
}
