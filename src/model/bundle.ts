import type { KubeObject, Reference } from './object.ts';

export const TIERS = ['mandatory', 'suggested'] as const;
export type Tier = (typeof TIERS)[number];

export const MODES = ['default', 'exact', 'patch'] as const;
export type Mode = (typeof MODES)[number];

/** What the inventory remembers of a manifest, for the time when the manifest is gone. */
export interface Directions {
  tier: Tier;
  mode: Mode;
  /** JSON Pointers. */
  ignore: readonly string[];
  prune?: boolean;
}

export interface Manifest extends Reference, Directions {
  key: string;
  /** Without the directions, the status and the server's metadata. */
  body: KubeObject;
  recreate: boolean;
  createdAsOperators: boolean;
  /** Of the body and of how it is kept. A Secret's values are not in it. */
  fingerprint: string;
  /** `file:line` */
  source: string;
}

export interface Settings {
  name: string;
  version?: string;
  namespace: string;
  stateNamespace: string;
}

export interface Bundle extends Settings {
  revision: string;
  manifests: readonly Manifest[];
  /** Names each hook that is not among the manifests, with its place and its events. */
  leftOut: readonly string[];
}

/** One object in the inventory. */
export interface Entry extends Reference, Directions {
  /** Absent until the object is known to exist with our label. */
  uid?: string;
  /** Fingerprints of the manifest and of the live content, when the server last confirmed that they agree. */
  manifest?: string;
  content?: string;
  /** By key, digests of those declared values of a Secret that admission replaced. */
  values?: Record<string, string>;
  operatorOwned?: boolean;
  /** Objects that were orphaned while they were in this one, or used it. */
  orphans?: Reference[];
}
