import type { Bundle, Contents, Tier } from '../model/bundle.ts';
import { BundleBuilder } from './builder.ts';
import { MAX_BUNDLE_BYTES } from './limits.ts';
import { readObjects, readPacked } from './read.ts';
import { revisionOf } from './revision.ts';
import { listFiles, type Listing } from './sources.ts';
import { toBundle } from './view.ts';

/** These override the Bundle document. */
export interface LoadOptions {
  name?: string;
  namespace?: string;
  stateNamespace?: string;
  version?: string;
  defaultTier?: Tier;
}

/** Reads folders, files or `-` into a bundle. Throws an InputError that lists every problem. */
export function loadBundle(paths: string | readonly string[], options: LoadOptions = {}): Promise<Bundle> {
  return loadListing(listFiles([paths].flat()), options);
}

/** A packed bundle whose parts have been joined. `name` says where they came from. */
export async function loadPacked(bytes: Buffer, name: string): Promise<Bundle> {
  const builder = new BundleBuilder();
  const emptyFiles = await readPacked(bytes, name, { bytesLeft: MAX_BUNDLE_BYTES }, (found) => builder.add(found));
  return finish(builder.build({}), emptyFiles);
}

async function finish(built: Contents, emptyFiles: string[]): Promise<Bundle> {
  const contents = emptyFiles.length > 0 ? { ...built, emptyFiles } : built;
  return toBundle(contents, await revisionOf(contents));
}

interface Extras {
  /** Stands in for a missing name where none is needed. */
  nameless?: string;
  /** Afterwards it has the objects as they were written, with the Overlays' changes. */
  builder?: BundleBuilder;
}

export async function loadListing(
  listing: Listing,
  options: LoadOptions,
  { nameless, builder = new BundleBuilder() }: Extras = {},
): Promise<Bundle> {
  for (const problem of listing.problems) builder.problems.push(problem);
  const emptyFiles = await readObjects(listing, builder.problems, (found) => builder.add(found));
  const { name, namespace, stateNamespace, version, defaultTier } = options;
  return finish(builder.build({ name, namespace, stateNamespace, version, defaultTier }, nameless), emptyFiles);
}
