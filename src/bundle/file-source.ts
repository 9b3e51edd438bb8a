import { loadListing, type LoadOptions } from './load.ts';
import { listFiles, type Listing } from './sources.ts';
import type { Bundle } from '../model/bundle.ts';
import { InputError, messageOf } from '../model/errors.ts';
import { fingerprint } from '../util/json.ts';
import type { Source } from './source.ts';
import * as clock from '../util/clock.ts';

// Polling sees what file watches miss: link swaps, network file systems, and a folder that is replaced whole.
const POLL_MS = 500;
// A change counts once the files have stood still for this long.
const SETTLE_MS = 200;
// However many files there are, looking at them takes at most 2% of the time.
const REST_PER_SCAN = 50;
const RETRY_MS = 5000;

const stampOf = ({ files, problems }: Listing): string =>
  fingerprint([...files.map((file) => `${file.name} ${file.stamp}`), ...problems].join('\n'));

/** Loads a bundle, and again whenever its files change. */
export class FileSource implements Source {
  isChanging = false;
  private readonly paths: readonly string[];
  private readonly options: LoadOptions;
  /** Of the files as they were last loaded. Undefined for a pipe, which cannot be read again. */
  private stamp: string | undefined;

  constructor(paths: readonly string[], options: LoadOptions) {
    this.paths = paths;
    this.options = options;
  }

  load(): Promise<Bundle> {
    const listing = listFiles(this.paths);
    if (listing.files.every(({ stamp }) => stamp !== undefined)) this.stamp = stampOf(listing);
    return loadListing(listing, this.options);
  }

  async *updates(signal: AbortSignal): AsyncIterable<Bundle | InputError> {
    let lastSeen = this.stamp;
    for (let restMs = POLL_MS; this.stamp !== undefined;) {
      await clock.pause(restMs, signal);
      if (signal.aborted) return;
      const startedAt = clock.now();
      const listing = listFiles(this.paths);
      const seen = stampOf(listing);
      const stoodStill = seen === lastSeen;
      lastSeen = seen;
      this.isChanging = seen !== this.stamp;
      restMs = this.isChanging ? SETTLE_MS : Math.max(POLL_MS, REST_PER_SCAN * (clock.now() - startedAt));
      if (!this.isChanging || !stoodStill) continue;

      const next = await loadListing(listing, this.options).catch((error: unknown) =>
        error instanceof InputError ? error : new InputError(messageOf(error)),
      );
      // Files that changed while they were read may be half of one release and half of another.
      if (signal.aborted || stampOf(listFiles(this.paths)) !== seen) continue;
      // A want of file descriptors may pass while the files stay as they are.
      if (listing.isOutOfDescriptors) restMs = RETRY_MS;
      else this.stamp = seen;
      yield next;
    }
  }
}
