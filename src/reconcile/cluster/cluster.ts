import type { Propagation } from '../../kube/client.ts';
import type { Manifest } from '../../model/bundle.ts';
import type { Autoscaler, Kind, KubeObject, Reference } from '../../model/object.ts';
import type { Target } from '../../policy/fields/target.ts';
import type { JsonObject } from '../../util/json.ts';

/** Whether an object's metadata is likely to be enough. */
export type IsSeen = (manifest: Manifest) => boolean;
export type Test = (object: KubeObject) => boolean;

/** All that reconciling sees of the cluster. `ApiCluster` writes for real, and `DryRunCluster` only pretends. */
export interface Cluster {
  readonly signal: AbortSignal;
  /** Throws if the kind is not served in this version. */
  open(reference: Reference): Promise<ObjectClient>;
  /** Undefined if no version serves the kind. */
  openInAnyVersion(reference: Reference): Promise<ObjectClient | undefined>;
  /** GET any object, bypassing the cache. */
  read(reference: Reference): Promise<KubeObject | undefined>;
  /** Likewise, but only if the informer cache has it. */
  peek(reference: Reference): KubeObject | undefined;
  /** The objects of a kind that pass the test, in one namespace or in all. None if no version serves the kind. */
  list(kind: Kind, namespace: string, test: Test, part?: 'metadata'): Promise<KubeObject[]>;
  /** The metadata of the objects in a Namespace or CRD that pass the test. It throws if any kind cannot be listed. */
  listIn(container: KubeObject, test: Test): Promise<KubeObject[]>;

  autoscalerOf(workload: Reference): Promise<Autoscaler>;
  /** Undefined if no CRD that we may read defines the kind. */
  crdOf(kind: Kind): Promise<KubeObject | undefined>;

  /** Has the informer cache keep these objects, and no others. */
  cache(manifests: readonly Manifest[]): void;
  cacheMore(manifests: readonly Manifest[]): void;
  readonly isWatching: boolean;
  /** From the list of its kind. Of a CRD it has only the metadata, and is undefined unless that is served. */
  listed(manifest: Manifest): Promise<KubeObject | undefined>;
  /** Starts the lists of the built-in kinds, and discovery of what the CRDs define, ahead of their use. */
  prefetch(manifests: readonly Manifest[], isSeen: IsSeen): void;
  /** Which of these are gone. It starts all the lists at once, and does not wait long for a slow one. */
  findMissing(manifests: readonly Manifest[], isSeen: IsSeen): Promise<Manifest[]>;
  /** Throws if the kind is not served. */
  isNamespaced(kind: Kind): Promise<boolean>;
  /** Makes discovery ask again for these kinds. */
  rediscover(kinds: Iterable<Kind>): void;

  /** Throws until the CRD is Established and this API server shows its storage version. At rest it asks nothing. */
  checkServed(crd: Reference): Promise<void>;
  /** Throws if storing the CRD's objects under the next schemas would drop a field. */
  checkNoLoss(live: KubeObject, next: KubeObject): Promise<void>;
  /** Clears the versions that the manifest drops. Gives the CRD as it was before, unless it is gone. */
  migrate(crd: Manifest, awaitAgreement: (hash: string) => Promise<void>): Promise<KubeObject | undefined>;
  mendManagedFields(crd: Reference): Promise<void>;
}

export interface Deletion {
  /** What a recreation is about to put in the object's place. */
  replacement?: KubeObject;
  propagation?: Propagation;
}

/** Reads and writes one object. A write holds only for the object as it was read, and while the revision is selected. */
export interface ObjectClient {
  /** Whether the server has accepted a write. */
  readonly hasWritten: boolean;
  /** The object as the last accepted write left it. */
  readonly written?: KubeObject;
  /** Whether a preview has been worked out here, as the server could not be asked. */
  readonly hasPredicted: boolean;
  /** When the object was last read. */
  readonly seenAt: number;
  /** Undefined if the cache lacks it, or if it must be `current` and no watch keeps it so. It may exist all the same. */
  cached(options?: { current: boolean }): Promise<KubeObject | undefined>;
  get(): Promise<KubeObject | undefined>;
  /** Whether an object that was deleted is still there, waiting for its finalizers. */
  isTerminating(deleted: KubeObject): Promise<boolean>;

  /** A conflict if it exists. */
  create(body: KubeObject): Promise<KubeObject>;
  /** `onWritten` is called after each step that may have changed content, as a later one can still fail. */
  repair(target: Target, onWritten: () => void): Promise<KubeObject>;
  patchMetadata(live: KubeObject, metadata: JsonObject): Promise<KubeObject>;
  /** Removes the fields that we alone manage, but for those in `content`, which it sets. */
  unapply(live: KubeObject, content: KubeObject): Promise<KubeObject>;
  delete(live: KubeObject, deletion?: Deletion): Promise<void>;

  /** Saves the values that `next` lacks of a Secret, and gives their ID. Undefined if none are kept. */
  saveValues(live: KubeObject, next: KubeObject): Promise<string | undefined>;
  /** By ID, all that is saved. */
  savedValues(): Promise<Map<string, JsonObject>>;
  /** These three are dry runs. They throw what the write would. */
  previewRepair(target: Target): Promise<KubeObject>;
  previewCreate(body: KubeObject): Promise<void>;
  previewReplace(body: KubeObject): Promise<void>;
}
