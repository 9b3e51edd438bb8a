import type { Tuning } from '../commands/options.ts';
import type { RbacRequest } from '../policy/rbac/rbac.ts';
import type { JsonObject } from '../util/json.ts';

export const FORMS = ['deployment', 'job', 'sidecar', 'init-container'] as const;
export type Form = (typeof FORMS)[number];

export const keepsRunning = (form: Form): boolean => form === 'deployment' || form === 'sidecar';

/** All that the flags say of the pod. `install` stores it with each release for `rollback`, so it is a stored format. */
export interface PodSettings extends Pick<RbacRequest, 'anyName' | 'history' | 'owner'> {
  form: Form;
  /** Without one, the program comes from a Secret. */
  image?: string;
  /** Each Overlay's `images`. */
  mirrors: [from: string, to: string][][];
  /** Flags of `run` and `once`. */
  flags: readonly string[];
  /** What those flags mean for a pass that `install` makes itself. */
  tuning: Pick<Tuning, 'wait' | 'adopt' | 'prune' | 'history' | 'allowMassPrune' | 'allowDowngrade' | 'owner'>;
  deadlineMs: number;
  memoryMib: number;
  replicas: number;
  hostNetwork: boolean;
  apiServer?: string;
  podSpec?: JsonObject;
}
