import type { Entry, Manifest } from '../model/bundle.ts';
import type { KubeObject } from '../model/object.ts';
import type { Resolution } from '../policy/compare/compare.ts';
import type { Observed } from '../policy/fields/observed.ts';
import type { Target } from '../policy/fields/target.ts';
import type { StoredManifests } from '../state/manifests.ts';
import type { Cluster, ObjectClient } from './cluster/cluster.ts';
import type { Needs } from './needs.ts';
import type { Owner } from './owner.ts';
import type { Change, Memo } from './result.ts';
import type { OtherBundles } from '../state/other-bundles.ts';

/** One object to reconcile, and all that reconciling may touch. */
export interface Request {
  manifest: Manifest;
  revision: string;
  entry: Entry | undefined;
  needs: Needs;
  memo: Memo;
  /** The last try failed. */
  isRetry: boolean;
  cluster: Cluster;
  /** A live instance on another revision, if there is one. */
  findRival: () => Promise<string | undefined>;
  storedManifests: () => Promise<Pick<StoredManifests, 'find'>>;
  /** The whole bundle. */
  manifests: () => readonly Manifest[];
  /** The entries of the objects that have left the bundle. */
  findObsolete: () => Entry[];
  /** Settles conflicts. */
  resolution?: Resolution;
  /** Sees the object after each read, and throws if this request no longer fits it. */
  precondition?: (live: KubeObject | undefined) => void;
  /** Saves in the inventory that the object is about to get a new UID, in place of `replaced`. */
  recordCreation: (replaced?: KubeObject) => Promise<void>;
  /** Saves these fields of its entry before a write. */
  recordAhead: (fields: Partial<Entry>) => Promise<void>;
}

/** What is the same for every object. */
export interface Settings {
  bundleName: string;
  adopt: boolean;
  owner: Owner | undefined;
  otherBundles: Pick<OtherBundles, 'on'>;
  /** The key of the digests of Secrets' values. Undefined while there is no inventory. */
  digestKey: () => string | undefined;
  /** Work out a change also for what is created, or left to the operator. */
  diffs: boolean;
}

export interface Attempt extends Request, Settings {
  client: ObjectClient;
  /** What the decision rests on, if the object exists. */
  observed?: Observed;
  /** What the first repair was decided on, if it broke off after a write. */
  interrupted?: Target;
  /** For a write that may have changed something, though it failed. */
  onUnconfirmed: (change: Change) => void;
}
