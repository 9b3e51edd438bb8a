import type { Bundle } from '../model/bundle.ts';
import type { InputError } from '../model/errors.ts';

/** Where new releases of a bundle come from. It never touches the cluster. */
export interface Source {
  /** Each new bundle, or why there is none to be had. */
  updates(signal: AbortSignal): AsyncIterable<Bundle | InputError>;
  /** True while a change is on its way, and the last bundle may be only half of it. */
  readonly isChanging: boolean;
}
