import { warnOfLeftOut } from '../bundle/left-out.ts';
import { loadListing, type LoadOptions } from '../bundle/load.ts';
import { listFiles, type Listing } from '../bundle/sources.ts';
import { namesOpenFilesLimit } from '../kube/open-files.ts';
import type { Bundle } from '../model/bundle.ts';
import { InputError, messageOf } from '../model/errors.ts';
import { fingerprint } from '../util/json.ts';
import type { Logger } from '../observe/log.ts';
import * as clock from '../util/clock.ts';

// Polling sees what file watches miss: link swaps, network file systems, and a folder that is replaced whole.
const POLL_MS = 500;
// A change counts once the files have stood still for this long.
const SETTLE_MS = 200;
// However many files there are, looking at them takes at most 2% of the time.
const REST_PER_SCAN = 50;
const RETRY_MS = 5000;
const MAX_PROBLEMS_LOGGED = 20;

const stampOf = ({ files, problems }: Listing): string =>
  fingerprint([...files.map((file) => `${file.name} ${file.stamp}`), ...problems].join('\n'));

/** Loads a bundle, and again whenever its files change. */
export class Reloader {
  isValid = true;
  private readonly paths: readonly string[];
  private readonly options: LoadOptions;
  private readonly logger: Logger;
  private loaded: { bundle: Bundle; stamp: string } | undefined;
  private isChanging = false;

  constructor(paths: readonly string[], options: LoadOptions, logger: Logger) {
    this.paths = paths;
    this.options = options;
    this.logger = logger;
  }

  get isSettled(): boolean {
    return this.isValid && !this.isChanging;
  }

  async load(): Promise<Bundle> {
    const listing = listFiles(this.paths);
    const bundle = await loadListing(listing, this.options);
    // A pipe cannot be read again.
    if (listing.files.every(({ stamp }) => stamp !== undefined)) this.loaded = { bundle, stamp: stampOf(listing) };
    return bundle;
  }

  async watch(signal: AbortSignal, onChange: (bundle: Bundle) => void): Promise<void> {
    if (!this.loaded) return;
    let { bundle, stamp } = this.loaded;
    this.loaded = undefined;
    let lastSeen = stamp;
    for (let restMs = POLL_MS; ;) {
      await clock.pause(restMs, signal);
      if (signal.aborted) return;
      const startedAt = clock.now();
      const listing = listFiles(this.paths);
      const seen = stampOf(listing);
      const stoodStill = seen === lastSeen;
      lastSeen = seen;
      this.isChanging = seen !== stamp;
      restMs = this.isChanging ? SETTLE_MS : Math.max(POLL_MS, REST_PER_SCAN * (clock.now() - startedAt));
      if (!this.isChanging || !stoodStill) continue;

      const next = await this.reload(listing, bundle).catch((error: unknown) =>
        error instanceof InputError ? error : new InputError(messageOf(error)),
      );
      // Files that changed while they were read may be half of one release and half of another.
      if (signal.aborted || stampOf(listFiles(this.paths)) !== seen) continue;
      // A want of file descriptors may pass while the files stay as they are.
      if (next instanceof InputError && namesOpenFilesLimit(next.message)) restMs = RETRY_MS;
      else stamp = seen;
      if (next instanceof InputError) {
        this.reportBroken(next);
      } else {
        warnOfLeftOut(this.logger, next);
        if (next.revision !== bundle.revision) onChange((bundle = next));
        else if (!this.isValid) this.logger.info({}, 'the bundle loads again');
      }
      this.isValid = !(next instanceof InputError);
    }
  }

  private async reload(listing: Listing, current: Bundle): Promise<Bundle> {
    const bundle = await loadListing(listing, this.options);
    const moved = (['name', 'namespace', 'stateNamespace'] as const).find((field) => bundle[field] !== current[field]);
    if (moved) throw new InputError(`the Bundle's ${moved} has changed to ${bundle[moved]}, which needs a restart`);
    return bundle;
  }

  private reportBroken({ problems }: InputError): void {
    for (const problem of problems.slice(0, MAX_PROBLEMS_LOGGED)) {
      this.logger.error({}, `the bundle does not load, so the last good one stays in force: ${problem}`);
    }
  }
}
