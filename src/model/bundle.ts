import type { Mirrors } from './image.ts';
import { NAMESPACE_SELECTOR } from './names.ts';
import type { KubeObject, Reference } from './object.ts';
import type { Json, JsonObject } from '../util/json.ts';

export const TIERS = ['mandatory', 'suggested'] as const;
export type Tier = (typeof TIERS)[number];

export const MODES = ['default', 'exact', 'patch'] as const;
export type Mode = (typeof MODES)[number];

/** What the inventory remembers of a manifest, for the time when the manifest is gone. */
export interface Directives {
  tier: Tier;
  mode: Mode;
  /** JSON Pointers. */
  ignore: readonly string[];
  prune?: boolean;
  /** With no namespace, the manifest is a template. With one, it is the template's copy for that namespace. */
  namespaceSelector?: string;
  /** Of a copy: the start of its namespace's UID, which tells that from an earlier one of the same name. */
  namespaceId?: string;
  /** It is deferred while it cannot exist in the cluster. */
  isOptional?: boolean;
  /** The keys of what it waits for. One with the namespace `*` stands for a template's copies. */
  after?: readonly string[];
}

export interface Manifest extends Reference, Directives {
  key: string;
  /** Without the directives, the status and the server's metadata. */
  body: KubeObject;
  recreate: boolean;
  createdAsOperators: boolean;
  /** The type of the condition that makes it ready. */
  ready?: string;
  /** Why it cannot be ensured, whatever the cluster says. */
  fault?: string;
  /** The bundle sets its switch to `merge`. */
  shipsMerge: boolean;
  /** Of the body and of how it is kept. A Secret's values are not in it. */
  fingerprint: string;
  /** The size of the body as JSON. Absent if it was read from the cluster. */
  bytes?: number;
  /** The annotations from which its directives were read. */
  written?: Record<string, string>;
  /** `file:line`, or `objects[3]` for one that was built in code. Those of the Overlays that changed it follow. */
  source: string;
}

/** A manifest as the cluster keeps it. A Secret's values are blank. */
export type StoredManifest = Pick<
  Manifest,
  'fingerprint' | 'body' | 'mode' | 'ignore' | 'namespaceSelector' | 'isOptional'
> &
  Partial<Pick<Manifest, 'tier'>> & {
    /** It came from another bundle or from the object, so it may be compared with, but never applied. */
    isInherited?: true;
  };

export const isTemplate = ({ namespaceSelector, namespace }: Pick<Entry, 'namespaceSelector' | 'namespace'>): boolean =>
  namespaceSelector !== undefined && namespace === '';

export const isCopy = ({ namespaceSelector, namespace }: Pick<Entry, 'namespaceSelector' | 'namespace'>): boolean =>
  namespaceSelector !== undefined && namespace !== '';

export const SELECTOR_ON_CLUSTER_SCOPE = `its kind is cluster-scoped, so it can be in no namespace: remove ${NAMESPACE_SELECTOR}`;

export interface Settings {
  name: string;
  version?: string;
  namespace: string;
  stateNamespace: string;
  /** Nobody has named it, so the state may also be in the bundle's own namespace. */
  isStateNamespaceAssumed?: boolean;
}

/** What a revision is worked out from. */
export interface Contents extends Settings {
  manifests: readonly Manifest[];
  /** Names each hook that is not among the manifests, with its place and its events. */
  leftOut: readonly string[];
  /** The manifest files that have nothing in them, as a failed render leaves them. They hold pruning. */
  emptyFiles?: readonly string[];
  /** Each Overlay's `images`, for kube-ensure's own pod. */
  mirrors?: readonly Mirrors[];
}

/** What a program sees of a manifest. It is a frozen copy. */
export interface BundleObject extends Readonly<
  Reference & Pick<Manifest, 'tier' | 'mode' | 'source' | 'namespaceSelector'>
> {
  /** The manifest without the directives, the status and the server's metadata. A Secret's values are in it. */
  readonly object: Readonly<KubeObject>;
}

export interface Bundle extends Contents {
  revision: string;
  /** Made when it is first read. It is not enumerable, so logs and `{ ...bundle }` leave it out. */
  readonly objects: readonly BundleObject[];
}

/** A declared field that keeps another value on purpose. */
export interface Prevailing {
  /** A JSON Pointer. */
  field: string;
  /** A field manager, an autoscaler, or the `ignore` annotation. */
  party: string;
}

/** For each pointer into the live object, the same field's pointer in the base; empty if that is not known. */
export type Conflicts = Record<string, string>;

/** A field that has missed a change, and so keeps an earlier base than the rest of its object. */
export interface Withheld extends JsonObject {
  /** A JSON Pointer into the object's base. */
  field: string;
  base: string;
  /** Its pointer in the annotation of conflicts. Absent if it is ignored. */
  conflict?: string;
}

/** Digests of the items of a list that is a set: those that the manifest declares, and those that others put there. */
export interface SetItems extends JsonObject {
  ours: string[];
  others?: string[];
}

/** What a field had before a patch set it. */
export interface ReplacedField {
  /** As `managedFields` names it. */
  field: readonly string[];
  value?: Json;
  /** In place of a Secret's value, the ID under which the Secret of replaced values has it. */
  savedAs?: string;
}

/** What keeps a change of the release from an object. `waiting` is also a pause, or a write that failed. */
export type BehindCause = 'opt-out' | 'ignore' | 'conflict' | 'waiting';

/** One object in the inventory. */
export interface Entry extends Reference, Directives {
  /** Absent until the object is known to exist with our label. */
  uid?: string;
  /** Fingerprints of the manifest and of the live content, when the server last confirmed that they agree. */
  manifest?: string;
  content?: string;
  /** Of an object that is as its manifest says: a digest of its version after our last write. */
  seen?: string;
  /** That of the content as a restore from backup leaves it, with no `managedFields`. Absent if it is the same. */
  restored?: string;
  /** By pointer, digests of the declared values over which a controller's may prevail. */
  overridable?: Record<string, string>;
  /** A fingerprint of the warnings about its annotations that have been sent as Events. */
  warned?: string;
  /** By key, digests of those declared values of a Secret that admission replaced. */
  values?: Record<string, string>;
  operatorOwned?: boolean;
  /** Pointers to the edits that were last merged around. With these, `content` is a `mergedFingerprint`. */
  edits?: string[];
  /** Those pointers in the object's annotation that are this bundle's. */
  conflicts?: Conflicts;
  withheld?: Withheld[];
  /** Digests of the defaults and of admission's changes in the content. */
  serverValues?: string;
  /** A digest of all that it was last compared by, under an opt-out or `ignore`, and whether it then lacked a change. */
  compared?: { of: string; lacks: boolean };
  /** Why it lacked some change of the release at the last pass. */
  behind?: BehindCause;
  /** The last outcome, if it was failed, held or deferred, or a refused merge. `pod` keeps it from being pruned. */
  problem?: { outcome: string; reason: string; pod?: Pick<Reference, 'namespace' | 'name'> };
  /** Of a Secret with `after`: the last revision whose values it had, as no fingerprint covers those. */
  revision?: string;
  /** How a Job that runs once ended, if anything is `after` it. */
  finished?: 'ready' | 'failed';
  /** The UID and resourceVersion of the object whose edits this one was created with. */
  renamedFrom?: string;
  /** Objects that were orphaned while they were in this one, or used it. */
  orphans?: Reference[];
  /** By the list's path in `managedFields`. */
  sets?: Record<string, SetItems>;
  replaced?: ReplacedField[];
  /** The operator's annotations and, of a Deployment, the time of the last rollback before they were seen. */
  annotations?: Record<string, string>;
  rolledBackAt?: string;
}

export const isBundle = (value: unknown): value is Bundle =>
  Array.isArray((value as Partial<Bundle> | undefined)?.manifests);
