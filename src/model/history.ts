import type { JsonObject } from '../util/json.ts';
import type { Reference } from './object.ts';

export const RECORD_TYPES = ['applied', 'overwritten', 'conflict', 'pruned', 'deleted'] as const;
export type RecordType = (typeof RECORD_TYPES)[number];

/** Why a record has no content. */
export const OMISSIONS = {
  secret: "a Secret's values are never shown",
  size: 'its content was too large to keep',
  unseen: 'no running instance saw its content before it was deleted',
} as const;

/** One thing that happened to a bundle. For `applied`, the reference is empty. */
export interface HistoryRecord extends Reference {
  id: string;
  time: string;
  type: RecordType;
  /** The field managers whose values were at stake, comma-separated. */
  manager: string;
  /** Records with the same one are of the same event, as seen by two instances or two tries. */
  event?: string;
  revision?: string;
  version?: string;
  /** JSON Pointers to the first few fields that differ. */
  fields?: string[];
  /**
   * The operator's side and the bundle's, as far as they differ. A deleted object is whole in `before`, with no
   * `after`.
   */
  before?: JsonObject;
  after?: JsonObject;
  omitted?: keyof typeof OMISSIONS;
  /** For a Secret: the ID under which its replaced values were saved. */
  values?: string;
  /** For a deleted object: the annotations with which the operator had directed kube-ensure. */
  annotations?: Record<string, string>;
}

/** A record before it has an ID and a time. */
export type Draft = Omit<HistoryRecord, 'id' | 'time'>;
